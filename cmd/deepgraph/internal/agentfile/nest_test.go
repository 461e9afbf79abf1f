package agentfile

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const nested = head + `tools: [lookup]
general_purpose: false
interrupt_on: {lookup: true}
subagents:
  - name: mid
    description: Manages.
    system_prompt: Manage.
    model: test:small
    interrupt_on: {lookup: true, refund: true}
    permissions: [{operations: [read], paths: [/a], mode: deny}]
    subagents:
      - {name: heir, description: Works., system_prompt: Work., tools: [refund], fallback_models: ["test:spare"], formerly: [old]}
      - {name: loose, description: Works., system_prompt: Work., interrupt_on: {}, ask_user: true}
`

func TestNestedSubagentsInheritFromTheirParent(t *testing.T) {
	a := open(t, nested+serve(t, "lookup", "refund"), Check)
	heir := a.Outlines[2]
	_, gated := heir.InterruptOn["refund"]
	equal(t, "heir", fmt.Sprintln(heir.Above, heir.Name, heir.Model.Name, len(heir.Fallbacks), gated, len(heir.Permissions)), "[agent mid] heir small 1 true 1\n")
	equal(t, "loopholes", strings.Join(a.Loopholes(), "\n"), `subagent "loose" is less restricted than its parent: it can call lookup without approval`)
	equal(t, "a former name", a.Has("old", "refund"), true)
}

func TestMistakesInNestedSubagentsHaveTheirLines(t *testing.T) {
	server := serve(t, "lookup", "refund")
	for _, c := range []struct{ old, now, want string }{
		{"tools: [refund]", "tools: []", `agent.yaml:11: interrupt_on names "refund"`},
		{"tools: [refund]", "tools: [refnud]", `agent.yaml:14: `},
		{"formerly: [old]", "formerly: [loose]", `agent.yaml:14: formerly has "loose"`},
		{"name: loose", "name: heir", `agent.yaml:15: two subagents are named "heir"`},
		{"model: test:small", "mode: fork", "a fork cannot delegate"},
	} {
		got := refusal(t, server+strings.Replace(nested, c.old, c.now, 1))
		if !strings.Contains(got, c.want) {
			t.Errorf("%s:\n got %s\nwant %s", c.now, got, c.want)
		}
	}
}

func TestFollowUpAtEachLevel(t *testing.T) {
	text := serve(t, "lookup", "refund") + strings.Replace(nested, "    subagents:", "    follow_up: [heir]\n    subagents:", 1)
	a := open(t, text+"follow_up: true\n", Check)
	for i, o := range a.Outlines {
		equal(t, o.Name+" follows up", slices.Contains(o.Tools, "follow_up"), i < 2)
	}
	equal(t, "another's subagent", strings.Contains(refusal(t, text+"follow_up: [heir]\n"), `"heir" in follow_up is no subagent`), true)
}
