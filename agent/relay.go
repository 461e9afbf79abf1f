package agent

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
)

// Relay puts an approval that another thread is waiting for, as on another
// server, to the reviewers of the run that ctx is a node of. There it has an id
// of its own, and is shown as coming from the calling graph. Like
// [graph.Question.Ask], Relay pauses until there is an answer. That is
// returned with a's id, for the caller to pass on. If a has a deadline and that
// comes first, the error is [graph.ErrExpired].
func Relay(ctx context.Context, a Approval) (graph.Answer, error) {
	t := graph.TaskFrom(ctx)
	if t == nil {
		return graph.Answer{}, errors.New("an approval can be relayed only with a node's context")
	}
	id, q := a.ID, relayed.For(a.ID)
	if !a.Deadline.IsZero() {
		q.Expires = max(time.Until(a.Deadline), time.Microsecond)
	}
	a.ID = ""
	a.Scope = "" // This thread cannot tell which of the other's calls are alike.
	a.Covers = ""
	a.Deadline = time.Time{}
	a.Chain = slices.Clone(a.Chain)
	if len(a.Chain) == 0 {
		a.Agent = agentName(t)
	} else {
		a.Chain[0].Agent = agentName(t)
	}
	a.Chain = append(chainOf(ctx), a.Chain...)

	shape, err := verdictSchema(a, json.RawMessage(`{"type":"object"}`))
	if err != nil {
		return graph.Answer{}, err
	}
	q.Schema = shape
	if shown, asked := q.Asked(t); asked {
		a = shown // The id stands for the request, whatever its agent is called now.
	}
	v, err := q.Ask(t, a)
	return approval.Answer(id, v), err
}

// relayed has a key of its own, or the call that relays would count as held.
var relayed = graph.Question[Approval, verdict]{Key: "relayed-approval"}
