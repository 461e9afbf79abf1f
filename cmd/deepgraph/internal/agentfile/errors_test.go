package agentfile

import (
	"fmt"
	"strings"
	"testing"
)

func TestMistakes(t *testing.T) {
	const sub = head + "subagents:\n  - name: a\n    description: d\n    system_prompt: s\n"
	shop := head + serve(t, "refund")
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		// Unknown keys.
		{head + "system_promt: x", 2, `unknown key "system_promt" in the file: did you mean "system_prompt"?`},
		{head + "systemPrompt: x", 2, `write "system_prompt"`},
		{head + "interruptOn: {}", 2, `write "interrupt_on"`},
		{head + "mcpServers: {}", 2, `write "mcp_servers"`},
		{head + "colour: red", 2, "use one of model, "},
		{head + "description: d", 2, "belongs to a subagent"},
		{"modek: test:m", 1, `did you mean "model"?`},
		{"model:\n  name: test:m\n  baseURL: x", 3, `write "base_url"`},
		{"model:\n  name: test:m\n  api_key: x", 3, `did you mean "api_key_env"?`},
		{sub + "    responseFormat: {}", 6, `write "response_format"`},
		{sub + "    memory: []", 6, "belongs at the top"},
		{head + "subagents:\n  - {name: a, description: d, systemPrompt: s}", 3, `write "system_prompt"`},
		{head + "interrupt_on:\n  ls:\n    allowedDecisions: [approve]", 4, `write "allowed_decisions"`},
		{head + "mcp_servers:\n  a:\n    comand: x", 4, `did you mean "command"?`},
		{head + "permissions:\n  - operations: [read]\n    path: [/a]", 4, `did you mean "paths"?`},
		{head + "subagents:\n  - {name: a, description: Reads, then writes, system_prompt: s}", 3, "has a comma in quotes"},
		{head + "subagents:\n  - {name: a, description: d, system_prompt: s, tols: }", 3, `did you mean "tools"?`},
		{head + "subagents:\n  - {name: a, description: Reads, writes, system_prompt: s}", 3, "has a comma in quotes"},
		{head + "mcp_servers: {a: {type: stdio, command: x}}", 2, "leave it out"},
		{"{\n  \"model\": \"test:m\",\n  \"tols\": []\n}", 3, `did you mean "tools"?`},

		// Lines, after what could throw the count.
		{head + "system_prompt: |\n  a\n\n  b\n\n# c\ntodo: true", 8, `did you mean "todos"?`},
		{head + "system_prompt: \"a\n\n  b\"\ntodo: true", 5, `did you mean "todos"?`},
		{head + "system_prompt: a\n  b\n\n  c\n\ntodo: true", 7, `did you mean "todos"?`},
		{"\ufeff# é\r\n\r\nmodel: test:m\r\ntodo: true\r\n", 4, `did you mean "todos"?`},

		// Wrong types and values.
		{"- model", 1, "must be a mapping, not a list"},
		{"model: [a]", 1, "not a list"},
		{"model: gpt-5.4", 1, `"provider:model"`},
		{"model: nope:m", 1, "use one of keyless, test"},
		{"model: {name: test:m, max_tokens: 1.5}", 1, "whole number"},
		{"model: {name: test:m, temperature: warm}", 1, "must be a number"},
		{"model: {name: test:m, base_url: ''}", 1, "base_url is empty"},
		{head + "todos: yes", 2, "todos must be true or false"},
		{head + "system_prompt: 12", 2, "put it in quotes"},
		{head + "tools: refund", 2, "square brackets"},
		{head + "tools:\n# - refund", 2, "write [] for none"},
		{head + "skills:\n  - /a\n  -\n", 4, "empty item"},
		{head + "memory: [/../a]", 2, "from the root of the workspace"},
		{head + `skills: [.\skills]`, 2, "from the root of the workspace"},
		{head + "workspace: ~/work", 2, "not expanded"},
		{head + "workspace: agent.yaml", 2, "workspace"},
		{head + "interrupt_on: [ls]", 2, "must be a mapping"},
		{head + "interrupt_on: {ls: always}", 2, "must be true, false or a mapping"},
		{head + "interrupt_on:\n  ls:\n", 3, "has no value"},
		{head + "interrupt_on:\n  ls:\n    allowed_decisions:\n", 4, "has no value"},
		{head + "interrupt_on: {ls: {allowed_decisions: []}}", 2, "could never be answered"},
		{head + "interrupt_on: {ls: {allowed_decisions: [aprove]}}", 2, `did you mean "approve"?`},
		{head + "permissions: [{operations: [wirte], paths: [/a]}]", 2, `did you mean "write"?`},
		{head + "permissions: [{operations: [write], paths: [/a], mode: denied}]", 2, "deny"},
		{head + "permissions: [{operations: [write], paths: [/a], mode: }]", 2, "mode has no value"},
		{head + "permissions: [{operations: [write], paths: [a]}]", 2, "in this permission"},
		{head + "mcp_servers: {a: {command: x, url: y}}", 2, `either a "command" or a "url"`},
		{head + "mcp_servers: {a: {url: localhost}}", 2, "http://"},
		{head + "mcp_servers: {a: {command: npx -y @shop/server}}", 2, "put its arguments under args"},
		{head + "mcp_servers: {a: {command: python3 shop.py}}", 2, "put its arguments under args"},
		{head + "mcp_servers: {a: {command: ~/shop}}", 2, "${HOME}"},
		{"model:test:m", 1, "a space after"},
		{sub + "    response_format: {summary: string}", 6, "has no type"},
		{sub + "    mode: frok", 6, `did you mean "fork"?`},
		{sub + "    mode: fork\n    skills: [/s]", 7, "a fork has its parent's skills"},
		{sub + "    response_format: {type: thing}", 6, "not a valid JSON Schema"},
		{sub + "  - {name: a, description: d, system_prompt: s}", 6, "two subagents"},

		// Missing fields.
		{"", 1, "empty"},
		{"# nothing\n", 1, "empty"},
		{"---\n~", 1, "empty"},
		{"todos: true", 1, `has no "model"`},
		{"model:\n", 1, "cannot be empty"},
		{"model: {max_tokens: 5}", 1, `has no "name"`},
		{head + "subagents:\n  - name: a\n    system_prompt: s", 3, `has no "description"`},
		{head + "subagents:\n  - name: a\n    description: d", 3, `has no "system_prompt"`},
		{head + "permissions:\n  - paths: [/a]", 3, `has no "operations"`},

		// Names that only the servers and the library know.
		{shop + "tools: [refnud]", 3, `did you mean "refund"?`},
		{shop + "defer_tools: [refnud]", 3, `did you mean "refund"?`},
		{shop + "defer_tools: [wiki_*]", 3, "matches no MCP tool"},
		{shop + "defer_tools: all", 3, "true, false or a list"},
		{shop + "tools: [read_file]", 3, "built in"},
		{shop + "interrupt_on: {writefile: true}", 3, `did you mean "write_file"?`},
		{shop + "subagents:\n  - {name: a, description: d, system_prompt: s, tools: [], interrupt_on: {refund: true}}", 4, "not a tool of this agent"},
		{head + serve(t, "grep"), 2, "give its server a prefix"},
		{"model: keyless:m", 1, "no key"},

		// YAML.
		{head + "todos: true\ntodos: false", 3, "todos"},
		{head + "subagents:\n\t- name: a", 3, "indent with spaces"},
		{head + "system_prompt: Rule one: be kind", 2, "has a colon in quotes"},
		{head + "mcp_servers: {a: {command: ${X}}}", 2, `"${VAR}" in quotes`},
		{head + `workspace: "C:\Users\work"`, 2, "single quotes"},
		{head + `workspace: "D:\work"`, 2, "single quotes"},
		{head + `workspace: ".\new"`, 2, "single quotes"},
		{head + `mcp_servers: {a: {command: ".\bin\tool.exe"}}`, 2, "single quotes"},
		{head + "system_prompt: |\nBe kind", 3, "indent the text"},
		{head + "permissions: [{operations: [read], paths: [**/.env]}]", 2, "starts with * in quotes"},
		{"```yaml\n" + head + "```", 1, "Markdown fence"},
		{"// mine\n{\"model\": \"test:m\"}", 2, "starts with #"},
		{"// mine\n{\n  \"model\": \"test:m\"\n}", 3, "starts with #"},
		{"model:\u00a0test:m # a\ntodos: true", 2, "no-break space"},
		{head + "system_prompt: *none", 2, "alias"},
		{head + "skills: &a [*a]", 2, "alias"},
		{head + "system_prompt: !include a.md", 2, "tag"},
		{head + "---\ntodos: true", 3, "second YAML document"},
		{head + "system_prompt: caf\xe9", 2, "not UTF-8"},
	} {
		got := refusal(t, c.text)
		if at := fmt.Sprintf("agent.yaml:%d: ", c.line); !strings.HasPrefix(got, at) || !strings.Contains(got, c.want) || strings.Contains(got, "\n") {
			t.Errorf("%q:\n got %s\nwant only %s…%s", c.text, got, at, c.want)
		}
	}
}

