package agentfile

import (
	"fmt"
	"strings"
	"testing"
)

func TestRemoteSubagents(t *testing.T) {
	t.Setenv("FAR_TOKEN", "sesame")
	const far = "{name: far, description: D., url: 'http://127.0.0.1:1/base', graph: billing, token_env: FAR_TOKEN}"
	a := open(t, head+"permissions: [{operations: [write], paths: ['/**'], mode: deny}]\nbackground: [far]\nsubagents: ["+far+"]", Run)
	equal(t, "remotes", fmt.Sprint(a.Remotes), "[{far 127.0.0.1:1 billing}]")
	contains(t, strings.Join(a.Ungated(), "\n"), "without approval, with task")

	a = open(t, head+"subagents: [{name: lead, description: D., system_prompt: P., subagents: ["+far+"]}]", Run)
	equal(t, "below a subagent", a.Config.SubAgents[0].CompiledSubAgents[0].Name, "far")

	a = open(t, head+"subagents: [{name: far, description: D., url: '${UNSET_URL}', token_env: UNSET_TOKEN}]", Check)
	equal(t, "missing variables", len(a.Missing), 2)
}

func TestMistakesInARemoteSubagentShowNoSecret(t *testing.T) {
	t.Setenv("SECRET", "sesame")
	t.Setenv("SPACED", "open sesame")
	for keys, want := range map[string]string{
		"url: 'http://h', token: sesame":              "name its variable with token_env",
		"url: 'http://h', token_env: sesame":          "not its value",
		"url: 'http://h', token_env: '${SECRET}'":     "not its value",
		"url: 'http://h', token_env: SPACED":          "without spaces",
		"url: 'http://h', token_env: UNSET_TOKEN":     "UNSET_TOKEN is not set",
		"url: 'http://me:${SECRET}@h'":                "no password or query",
		"url: 'http://h?key=sesame'":                  "no password or query",
		"token_env: SECRET":                           `has no "url"`,
		"url: 'http://h', tools: []":                  "tools cannot reach into a remote subagent",
		"url: 'http://h', interrupt_on: {pay: true} ": "interrupt_on cannot reach into a remote subagent",
	} {
		got := refusal(t, head+"subagents: [{name: far, description: D., "+keys+"}]")
		contains(t, got, want)
		equal(t, "the secret is shown for "+keys, strings.Contains(got, "sesame"), false)
	}
}
