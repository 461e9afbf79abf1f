package agentfile

import (
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
)

func TestRoleIsInherited(t *testing.T) {
	a := open(t, `
model: test:m
interrupt_on: {"write_*": {role: reviewer}}
permissions: [{operations: [read], paths: ["/a/**"], mode: interrupt, role: admin}]
subagents: [{name: heir, description: Inherits., system_prompt: Work.}]
`, Check)
	equal(t, "agents", len(a.Outlines), 3)
	for _, o := range a.Outlines {
		equal(t, o.Name+"'s gate", o.InterruptOn["write_file"].Role, agent.RoleReviewer)
		equal(t, o.Name+"'s rule", o.Permissions[0].Role, agent.RoleAdmin)
	}
}

func TestBadRoleIsRefusedByName(t *testing.T) {
	for text, want := range map[string]string{
		"interrupt_on: {delete: {role: reviewers}}":                     `did you mean "reviewer"`,
		"interrupt_on: {delete: {role: }}":                              "role has no value",
		"permissions: [{operations: [read], paths: [/a], role: admin}]": `only a rule with the mode "interrupt" can have a role`,
	} {
		if got := refusal(t, "model: test:m\n"+text); !strings.Contains(got, want) {
			t.Errorf("%s:\n got %s\nwant %s", text, got, want)
		}
	}
}
