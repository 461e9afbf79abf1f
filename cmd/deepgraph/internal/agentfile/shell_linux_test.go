package agentfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/deepagent/shell"
	"github.com/deepgraph-go/deepgraph/internal/sandboxtest"
)

const onDisk = head + "workspace: work\n"

func TestMistakesInTheShell(t *testing.T) {
	for keys, want := range map[string]string{
		"shell: yes please":                         "agent.yaml:3: shell must be true, false or a mapping",
		"shell:":                                    "shell has no value",
		"shell: {netwrk: true}":                     `did you mean "network"?`,
		"shell: {timeout: 30}":                      "timeout is 30, which has no unit",
		"shell: {allow: [ls, 'ls | wc']}":           `in allow, "ls | wc" could never be allowed`,
		"shell: {allow: []}":                        "allow is empty",
		"shell: {env: {A B: c}}":                    `in env, the variable "A B"`,
		`shell: {env: {A: "${NOT_SET_ANYWHERE}"}}`:  "NOT_SET_ANYWHERE is not set",
		"shell: {read: [~/go]}":                     "in place of ~",
		"shell: {read: [missing]}":                  "agent.yaml:3: in shell, a path for commands to read is not there",
		"shell: {prefix: []}":                       "prefix is empty",
		"shell: {prefix: docker run}":               "put it in square brackets",
		"shell: {prefix: [./missing]}":              "cannot be found",
		"shell: {prefix: [env], network: false}":    "network cannot be enforced",
		"shell: {confine: false, read: [a]}":        "read cannot be enforced",
		"shell: {prefix: [env], confine: true}":     "confine does not go with a prefix",
		"shell: {dir: /work}":                       "there is no prefix",
		"shell: false\ninterrupt_on: {execute: {}}": `"execute", which is not a tool`,
		"shell: true\npermissions: [{operations: [write], paths: ['/**/.env'], mode: deny}]":      `agent.yaml:3: in shell, the rule "deny write /**/.env" cannot be enforced`,
		"shell: {confine: false}\npermissions: [{operations: [read], paths: ['/a'], mode: deny}]": `the rule "deny read /a" cannot be enforced on commands that run with no confinement`,
	} {
		got := refusal(t, onDisk+keys)
		if !strings.Contains(got, want) {
			t.Errorf("%s:\n got %s\nwant %s", keys, got, want)
		}
	}
	equal(t, "execute from a parent without it", refusal(t, onDisk+"shell: true\nsubagents:\n- {name: a, description: d, system_prompt: p, shell: false, subagents: [{name: b, description: d, system_prompt: p, tools: [execute]}]}"),
		"agent.yaml:5: execute needs a shell, and this agent has none of its own or from its parent: write shell: true")
	equal(t, "without a workspace", refusal(t, head+"shell: true"),
		"agent.yaml:2: shell needs a workspace on disk, since commands cannot reach files that are kept in the thread: add workspace: ./work")
	equal(t, "with the agent file in reach", strings.Contains(refusal(t, head+"workspace: .\nshell: {confine: false}"), "Give the workspace a directory of its own"), true)
}

func TestSubagentsInheritTheShellAsTheyDoTools(t *testing.T) {
	sandboxtest.Need(t, "")
	const sub = "description: d, system_prompt: p"
	a := open(t, onDisk+strings.ReplaceAll(`shell: {allow: [ls]}
subagents:
  - {name: heir, SUB, subagents: [{name: below-heir, SUB}]}
  - {name: listed, SUB, tools: [], subagents: [{name: below-listed, SUB}]}
  - {name: named, SUB, tools: [execute], subagents: [{name: below-named, SUB}]}
  - {name: without, SUB, shell: false, subagents: [{name: below-without, SUB}]}
  - {name: online, SUB, tools: [], shell: {network: true, allow: [ls, make]}}
  - {name: remote, SUB, shell: {prefix: [env, -u, 1], allow: [ls]}}
`, "SUB", sub), Check)

	var got []string
	for _, o := range a.Outlines {
		if terms, ok := shell.TermsOf(o.Middleware); ok {
			got = append(got, fmt.Sprint(o.Name, ": ", terms.Summary, " ", a.Allowed(o)))
		}
	}
	const same = ": confined and without the network [ls]\n"
	equal(t, "shells", strings.Join(got, "\n"), "agent"+same+"general-purpose"+same+"heir"+same+"below-heir"+same+"named"+same+"below-named"+same+
		"online: confined but with the network [ls make]\n"+`remote: through "env -u 1" [ls]`)

	warnings := strings.Join(a.Loopholes(), "\n")
	for _, want := range []string{"its commands have the network", `it can run "make" without approval`, "its commands run in another sandbox"} {
		equal(t, want, strings.Count(warnings, want), 1)
	}
	_, err := os.Stat(a.Workspace)
	equal(t, "the workspace is still missing", os.IsNotExist(err), true)
}

func TestAMarkdownSubagentHasTheShellIfItListsBash(t *testing.T) {
	sandboxtest.Need(t, shell.Bubblewrap)
	path := write(t, head+serve(t, "lookup")+"workspace: .\ntools: []\nshell: true\nsubagents: [agents]\n")
	dir := filepath.Join(filepath.Dir(path), "agents")
	errs := []error{os.Mkdir(dir, 0o755)}
	for name, tools := range map[string]string{"reader": "Read", "tester": "Read, Bash, lookup"} {
		text := fmt.Sprintf("---\nname: %s\ndescription: d\ntools: %s\n---\np", name, tools)
		errs = append(errs, os.WriteFile(filepath.Join(dir, name+".md"), []byte(text), 0o644))
	}
	f, err := Load(path)
	if err := errors.Join(append(errs, err)...); err != nil {
		t.Fatal(err)
	}
	a, err := f.Open(t.Context(), Options{Providers: providers})
	if err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	for _, o := range a.Outlines {
		terms, has := shell.TermsOf(o.Middleware)
		equal(t, o.Name+" has a shell", has, o.Name != "reader")
		equal(t, "the folder of subagents closes a directory", strings.Contains(fmt.Sprint(terms.Caveats), "cannot add"), false)
	}
}
