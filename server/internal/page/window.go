package page

import (
	"context"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

// A window is the end of a conversation, which is all that the page shows of it.
type window struct {
	earlier, shown []model.Message
	calls          map[string]bool // calls has the ids of those that are shown.
}

func newWindow(messages []model.Message, size int) *window {
	start := len(messages) - min(max(size, 0), len(messages))
	for 0 < start && start < len(messages) && messages[start].Role == model.RoleTool {
		start-- // Results stay with their calls.
	}
	w := &window{earlier: messages[:start], shown: messages[start:], calls: map[string]bool{}}
	for _, m := range w.shown {
		for _, c := range m.Calls() {
			w.calls[c.ID] = true
		}
	}
	return w
}

// follows reports whether every call that is shown came after the one with the
// given id. Whatever is older than that call therefore belongs to none of them.
func (w *window) follows(callID string) bool {
	if len(w.calls) == 0 {
		return true
	}
	return callID != "" && !w.calls[callID] && findCall(w.earlier, callID) != nil
}

// findCall returns the last call with the given id, or nil.
func findCall(messages []model.Message, id string) *model.Call {
	for i := range slices.Backward(messages) {
		for _, p := range messages[i].Parts {
			if p.Call != nil && p.Call.ID == id {
				return p.Call
			}
		}
	}
	return nil
}

// minChildren is how many of its latest children a conversation comes with, even
// if they belong to no call that is shown.
const minChildren = 50

// children returns the children that a window on a namespace needs, oldest first.
func (t *reading) children(ctx context.Context, namespace string, w *window) ([]graph.Child, error) {
	var children []graph.Child
	for c, err := range t.RecentChildren(ctx, namespace) {
		if err != nil {
			return nil, err
		}
		if len(children) >= minChildren && w.follows(callIDOf(c)) {
			break
		}
		children = append(children, c)
	}
	slices.Reverse(children)
	return children, nil
}

// callIDOf returns the id of the call that started a subagent, or "" for any other child.
func callIDOf(c graph.Child) string {
	last := c.Namespace[strings.LastIndexByte(c.Namespace, '|')+1:]
	if strings.HasPrefix(last, "tools:") {
		return c.Key
	}
	return ""
}