func TestMistakesComeTogetherInOrder(t *testing.T) {
	var lines []string
	for line := range strings.Lines(refusal(t, "todos: 1\nmodel: []\ntols: []\n")) {
		lines = append(lines, line[:len("agent.yaml:1")])
	}
	equal(t, "lines", strings.Join(lines, " "), "agent.yaml:1 agent.yaml:2 agent.yaml:3")

	var many strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&many, "key%d: 1\n", i)
	}
	equal(t, "problems", strings.Count(refusal(t, many.String()), "\n")+1, maxProblems)
}

func TestMistakesDoNotShowSecrets(t *testing.T) {
	const secret = "sk-proj-12345"
	t.Setenv("SECRET", secret)
	for _, text := range []string{
		"model: {name: test:m, api_key_env: " + secret + "}",
		"model: {name: test:m, api_key_env: '${SECRET}'}",
		"model: {name: test:m, api_key: " + secret + "}",
		head + "mcp_servers: {a: {command: 'shop --key ${SECRET}'}}",
		head + "mcp_servers: {a: {url: 'ftp://x/${SECRET}'}}",
		head + "mcp_servers: {a: {env: {KEY: " + secret + "}",
	} {
		if got := refusal(t, text); got == "accepted" || strings.Contains(got, secret) {
			t.Errorf("%q: %s", text, got)
		}
	}
}
