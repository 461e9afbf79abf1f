package page

import (
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// maxDecisions is how many of its latest decisions a thread's summary has.
const maxDecisions = 100

// A decision is what became of an approval or a question.
type decision struct {
	ID       string         `json:"id"`
	Stage    threads.Stage  `json:"stage"`
	Decision agent.Decision `json:"decision,omitempty"`
	By       string         `json:"by,omitempty"`
	Answered time.Time      `json:"answered,omitzero"`
	Deadline time.Time      `json:"deadline,omitzero"`

	// These are only for a decision that is shown under its call.
	Message string `json:"message,omitempty"`
	Ran     string `json:"ran,omitempty"` // Ran has the arguments, if they were edited.
}

func briefDecision(d threads.Decision) decision {
	return decision{ID: d.ID, Stage: d.Stage, Decision: d.Decision, By: d.By, Answered: d.Answered, Deadline: d.Deadline}
}

// decisionsByCall returns the decisions about the calls of one namespace, by the id of the call.
func decisionsByCall(all []threads.Decision, namespace string) map[string][]decision {
	byCall := map[string][]decision{}
	for _, d := range all {
		if d.Namespace != namespace || d.CallID == "" {
			continue
		}
		shown := briefDecision(d)
		shown.Message = d.Message
		if d.Decision == agent.Edit {
			shown.Ran = string(d.Ran)
		}
		byCall[d.CallID] = append(byCall[d.CallID], shown)
	}
	return byCall
}
