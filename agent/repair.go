package agent

import (
	"slices"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// audits remember how much of a run's conversation has been put in order, so
// that each request looks only at what is new.
var audits graph.Local[audit]

type audit struct {
	checked  []model.Message
	repaired []model.Message // repaired is nil if checked needed no repair.
}

// history returns the conversation in the form that providers demand: each
// call followed by its result, and no other results. What is stored is not changed.
func history(t *graph.Task) []model.Message {
	messages, a := state.Messages.Get(t), audits.Get(t)
	// A channel's array is never rewritten, so the same array has the same past.
	if n := len(a.checked); n > len(messages) || n > 0 && &a.checked[0] != &messages[0] {
		*a = audit{}
	}
	switch added := messages[len(a.checked):]; {
	case !inOrder(added):
		a.repaired = repair(messages)
	case a.repaired != nil:
		a.repaired = append(a.repaired, added...)
	}
	a.checked = messages
	if a.repaired != nil {
		return slices.Clip(a.repaired)
	}
	return messages
}

// called reports whether the conversation that history last returned has a call
// with the given id.
func called(t *graph.Task, id string) bool {
	return state.Messages.Answered(t, id) ||
		slices.ContainsFunc(audits.Get(t).repaired, func(m model.Message) bool { return m.CallID == id })
}

// inOrder reports whether each call is followed by its result, and no result stands alone.
func inOrder(messages []model.Message) bool {
	open := make([]string, 0, 8)
	for i := range messages {
		m := &messages[i]
		if m.Role == model.RoleTool {
			k := slices.Index(open, m.CallID)
			if k < 0 {
				return false
			}
			open = slices.Delete(open, k, k+1)
			continue
		}
		if len(open) > 0 {
			return false
		}
		for _, p := range m.Parts {
			if p.Call != nil {
				open = append(open, p.Call.ID)
			}
		}
	}
	return len(open) == 0
}

var noResult = tool.Errorf("This call has no result: its run was interrupted. It may or may not have taken effect, so check before you repeat it.")

// repair returns the messages in order, with a stand-in for each missing result.
func repair(messages []model.Message) []model.Message {
	repaired := make([]model.Message, 0, len(messages)+1)
	awaited := map[string]int{} // It has the place of each open call's result.
	for _, m := range messages {
		if m.Role == model.RoleTool {
			if i, ok := awaited[m.CallID]; ok {
				repaired[i] = m
				delete(awaited, m.CallID)
			}
			continue
		}
		repaired = append(repaired, m)
		for _, c := range m.Calls() {
			standIn := resultMessage(c, noResult)
			standIn.ID = m.ID + "-" + c.ID
			awaited[c.ID] = len(repaired)
			repaired = append(repaired, standIn)
		}
	}
	return repaired
}
