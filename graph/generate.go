package graph

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"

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
	if err := t.checkRunning(); err != nil {
		return reply, err
	}
	if err := r.session.admit(ctx, r, m); err != nil {
		return reply, err
	}
	info := m.Info()
	var charged *tally
	if t.Traced() {
		charged = new(tally)
		var end func(model.Message, error)
		ctx, end = t.traceModel(ctx, &info, req, charged)
		defer func() { end(reply, err) }()
	}

	messageID := id.New()
	var emit func(model.Delta)
	if r.events.wants(EventToken) && ctx.Value(muteKey{}) == nil {
		emit = func(d model.Delta) { t.emit(&Event{Kind: EventToken, MessageID: messageID, Delta: d}) }
	}
	reply, err = m.Generate(model.WithMeter(ctx, r.discardMeter(charged)), req, emit)

	r.charge(&info, &reply, err, charged)
	r.session.member.publishCall(ctx, r)
	reply.ID = messageID
	reply.Role = model.RoleAssistant
	return reply, err
}

// traceModel starts the span of a call, and returns the function that ends it.
func (t *Task) traceModel(ctx context.Context, info *model.Info, req model.Request, charged *tally) (context.Context, func(model.Message, error)) {
	ctx, end := t.Trace(ctx, Span{Kind: SpanModel, Name: info.Name, Model: *info, Request: &req})
	return ctx, func(reply model.Message, err error) {
		end(Outcome{Err: err, Message: &reply, Usage: charged.total()})
	}
}

// charge counts the usage of an admitted call that has ended, or takes the call back
// if it was not served.
func (r *run) charge(info *model.Info, reply *model.Message, err error, charged *tally) {
	ledger := &r.session.ledger
	unserved := IsOutage(err) || errors.Is(err, model.ErrAuth)
	if unserved && reply.Usage == (model.Usage{}) {
		ledger.refund(r)
		return
	}
	charged.add(ledger.spend(r, cmp.Or(reply.Model, info.String()), Usage{Usage: reply.Usage, Calls: 1}, 1))
}

// A tally sums what one call of [Task.Generate] has been charged, for its span.
// It is safe for concurrent use, since a model may report from several goroutines.
type tally struct {
	mu  sync.Mutex
	sum Usage
}

// add does nothing to a nil tally, which is that of a call with no span.
func (t *tally) add(u Usage) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sum = t.sum.Add(u)
}

func (t *tally) total() Usage {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sum
}

// discardMeter returns the meter inside Generate, for attempts that gave no reply.
func (r *run) discardMeter(charged *tally) func(string, model.Usage) {
	return func(name string, u model.Usage) {
		charged.add(r.session.ledger.spend(r, name, Usage{Usage: u}, 0))
	}
}

// withMeter returns the context of the run's nodes, which counts the calls that
// do not go through Generate. Such a call is known only once it has ended, so
// its span has no duration.
func (r *run) withMeter(ctx context.Context) context.Context {
	return model.WithMeter(ctx, func(name string, u model.Usage) {
		charged := r.session.ledger.spend(r, name, Usage{Usage: u, Calls: 1}, 0)
		if r.session.tracer == nil {
			return
		}
		info := infoOf(name)
		_, end := r.trace(ctx, Span{Kind: SpanModel, Name: info.Name, Model: info})
		end(Outcome{Usage: charged})
	})
}

// infoOf splits a model's "provider:name".
func infoOf(name string) model.Info {
	provider, rest, ok := strings.Cut(name, ":")
	if !ok {
		return model.Info{Name: name}
	}
	return model.Info{Provider: provider, Name: rest}
}

type muteKey struct{}

// Mute returns a context in which [Task.Generate] streams no tokens, for
// model calls that are not meant for the reader.
func Mute(ctx context.Context) context.Context { return context.WithValue(ctx, muteKey{}, muteKey{}) }
