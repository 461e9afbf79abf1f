package graph

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"

	"github.com/deepgraph-go/deepgraph/checkpoint"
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
		ctx, end = r.traceModel(ctx, m, &req)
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

// Usage counts model calls and their tokens.
type Usage struct {
	model.Usage
	Calls int64 `json:"calls,omitempty"`
}

// Add returns the sum of u and v.
func (u Usage) Add(v Usage) Usage { return Usage{u.Usage.Add(v.Usage), u.Calls + v.Calls} }

// Accounts is usage by the name of the graph or agent that made the calls.
type Accounts map[string]Usage

// Total returns the sum of all accounts.
func (a Accounts) Total() (total Usage) {
	for _, u := range a {
		total = total.Add(u)
	}
	return total
}

func (a *Accounts) add(name string, u Usage) {
	if *a == nil {
		*a = Accounts{}
	}
	(*a)[name] = (*a)[name].Add(u)
}

// A Budget limits what a run and all its children spend through
// [Task.Generate], from its input to its end, across pauses. A zero field has
// no limit. Tokens are known only after a call, so calls under way can take
// the total past their limit.
type Budget struct {
	Tokens int64
	Calls  int64
}

// A ledger is what a thread has spent. It is kept in the thread's head, not in
// its state, because a failed or forgotten branch was paid for all the same.
type ledger struct {
	mu    sync.Mutex
	dirty bool
	total Usage // of Run
	books
}

type books struct {
	Run     Accounts `json:"run,omitempty"`     // since the latest input
	Earlier Accounts `json:"earlier,omitempty"` // before it
	Budgets Accounts `json:"budgets,omitempty"` // by log, of unfinished children that have one
}

// admit counts a call by r, unless a budget above it is used up.
func (l *ledger) admit(r *run) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for holder := r; holder != nil; holder = holder.outer {
		b, used := holder.budget, l.total
		if holder.outer != nil && b != (Budget{}) {
			used = l.Budgets[holder.log]
		}
		switch {
		case b.Calls > 0 && used.Calls >= b.Calls:
			return fmt.Errorf("%w: %q may make %d model calls", ErrBudget, holder.name, b.Calls)
		case b.Tokens > 0 && used.Total() >= b.Tokens:
			return fmt.Errorf("%w: %q may use %d tokens and has used %d", ErrBudget, holder.name, b.Tokens, used.Total())
		}
	}
	l.record(r, Usage{Calls: 1})
	return nil
}

func (l *ledger) spend(r *run, u Usage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.record(r, u)
}

func (l *ledger) record(r *run, u Usage) {
	l.Run.add(r.name, u)
	l.total, l.dirty = l.total.Add(u), true
	for ; r.outer != nil; r = r.outer {
		if r.budget != (Budget{}) {
			l.Budgets.add(r.log, u)
		}
	}
}

func (l *ledger) closeBudget(log string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.Budgets, log)
}

func (l *ledger) newRun() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, u := range l.Run {
		l.Earlier.add(name, u)
		l.dirty = true
	}
	l.Run, l.Budgets, l.total = nil, nil, Usage{}
}

// report returns the usage of the latest run and of the whole thread.
func (l *ledger) report() (run, thread Accounts) {
	l.mu.Lock()
	defer l.mu.Unlock()
	run, thread = maps.Clone(l.Run), maps.Clone(l.Earlier)
	for name, u := range run {
		thread.add(name, u)
	}
	return run, thread
}

// encode returns the stored form, or nil if it has not changed.
func (l *ledger) encode() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.dirty {
		return nil
	}
	l.dirty = false
	data, _ := json.Marshal(l.books) // maps of integers always encode
	return data
}

func (l *ledger) decode(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if err := json.Unmarshal(data, &l.books); err != nil {
		return fmt.Errorf("%w: the thread's usage: %w", checkpoint.ErrCorrupt, err)
	}
	l.total = l.Run.Total()
	return nil
}
