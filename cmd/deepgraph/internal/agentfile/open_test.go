package agentfile

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/deepagent"
)

// summary returns an agent's model, MCP tools, gates and number of rules.
func summary(o deepagent.Outline) string {
	tools := slices.DeleteFunc(slices.Clone(o.Tools), func(name string) bool { return name != "lookup" && name != "refund" })
	return fmt.Sprint(o.Model, tools, slices.Sorted(maps.Keys(o.InterruptOn)), len(o.Permissions))
}

func TestOmittedInheritsAndEmptyReplaces(t *testing.T) {
	shop := head + serve(t, "lookup", "refund")
	equal(t, "tools omitted", summary(open(t, shop, Run).Outlines[0]), "test:m [lookup refund] [] 0")
	equal(t, "tools empty", summary(open(t, shop+"tools: []", Run).Outlines[0]), "test:m [] [] 0")

	parent := shop + "tools: [refund]\ninterrupt_on: {ls: true, grep: false}\ngeneral_purpose: false\n" +
		"permissions: [{operations: [write], paths: [/a], mode: deny}]\nsubagents:\n  - name: a\n    description: d\n    system_prompt: s\n    "
	for keys, want := range map[string]string{
		"":                           "test:m [refund] [ls] 1",
		"model: test:other":          "test:other [refund] [ls] 1",
		"tools: []":                  "test:m [] [ls] 1",
		"tools: [lookup]":            "test:m [lookup] [ls] 1",
		"interrupt_on:":              "test:m [refund] [ls] 1",
		"interrupt_on: {}":           "test:m [refund] [] 1",
		"interrupt_on: {ls: false}":  "test:m [refund] [] 1",
		"interrupt_on: {glob: true}": "test:m [refund] [glob] 1",
		"permissions:":               "test:m [refund] [ls] 1",
		"permissions: []":            "test:m [refund] [ls] 0",
	} {
		outlines := open(t, parent+keys, Run).Outlines
		equal(t, "agents", len(outlines), 2)
		equal(t, keys, summary(outlines[1]), want)
	}
	equal(t, "agents by default", open(t, head, Run).Outlines[1].Name, "general-purpose")
}

func TestVariables(t *testing.T) {
	t.Setenv("A", "x: ${B}\n# y") // neither YAML nor expanded again
	t.Setenv("N", "7")
	f := load(t, `
model: {name: "test:m${N}", base_url: "http://h:${N}", max_tokens: "${N}", temperature: "0.${N}"}
system_prompt: ${A} $${A}
mcp_servers:
  a: {command: "run${N}", args: ["${A}", "$N", "$${N}", 010, true], env: {K: "${N}${N}"}}
  b: {url: "http://h/${N}", headers: {K: "Bearer ${N}"}}
subagents: [{name: s, description: "${A}", system_prompt: "${UNSET}"}]
`)
	m, a, b := f.main.model, f.servers[0], f.servers[1]
	equal(t, "model", fmt.Sprintln(m.Name, m.BaseURL, m.MaxTokens, *m.Temperature), "m7 http://h:7 7 0.7\n")
	equal(t, "program", fmt.Sprintf("%s %q %v", a.Command, a.Args, a.Env), `run7 ["x: ${B}\n# y" "$N" "${N}" "010" "true"] map[K:77]`)
	equal(t, "URL", fmt.Sprint(b.URL, b.Headers), "http://h/7map[K:Bearer 7]")
	equal(t, "prompts", f.main.prompt+f.subagents[0].description+f.subagents[0].prompt, "${A} $${A}${A}${UNSET}")

	const unset = "model: ${UNSET_MODEL}\nmcp_servers:\n  a:\n    url: ${UNSET_URL}\ntools: [refund]\n"
	equal(t, "to run", refusal(t, unset),
		"agent.yaml:1: the environment variable UNSET_MODEL is not set\nagent.yaml:4: the environment variable UNSET_URL is not set")
	checked := open(t, unset, Check)
	equal(t, "to check", fmt.Sprint(len(checked.Missing), checked.Partial), "2 true")
	equal(t, "a default is refused", strings.Contains(refusal(t, "model: ${A:-test:m}"), "${NAME}"), true)
}

