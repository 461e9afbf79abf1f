package graph

import (
	"context"

	"github.com/deepgraph-go/deepgraph/internal/id"
	"github.com/deepgraph-go/deepgraph/model"
)

// Generate calls a model on the task's behalf. It gives the reply an id,
// streams its tokens as events, counts its usage under [Task.Graph], and fails
// with [ErrBudget] instead of calling once a budget is used up. It does not
// write the reply to any channel.
func (t *Task) Generate(ctx context.Context, m model.Model, req model.Request) (reply model.Message, err error) {
	r := t.run
	if err := t.mayStart(); err != nil {
		return reply, err
	}
	if err := r.session.ledger.admit(r); err != nil {
		return reply, err
	}
	if r.session.tracer != nil {
		var end func(Outcome)
		ctx, end = t.traceModel(ctx, m, &req)
		defer func() { end(Outcome{Err: err, Message: new(reply)}) }()
	}
	messageID := id.New()
	var emit func(model.Delta)
	if r.wanted&EventToken != 0 && ctx.Value(muteKey{}) == nil {
		emit = func(d model.Delta) { t.emit(Event{Kind: EventToken, MessageID: messageID, Delta: d}) }
	}
	reply, err = m.Generate(ctx, req, emit)
	if reply.Usage != (model.Usage{}) {
		r.session.ledger.spend(r, Usage{Usage: reply.Usage})
	}
	reply.ID, reply.Role = messageID, model.RoleAssistant
	return reply, err
}

type muteKey struct{}

// Mute returns a context in which [Task.Generate] streams no tokens, for
// model calls that are not meant for the reader.
func Mute(ctx context.Context) context.Context { return context.WithValue(ctx, muteKey{}, muteKey{}) }
