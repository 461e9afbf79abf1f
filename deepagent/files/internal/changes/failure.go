package changes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/tool"
)

// maxListed is how many of a failed subagent's files its result names.
const maxListed = 50

// KeepAfterFailure keeps the files that a failed subagent of the task had
// changed, and returns the result with a note of where they are. Its views are
// dropped, so the parent must read a shared file before it replaces it.
func KeepAfterFailure(t *graph.Task, res tool.Result) tool.Result {
	kept := t.KeepChildWrites(backend.Channel, marks)
	var changed []string
	for p, m := range marks.All(kept) {
		if !m.Inside {
			changed = append(changed, p)
		}
	}
	for p := range backend.Channel.All(kept) {
		changed = append(changed, p)
	}
	if len(changed) == 0 {
		return res
	}
	slices.Sort(changed)
	changed = slices.Compact(changed)

	list := strings.Join(changed[:min(len(changed), maxListed)], ", ")
	if len(changed) > maxListed {
		list += fmt.Sprintf(" and %d more", len(changed)-maxListed)
	}
	return res.WithNote("before it failed, it changed these files, which stay as it left them: " + list)
}
