package main

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A checked is the JSON of check.
type checked struct {
	Agents []struct {
		Name, Model string
		Tools       []string
		InterruptOn map[string][]string `json:"interrupt_on"`
	}
	Warnings, Missing []string
}

func TestInitGivesAFileThatRuns(t *testing.T) {
	p := newProject(t)
	p.run(0, "init").prints("agent.yaml")
	p.run(0, "init", "-f", "agent.json", "--json").prints(`{"file":"agent.json"}`)
	equal(t, "agent.json is JSON", json.Valid([]byte(p.read("agent.json"))), true)

	p.run(0, "check").prints("reviewer", "missing for a run", "OPENAI_API_KEY")
	p.run(0, "graph").prints("flowchart TD\n", "reviewer")
	equal(t, "agents in JSON", decode[checked](p.run(0, "check", "-f", "agent.json", "--json")).Agents, decode[checked](p.run(0, "check", "--json")).Agents)
	equal(t, "looking made something", p.exists("work") || p.exists("deepgraph.db"), false)

	p.model(callThenReport(chatCall{"write_file", `{"file_path":"/poem.md","content":"Roses"}`}))
	r := p.result(3, "run", "Write a poem.")
	p.run(0, "resume", r.Thread, "--approve", r.Approvals[0].ID)
	equal(t, "the poem", p.read("work/poem.md"), "Roses")

	p.write("agent.yaml", "mine")
	p.run(2, "init").logs("already exists")
	equal(t, "the file", p.read("agent.yaml"), "mine")
}

func TestCheckShowsWhatEachAgentHas(t *testing.T) {
	p := newProject(t)
	p.shop()
	m := p.model(echo)
	p.write("agent.yaml", plainAgent+shopProgram+`general_purpose: false
interrupt_on: {refund: {allowed_decisions: [approve, reject]}}
permissions: [{operations: [write], paths: ["/secrets/**"], mode: deny}]
subagents:
  - {name: heir, description: d, system_prompt: s}
  - {name: free, description: d, system_prompt: s, model: "openai:other", tools: [refund], interrupt_on: {}, permissions: []}
`)
	p.run(0, "check").prints("heir (isolated subagent)", "refund (approve, reject)", "deny write: /secrets/**", `warning: subagent "free"`)

	v := decode[checked](p.run(0, "check", "--json"))
	var got []any
	for _, a := range v.Agents {
		got = append(got, a.Name, a.Model, slices.Contains(a.Tools, "lookup"), a.InterruptOn["refund"])
	}
	equal(t, "agents", got, []any{
		"agent", "openai:test", true, "[approve reject]", "heir", "openai:test", true, "[approve reject]", "free", "openai:other", false, "[]",
	})
	equal(t, "warnings", len(v.Warnings), 3)
	contains(t, strings.Join(v.Warnings, "\n"), `"free" can change things outside the thread without approval, with refund:`, "call refund without approval", "write /secrets/**")
	equal(t, "model calls", len(m.requests()), 0)
}

func TestEveryProviderIsLinked(t *testing.T) {
	p := newProject(t)
	for provider, key := range map[string]string{"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "google_genai": "GOOGLE_API_KEY", "ollama": ""} {
		p.write("agent.yaml", "model: "+provider+":m\n")
		v := decode[checked](p.run(0, "check", "--json"))
		equal(t, "model", v.Agents[0].Model, provider+":m")
		equal(t, provider+" lacks a key", len(v.Missing) > 0, key != "")
		contains(t, strings.Join(v.Missing, ""), key)
	}
}

func TestManualsAgentFile(t *testing.T) {
	page, err := os.ReadFile("../../docs/cli.md")
	must(t, err)
	p := newProject(t)
	p.write("agent.yaml", regexp.MustCompile("(?s)```yaml\r?\n(.*?)```").FindStringSubmatch(string(page))[1])
	contains(t, decode[struct{ Mermaid string }](p.run(0, "graph", "--json")).Mermaid, "flowchart TD", "billing")
}

func TestVersionAndHelp(t *testing.T) {
	p := newProject(t)
	version := decode[struct{ Version string }](p.run(0, "version", "--json", "--db", "unused")).Version
	equal(t, "version is empty", version == "", false)
	equal(t, "version", p.run(0, "version").stdout, "deepgraph version "+version+"\n")
	p.run(0, "--version").prints(version)
	p.run(0).prints("resume", "Exit status")
	p.run(0, "resume", "--help").prints("--approve ID", "--reject ID[=REASON]", "--edit ID=JSON", "--respond ID=TEXT")
}

func TestCompletion(t *testing.T) {
	p, _, pending := pausedRefunds(t, "1")
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		p.run(0, "completion", shell).prints("__complete")
	}
	p.run(0, "__complete", "res").prints("resume\t")
	equal(t, "threads", p.run(0, "__complete", "show", "--json", "").stdout, "t\n:4\n")
	equal(t, "approvals", p.run(0, "__complete", "resume", "t", "--approve", "").stdout, pending[0].ID+"\trefund\n:4\n")
}
