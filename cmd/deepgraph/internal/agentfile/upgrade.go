package agentfile

import (
	"math"
	"slices"

	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/tool"
)

// This file has the keys that let threads outlive a change of the file.

// A renamedTool is one member of renamed_tools.
type renamedTool struct {
	former string
	now    word
}

func (d *decoder) renamedTools(e entry) (renamed []renamedTool) {
	for _, member := range d.members(e) {
		if d.is(member, kindText) {
			renamed = append(renamed, renamedTool{member.key, word{member.text, member.line}})
		}
	}
	return renamed
}

func (d *decoder) version(e entry) int {
	d.notBlank(e, "give it a number")
	n, ok := d.number(e)
	if ok && (n < 1 || n > math.MaxInt32 || n != math.Trunc(n)) {
		d.addf(e.line, "version must be a whole number of at least 1")
		return 0
	}
	return int(n)
}

// checkFormerNames reports each former name that more than one subagent would answer to.
func (d *decoder) checkFormerNames(f *File) {
	taken := map[string]bool{deepagent.GeneralPurposeName: f.generalPurpose == nil || *f.generalPurpose}
	d.checkSiblings(f.subagents, taken)
}

// checkSiblings does that for the subagents of one agent, and for all below them.
func (d *decoder) checkSiblings(subagents []subagentSpec, taken map[string]bool) {
	for _, s := range subagents {
		taken[s.name] = true
	}
	for _, s := range subagents {
		d.checkSiblings(s.subagents, map[string]bool{})
		for _, w := range s.formerly {
			if taken[w.text] {
				d.addf(w.line, "formerly has %.60q, which a subagent already answers to: remove one of the two", w.text)
			}
			taken[w.text] = true
		}
	}
}

// withFormerNames returns the servers' tools with the names that they used to have.
func (o *opener) withFormerNames(tools []tool.Tool) []tool.Tool {
	tools = slices.Clone(tools)
	known := names(tools)
	for _, r := range o.file.renamedTools {
		i := slices.Index(known, r.now.text)
		switch {
		case slices.Contains(known, r.former), slices.Contains(o.agent.builtIn, r.former):
			o.addf(r.now.line, "renamed_tools has %.60q as an old name, and there is still such a tool: write OLD: NEW", r.former)
		case i >= 0:
			tools[i].Formerly = append(slices.Clip(tools[i].Formerly), r.former)
		case !o.agent.Partial:
			o.addf(r.now.line, "no MCP server has a tool %.60q: %s", r.now.text, suggest(r.now.text, known))
		}
	}
	return tools
}

// Has reports whether an agent of the file has a tool. Either may go by a former name.
func (a *Agent) Has(agentName, toolName string) bool {
	current := []string{agentName} // Subagents of different agents may share a name.
	for _, s := range configsOf(a.Config.SubAgents) {
		if slices.Contains(s.Formerly, agentName) {
			current = append(current, s.Name)
		}
	}
	for _, t := range a.tools {
		if slices.Contains(t.Formerly, toolName) {
			toolName = t.Name
		}
	}
	return slices.ContainsFunc(a.Outlines, func(o deepagent.Outline) bool {
		return slices.Contains(current, o.Name) && slices.Contains(o.Tools, toolName)
	})
}
