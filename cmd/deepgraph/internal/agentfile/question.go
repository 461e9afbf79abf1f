package agentfile

import "github.com/deepgraph-go/deepgraph/agent"

// askUser reads ask_user. It returns nil if the agent is not to have that tool.
func (d *decoder) askUser(e entry) *agent.AskUserConfig {
	switch {
	case !e.given():
	case e.kind == kindMap:
		d.object(e, "expires")
		return &agent.AskUserConfig{Expires: d.expires(e.get("expires"))}
	case e.kind != kindBool:
		d.addf(e.line, "ask_user must be true, false or a mapping with expires, not %s", e.kind)
	case d.boolean(e):
		return &agent.AskUserConfig{}
	}
	return nil
}
