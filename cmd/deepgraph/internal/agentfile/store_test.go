package agentfile

import (
	"fmt"
	"strings"
	"testing"
)

func TestTheLongestRouteHoldsAFile(t *testing.T) {
	a := open(t, head+"store: {/memories/: user, /memories/team: agent}", Check)
	for name, want := range map[string]string{
		"memories/a.md":       "{/memories user} /a.md true",
		"/memories/team/a.md": "{/memories/team agent} /a.md true",
		"/memories2/a.md":     "{ } /memories2/a.md false",
	} {
		equal(t, name, strings.TrimSpace(fmt.Sprintln(a.Stored(name))), want)
	}
}

func TestABadStoreIsRefusedByName(t *testing.T) {
	for text, want := range map[string]string{
		"store: /memories/":                               "store must be a mapping",
		"store: {/memories/: users}":                      `did you mean "user"`,
		"store: {/memories/: }":                           "has no value",
		"store: {/memories/: [user]}":                     "not a list",
		"store: {/: user}":                                "like /memories/",
		"store: {memories: user}":                         "like /memories/",
		"store: {/memories/AGENTS.md: user}":              "like /memories/",
		"store: {/m/: user, /m: agent}":                   "/m twice",
		"store: {" + strings.Repeat("/a", 15) + ": user}": "may have 16",
	} {
		if got := refusal(t, head+text); !strings.Contains(got, want) || !strings.Contains(got, "agent.yaml:2") {
			t.Errorf("%s:\n got %s\nwant %s", text, got, want)
		}
	}
}
