package graph

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// Retry says how a failed node is tried again. The zero Retry never does.
//
// Each attempt starts with no writes, but keeps the answers, durable results
// and child runs of those before. A pause, a drain, a cancellation or a
// storage failure is never retried.
type Retry struct {
	// Attempts is the most there may be, the first included.
	Attempts int

	// The wait is Initial (default 500ms) after the first failure, and grows
	// by Factor (default 2) up to Max (default 128s).
	Initial, Max time.Duration
	Factor       float64

	// NoJitter turns off a random addition of up to half of each wait.
	NoJitter bool

	// If picks the errors to retry. The default picks all but panics and
	// exceeded limits and budgets.
	If func(error) bool
}

func (p *Retry) valid() bool {
	return p.Attempts >= 0 && p.Initial >= 0 && p.Max >= 0 && p.Factor >= 0
}

func (p *Retry) wants(err error, attempt int) (ok bool) {
	if attempt >= p.Attempts {
		return false
	}
	if p.If != nil {
		defer catch(new(error)) // the node's error is the one worth reporting
		return p.If(err)
	}
	_, panicked := errors.AsType[*PanicError](err)
	return !panicked && !errors.Is(err, ErrLimit) && !errors.Is(err, ErrStepLimit) && !errors.Is(err, ErrBudget)
}

// wait reports whether the backoff passed without ctx ending.
func (p *Retry) wait(ctx context.Context, attempt int) bool {
	d := float64(cmp.Or(p.Initial, 500*time.Millisecond)) * math.Pow(cmp.Or(p.Factor, 2), float64(attempt-1))
	d = min(d, float64(cmp.Or(p.Max, 128*time.Second)))
	if !p.NoJitter {
		d += d * rand.Float64() / 2
	}
	select {
	case <-time.After(time.Duration(d)):
		return true
	case <-ctx.Done():
		return false
	}
}

// execute takes task i to its outcome. The first attempt uses the blank t.
//
// Like the other functions that stay on the stack while a node waits, it leaves
// what is rare to others, which keeps a parked run's stack small.
func (r *run) execute(ctx context.Context, i int, t *Task) {
	p := &r.tasks[i]
	if r.wanted&EventTaskStart != 0 {
		r.emitStart(p, i)
	}
	if r.session.tracer != nil {
		var end func(error)
		ctx, end = r.traceWork(ctx, SpanTask, p.node.name)
		defer func() { end(p.err) }()
	}
	if p.memo != nil && p.memo.failure != nil && p.node.OnError != nil {
		r.attempt(ctx, t, i, 1, true)
	} else if r.attempt(ctx, t, i, 1, false); p.status == record.Failed {
		r.rescue(ctx, i)
	}
}

// rescue takes a task that has failed once through its retries and error handler.
func (r *run) rescue(ctx context.Context, i int) {
	p := &r.tasks[i]
	n := p.node
	for attempt := 1; p.status == record.Failed && n.Retry.wants(p.err, attempt); attempt++ {
		if !n.Retry.wait(ctx, attempt) {
			p.status, p.err = record.Pending, cancelled(ctx)
			return
		}
		r.attempt(ctx, new(Task), i, attempt+1, false)
	}
	if p.status != record.Failed || n.OnError == nil {
		return
	}
	p.memo = cmp.Or(p.memo, new(memo))
	p.memo.failure = p.err
	r.addNote(i, record.Note{Kind: record.Failure, Data: []byte(p.err.Error())})
	if r.session.sync() == nil {
		r.attempt(ctx, new(Task), i, 1, true)
	}
}

// attempt runs the node, or its error handler, once.
func (r *run) attempt(ctx context.Context, t *Task, i, attempt int, handler bool) {
	p := &r.tasks[i]
	out := &r.outcomes[i]
	r.open(t, i, out)
	t.attempt, t.ctx, out.handled = int32(attempt), ctx, handler

	err := errGoexit
	defer func() { r.settle(ctx, t, i, err) }()
	if p.node.Timeout > 0 {
		err = t.callWithin(p.node.Timeout)
	} else {
		err = t.call()
	}
}

// settle gives task i the status that an attempt has earned.
func (r *run) settle(ctx context.Context, t *Task, i int, err error) {
	p, out := &r.tasks[i], &r.outcomes[i]
	if t.out != nil {
		t.close()
	}
	if p.memo = t.memo; p.memo != nil {
		p.memo.stopChildren()
		t.memo = nil // or its batch would keep the children in memory
	}

	switch {
	case r.session.err() != nil:
		p.status, p.err = record.Pending, r.session.err()
	case t.halt == paused:
		p.status, p.err = record.Paused, ErrPaused
	case t.halt == drained:
		p.status, p.err = record.Pending, ErrDrained
	case out.view.Err() != nil: // whatever else went wrong probably follows from it
		p.status, p.err = record.Failed, out.view.Err()
	case err == nil:
		p.status, p.err, p.result = record.Done, nil, out
	case ctx.Err() != nil:
		p.status, p.err = record.Pending, cancelled(ctx)
	default:
		p.status, p.err = record.Failed, err
	}
}

// call runs the node and its routes, or the error handler.
func (t *Task) call() (err error) {
	defer catch(&err)
	out := t.out
	if out.handled {
		return usable(t.node.OnError(t.context(), t, t.memo.failure))
	}
	if err = t.node.fn(t.context(), t); err != nil {
		return usable(err)
	}
	if t.close(); t.halt == 0 {
		t.run.route(out)
	}
	return nil
}

func (t *Task) callWithin(limit time.Duration) error {
	timeout := fmt.Errorf("%w after %v", ErrTimeout, limit)
	ctx, cancel := context.WithTimeoutCause(t.ctx, limit, timeout)
	defer cancel()
	t.ctx = ctx
	err := t.call()
	if is(context.Cause(ctx), timeout) {
		return timeout
	}
	return err
}
