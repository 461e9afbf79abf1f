package agentfile

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
)

// project writes an agent file and others beside it, and opens that. Its error is text
// without the folder.
func project(t *testing.T, purpose Purpose, text string, others map[string]string) (*Agent, string) {
	t.Helper()
	path := write(t, text)
	dir := filepath.Dir(path)
	for name, content := range others {
		other := filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(other), 0o700)
		if err == nil {
			err = os.WriteFile(other, []byte(content), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	var a *Agent
	f, err := Load(path)
	if err == nil {
		a, err = f.Open(t.Context(), Options{Purpose: purpose, Providers: providers})
	}
	if err != nil {
		return nil, strings.ReplaceAll(err.Error(), dir+string(filepath.Separator), "")
	}
	t.Cleanup(a.Close)
	for i := range a.Notes {
		a.Notes[i] = strings.ReplaceAll(a.Notes[i], dir+string(filepath.Separator), "")
	}
	return a, ""
}

func contains(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%q is missing from %q", want, got)
	}
}

func definition(lines string) string { return "---\ndescription: D.\n" + lines + "\n---\nP.\n" }

func TestSubagentsFromMarkdown(t *testing.T) {
	a, problem := project(t, Run, head+serve(t, "lookup", "refund")+`
tools: [lookup]
interrupt_on: {refund: true}
general_purpose: false
model_aliases: {haiku: {name: "test:small"}}
background: [billing]
subagents:
  - .claude/agents
  - {name: lead, description: D., system_prompt: P., tools: [], subagents: more/reader.md}
`, map[string]string{
		".claude/agents/README.md":  "# Agents",
		".claude/agents/billing.md": definition("tools: Read, mcp__shop__refund, WebFetch\nmodel: haiku\nmaxTurns: 9"),
		".claude/agents/checker.md": definition("disallowedTools: Write, Edit, Glob, Grep\nmodel: opus"),
		"more/reader.md":            definition("tools: Read\nmodel: test:big"),
	})
	if problem != "" {
		t.Fatal(problem)
	}
	var got []string
	for _, o := range a.Outlines[1:] {
		if o.Name != "lead" {
			got = append(got, fmt.Sprint(o.Name, " ", o.Model, o.Tools, " gates: ", len(o.InterruptOn), o.Unmatched))
		}
	}
	equal(t, "subagents", strings.Join(got, "\n"), "billing test:small [refund read_file] gates: 1 [WebFetch]\n"+
		"checker test:m [lookup read_file] gates: 0 []\nreader test:big [read_file] gates: 0 []")
	equal(t, "maxTurns", a.Config.SubAgents[0].Budget.Calls, 9)
	equal(t, "notes", strings.Join(a.Notes, "\n"), `.claude/agents/checker.md: it gets its parent's model, since no model is given for the alias "opus"`)
}

func TestMistakesAroundMarkdown(t *testing.T) {
	others := map[string]string{
		"a.md": definition(""), "agent.md": definition(""), "bad/a.md": definition("hooks: [x]"), "bad/b.md": "---\nname: b\n---\nP.",
		"typo.md": definition("disallowedTools: refnud"), "far.md": definition("model: acme:big"),
	}
	for text, want := range map[string]string{
		"subagents: [missing]":                    `agent.yaml:2: there is no file or folder "missing"`,
		"subagents: [a.md, a.md]":                 `agent.yaml:2: two subagents are named "a"`,
		"subagents: [agent.md]":                   "the main agent's name",
		"subagents: bad":                          "or maxTurns\nagent.yaml:2: bad/b.md: there is no description",
		"subagents: [typo.md]":                    `its disallowed tools have "refnud"`,
		"subagents: [far.md]":                     `agent.yaml:2: unknown provider "acme"`,
		"subagents: [bad]\nworkspace: ./bad/work": "could write its own subagents",
	} {
		_, problem := project(t, Run, head+text, others)
		contains(t, problem, want)
	}

	// A server that was not asked may have the tool.
	_, problem := project(t, Draw, head+serve(t, "refund")+"subagents: [typo.md]", others)
	equal(t, "without servers", problem, "")
}

func TestAnAgentCannotChangeTheFilesThatDefineIt(t *testing.T) {
	a, problem := project(t, Draw, head+"workspace: .\nsubagents: agents\nmcp_config: tools/.mcp.json", map[string]string{
		"agents/a.md": definition(""), "tools/.mcp.json": `{"a": {"command": "node", "args": ["server.js"]}}`, "tools/server.js": "",
	})
	if problem != "" {
		t.Fatal(problem)
	}
	denied := func(op files.Operation, path string) bool {
		return slices.ContainsFunc(clausesOf(a.Config.Permissions, op), func(c clause) bool { return c.mode == files.Deny && covers(c.pattern, path) })
	}
	for _, path := range []string{"/agents", "/agents/a.md", "/agents/new/b.md", "/tools/.mcp.json", "/tools/server.js"} {
		equal(t, "writing "+path+" is denied", denied(files.OpWrite, path), true)
	}
	equal(t, "reading the servers' secrets is denied", denied(files.OpRead, "/tools/.mcp.json"), true)
	equal(t, "writing another file is denied", denied(files.OpWrite, "/tools/notes.md"), false)
}
