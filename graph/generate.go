package graph

import (
	"cmp"
	"context"
	"errors"

	"github.com/deepgraph-go/deepgraph/internal/id"
	"github.com/deepgraph-go/deepgraph/model"
)

// Generate calls a model on the task's behalf. It gives the reply an id,
// streams its tokens as events, counts its usage under [Task.Graph], and fails
// with [ErrBudget] instead of calling once a budget is used up. It does not
// write the reply to any channel.
//
// A call that fails in an outage, or for a bad key, does not count as one. To
// count a call made some other way, give a node's context to [model.Report].
func (t *Task) Generate(ctx context.Context, m model.Model, req model.Request) (reply model.Message, err error) {
	r := t.run
	ledger := &r.session.ledger
	if err := t.checkRunning(); err != nil {
		return reply, err
	}
	if err := ledger.admit(r, m); err != nil {
		return reply, err
	}
	info := m.Info()
	if t.Traced() {
		var end func(Outcome)
		ctx, end = t.Trace(ctx, Span{Kind: SpanModel, Name: info.Name, Model: info, Request: new(req)})
		defer func() { end(Outcome{Err: err, Message: new(reply)}) }()
	}

	messageID := id.New()
	var emit func(model.Delta)
	if r.events.wants(EventToken) && ctx.Value(muteKey{}) == nil {
		emit = func(d model.Delta) { t.emit(&Event{Kind: EventToken, MessageID: messageID, Delta: d}) }
	}
	reply, err = m.Generate(model.WithMeter(ctx, r.countDiscarded), req, emit)

	unserved := IsOutage(err) || errors.Is(err, model.ErrAuth)
	if unserved && reply.Usage == (model.Usage{}) {
		ledger.refund(r)
	} else {
		ledger.spend(r, cmp.Or(reply.Model, info.String()), Usage{Usage: reply.Usage, Calls: 1}, 1)
	}
	reply.ID = messageID
	reply.Role = model.RoleAssistant
	return reply, err
}

// countDiscarded is the meter inside Generate, for attempts that gave no reply.
func (r *run) countDiscarded(name string, u model.Usage) {
	r.session.ledger.spend(r, name, Usage{Usage: u}, 0)
}

// countCall is the meter of a node, for calls that do not go through Generate.
func (r *run) countCall(name string, u model.Usage) {
	r.session.ledger.spend(r, name, Usage{Usage: u, Calls: 1}, 0)
}

type muteKey struct{}

// Mute returns a context in which [Task.Generate] streams no tokens, for
// model calls that are not meant for the reader.
func Mute(ctx context.Context) context.Context { return context.WithValue(ctx, muteKey{}, muteKey{}) }
