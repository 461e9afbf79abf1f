package agent

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph"
)

// Relay puts an approval that another thread is waiting for, as on another
// server, to the reviewers of the run that ctx is a node of. There it has an id
// of its own, and is shown as coming from the calling graph. Like
// [graph.Question.Ask], Relay pauses until there is an answer. That is
// returned with a's id, for the caller to pass on.
func Relay(ctx context.Context, a Approval) (graph.Answer, error) {
	t := graph.TaskFrom(ctx)
	if t == nil {
		return graph.Answer{}, errors.New("an approval can be relayed only with a node's context")
	}
	id, q := a.ID, relayed.For(a.ID)
	if a.ID, a.Chain = "", slices.Clone(a.Chain); len(a.Chain) == 0 {
		a.Agent = agentName(t)
	} else {
		a.Chain[0].Agent = agentName(t)
	}
	a.Chain = append(chainOf(ctx), a.Chain...)

	var err error
	if q.Schema, err = rulingSchema(a.Decisions, json.RawMessage(`{"type":"object"}`)); err != nil {
		return graph.Answer{}, err
	}
	r, err := q.Ask(t, a)
	return approval.Answer(id, r), err
}

// relayed has a key of its own, or the call that relays would count as held.
var relayed = graph.Question[Approval, ruling]{Key: "relayed-approval"}
