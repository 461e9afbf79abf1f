package compact

import (
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/model"
)

// Reading the history again would allocate nothing, so this changes it behind
// the cache's back, and checks that the change goes unseen.
func TestEstimateReadsOnlyNewMessages(t *testing.T) {
	for _, s := range []Summary{{}, {Text: "Earlier.", Last: "first"}} {
		old, added := model.User("x"), model.User("new")
		conversation := append(slices.Repeat([]model.Message{old}, 1000), added)
		conversation[0].ID = "first"
		var c cache
		before := c.look(conversation[:1000], s).size
		old.Parts[0].Text = strings.Repeat("x", 100)
		if grew := c.look(conversation, s).size - before; grew != weigh(&added) {
			t.Errorf("with summary %q, the estimate grew by %d for a message of %d", s.Text, grew, weigh(&added))
		}
	}
}
