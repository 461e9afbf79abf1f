package agent

import (
	"slices"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// audits remember how much of a run's conversation is known to be in order, so
// that each request checks only what is new.
var audits graph.Local[audit]

type audit struct {
	checked int
	lastID  string
}

// history returns the conversation in the form that providers demand: each
// call followed by its result, and no other results. What is stored is not changed.
func history(t *graph.Task) []model.Message {
	messages, a := state.Messages.Get(t), audits.Get(t)
	if a.checked > len(messages) || a.checked > 0 && messages[a.checked-1].ID != a.lastID {
		a.checked = 0
	}
	if !inOrder(messages[a.checked:]) {
		return repair(messages)
	}
	if a.checked = len(messages); a.checked > 0 {
		a.lastID = messages[a.checked-1].ID
	}
	return messages
}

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

func repair(messages []model.Message) []model.Message {
	repaired := make([]model.Message, 0, len(messages)+1)
	awaited := map[string]int{} // where each open call's result goes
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
			standIn.ID, awaited[c.ID] = m.ID+"-"+c.ID, len(repaired)
			repaired = append(repaired, standIn)
		}
	}
	return slices.Clip(repaired)
}
