package agentfile

import (
	"cmp"
	"net/url"
	"os"
	"regexp"
	"slices"

	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/remote"
)

// A remoteSpec holds an item of subagents that has a url.
type remoteSpec struct {
	remote.Endpoint
	name, description string
	formerly          []word
	line              int

	// unset names the variables that it needs and that are not set.
	unset []Problem
}

// A Remote describes a remote subagent. It has nothing that could be a secret.
type Remote struct {
	Name  string `json:"name"`
	Host  string `json:"host"`
	Graph string `json:"graph"`
}

var remoteKeys = []string{"name", "description", "url", "graph", "token_env", "headers", "formerly"}

func isRemote(e entry) bool { return e.get("url").node != nil || e.get("token_env").node != nil }

// remote reads a remote subagent. Its messages show no value, since any may be a secret.
func (d *decoder) remote(e entry) remoteSpec {
	for _, item := range e.items() {
		switch {
		case slices.Contains(remoteKeys, item.key):
		case item.key == "token":
			d.addf(item.line, "a token comes from the environment: name its variable with token_env")
		case slices.Contains(subagentKeys, item.key):
			d.addf(item.line, "%s cannot reach into a remote subagent: set it on that server, and leave it out here", item.key)
		default:
			d.addf(item.line, "unknown key %.60q in a remote subagent: %s", item.key, suggestKey(item, remoteKeys))
		}
	}
	d.require(e, "name", "description", "url")
	s := remoteSpec{name: d.text(e.get("name")), description: d.text(e.get("description")), formerly: d.words(e.get("formerly")), line: e.line}
	if s.name == mainName {
		d.addf(e.get("name").line, "%q is the main agent's name: choose another", mainName)
	}

	address := e.get("url")
	s.URL = d.expand(address)
	u, err := url.Parse(s.URL)
	switch {
	case d.unset.problems != nil || !address.given():
		s.URL = unknownURL
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.RawQuery != "":
		d.addf(address.line, "url must start with http:// or https:// and name a host, with no password or query: a token goes in the variable of token_env")
	}
	s.Graph = cmp.Or(d.expand(e.get("graph")), mainName)
	s.Headers = d.settings(e.get("headers"))
	s.Token = d.token(e.get("token_env"))
	s.unset = d.takeUnset()
	return s
}

// unknownURL stands in for one whose variable is not set, in an agent that is only described.
const unknownURL = "http://unset.invalid"

// token returns the value of the variable that e names.
func (d *decoder) token(e entry) string {
	d.notBlank(e, "name a variable")
	if !d.is(e, kindText) {
		return ""
	}
	// Only capitals count, so that a token which is written here is not shown as a name.
	if !upperName.MatchString(e.text) {
		d.addf(e.line, "token_env must be the name of a variable in capitals, such as BILLING_TOKEN, and not its value")
		return ""
	}
	token := os.Getenv(e.text)
	if token == "" {
		d.unset.addf(e.line, "the environment variable %s is not set", e.text)
	}
	return token
}

var upperName = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)

// remotes makes the subagents of specs. It contacts no server.
func (o *opener) remotes(specs []remoteSpec) (subagents []compiled.SubAgent) {
	for _, s := range specs {
		o.lack(s.unset...)
		g, err := remote.New(s.Endpoint)
		if err != nil {
			o.addf(s.line, "%v", err)
			continue
		}
		subagent := compiled.SubAgent{Name: s.name, Description: s.description, Runnable: compiled.Graph(g)}
		subagents = append(subagents, subagent.Formerly(texts(s.formerly)...))
		u, _ := url.Parse(s.URL) // The graph has been made from it.
		o.agent.Remotes = append(o.agent.Remotes, Remote{Name: s.name, Host: u.Host, Graph: s.Graph})
	}
	return subagents
}