func TestPathsAreRelativeToTheFile(t *testing.T) {
	for _, slash := range []string{"/", `\`} {
		f := load(t, strings.ReplaceAll(head+"workspace: ./a/b\nmcp_servers: {a: {command: ./bin/shop}, b: {command: npx}}", "/", slash))
		equal(t, "workspace", f.workspace.text, filepath.Join(f.dir, "a", "b"))
		equal(t, "program", f.servers[0].Command, filepath.Join(f.dir, "bin", "shop"))
		equal(t, "program on the PATH", f.servers[1].Command, "npx")
		equal(t, "its directory", f.servers[1].Dir, filepath.Dir(f.path))
	}
}

func TestGuardsComeBeforeEveryAgentsRules(t *testing.T) {
	f := load(t, head+"workspace: .\nmcp_servers: {a: {command: python, args: [shop.py]}}\n"+
		"subagents: [{name: a, description: d, system_prompt: s, permissions: []}]")
	if err := os.WriteFile(f.resolve("shop.py"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	a, err := f.Open(t.Context(), Options{Purpose: Draw, Providers: providers, Private: []string{f.resolve("[1].db"), f.resolve("../outside.db")}})
	if err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	for _, o := range a.Outlines {
		equal(t, o.Name, fmt.Sprint(o.Permissions), `[{[read write] [/agent.yaml /\[1\].db] deny 0s } {[write] [/shop.py] deny 0s }]`)
	}
}

func TestLoopholes(t *testing.T) {
	parent := head + serve(t, "lookup", "refund") + `tools: [refund]
interrupt_on: {refund: {allowed_decisions: [approve, reject]}}
permissions:
  - {operations: [write], paths: [/s/open/**]}
  - {operations: [write], paths: [/s/**], mode: deny}
subagents:
  - name: a
    description: d
    system_prompt: s
    `
	rule := func(path, mode string) string {
		return fmt.Sprintf("{operations: [write], paths: [%q], mode: %s}", path, mode)
	}
	const writes = "it may be able to write /s/**, where the parent's mode is deny"
	for keys, want := range map[string]string{
		"":                             "",
		"mode: fork":                   "",
		"todos: true":                  "",
		"tools: []":                    "",
		"tools: [lookup]":              "it has lookup, which the parent does not",
		"interrupt_on: {}":             "it can call refund without approval",
		"interrupt_on: {refund: true}": "a reviewer can edit its calls of refund",
		"permissions: []":              writes,
		"permissions: [" + rule("/**", "deny") + "]":                                       "",
		"permissions: [" + rule("/s/*", "deny") + "]":                                      writes,
		"permissions: [" + rule("/s/**", "interrupt") + "]":                                writes,
		"permissions: [" + rule("/s/key", "allow") + "," + rule("/**", "deny") + "]":       writes,
		"permissions: [" + rule("/s/open/a/**", "allow") + "," + rule("/**", "deny") + "]": "",
	} {
		got := strings.Join(open(t, parent+keys, Check).Loopholes(), "\n")
		equal(t, keys, strings.TrimPrefix(got, `subagent "a" is less restricted than its parent: `), want)
	}
}

func TestAServersToolSearchClashesOnlyWithDeferredTools(t *testing.T) {
	text := head + serve(t, "tool_search", "refund")
	equal(t, "with none deferred", refusal(t, text), "accepted")
	equal(t, "with some deferred", refusal(t, text+"defer_tools: [refund]"),
		`agent.yaml:2: the MCP tool "tool_search" has the name of a built-in tool: give its server a prefix, or list only the other tools under tools`)
}

func TestAServersFinalAnswerClashesOnlyWithAResponseFormat(t *testing.T) {
	const (
		subagent = "subagents:\n- name: a\n  description: A.\n  system_prompt: A.\n"
		format   = "  response_format: {type: object}\n"
		clash    = `agent.yaml:7: response_format needs the name of the MCP tool "final_answer": give its server a prefix, or list only the other tools under this subagent's tools`
	)
	text := head + serve(t, "final_answer", "refund") + subagent
	equal(t, "with no format", refusal(t, text), "accepted")
	equal(t, "inherited", refusal(t, text+format), clash)
	equal(t, "listed", refusal(t, text+format+"  tools: [final_answer]"), clash)
	equal(t, "left out", refusal(t, text+format+"  tools: [refund]"), "accepted")
	equal(t, "with native output", refusal(t, text+format+"  model: test:native"), "accepted")
}
