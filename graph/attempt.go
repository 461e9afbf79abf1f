package graph

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// execute takes task i to its end, through its retries and its error handler.
func (r *run) execute(ctx context.Context, i int) {
	code := r.code(i)
	r.events.taskStarted(&r.log.Head, i, code.name)
	if r.session.tracer == nil {
		r.runAttempts(ctx, i, code)
		return
	}
	r.runTracedAttempts(ctx, i, code)
}

// runTracedAttempts is apart from execute so that its large frame is not on the stack of
// every task. A waiting agent's stack would otherwise double.
func (r *run) runTracedAttempts(ctx context.Context, i int, code *node) {
	_ = r.traceWork(ctx, SpanTask, code.name, func(ctx context.Context) error { // The task keeps its error.
		r.runAttempts(ctx, i, code)
		return r.tasks[i].err
	})
}

// runAttempts makes all the attempts that task i gets in this call.
func (r *run) runAttempts(ctx context.Context, i int, code *node) {
	k := &r.tasks[i]
	if k.memo != nil && k.memo.failure != nil && code.OnError != nil {
		r.handle(ctx, i) // The node failed for good before a restart.
		if k.memo.failure != nil {
			r.collect(ctx, i, code)
			return
		}
	}
	first := k.memo.takeRetried() + 1
	r.attempt(ctx, i, first, false)
	if k.status == failed {
		r.retry(ctx, i, first)
	}
	if k.status == failed && code.OnError != nil && !errors.Is(k.err, ErrChanged) {
		r.handleFailure(ctx, i)
	}
	r.collect(ctx, i, code)
}

// attempt runs task i's node once, or its error handler if handle is set.
func (r *run) attempt(ctx context.Context, i, attempt int, handle bool) {
	k := &r.tasks[i]
	k.moveTo(running, nil)
	r.plan.Begin(&k.outcome, r.plan.Tasks[i])
	k.outcome.Handled = handle
	t := r.newTask(ctx, i, &k.outcome)
	t.attempt = int32(attempt)

	err := errGoexit // This stands if the node neither returns nor panics.
	defer func() { r.endAttempt(ctx, t, err) }()
	if t.code.Timeout > 0 {
		err = t.callWithin(t.code.Timeout)
	} else {
		err = t.call()
	}
}

// endAttempt gives a task the status that its attempt, which returned err, has earned.
func (r *run) endAttempt(ctx context.Context, t *Task, err error) {
	k := &r.tasks[t.index]
	t.close()
	k.memo = t.memo
	if k.memo != nil {
		k.memo.endAttempt(t)
	}
	if err == nil && t.halt == nil && !k.outcome.Handled {
		err = t.checkAnswersReached(ctx)
	}

	switch storage, mistake := r.session.thread.Err(), k.outcome.View.Err(); {
	case storage != nil:
		k.moveTo(pending, storage)
	case isExactly(t.halt, ErrPaused):
		k.moveTo(paused, ErrPaused)
	case isExactly(t.halt, ErrDrained):
		k.moveTo(pending, ErrDrained)
	case t.halt != nil:
		k.moveTo(failed, t.halt)
	case mistake != nil: // Whatever else went wrong probably follows from it.
		k.moveTo(failed, mistake)
	case err == nil:
		k.moveTo(done, nil)
	case ctx.Err() != nil:
		k.moveTo(pending, cancelled(ctx))
	case t.code.Retry.Afresh && !k.outcome.Handled && !r.resumable(err):
		k.moveTo(failed, t.discardChildren(ctx, err))
	default:
		k.moveTo(failed, err)
	}
}

// call runs the node and then its routes, or the error handler.
func (t *Task) call() (err error) {
	defer catch(&err)
	outcome := t.outcome
	if outcome.Handled {
		return usable(t.code.OnError(t.context(), t, t.memo.failure))
	}
	if err := t.code.fn(t.context(), t); err != nil {
		return usable(err)
	}
	t.close()
	if t.halt == nil {
		t.run.plan.Route(outcome)
	}
	return nil
}

// callWithin is call under a time limit.
func (t *Task) callWithin(limit time.Duration) error {
	timeout := fmt.Errorf("%w after %v", ErrTimeout, limit)
	ctx, cancel := context.WithTimeoutCause(t.ctx, limit, timeout)
	defer cancel()
	t.ctx = ctx
	err := t.call()
	if isExactly(context.Cause(ctx), timeout) {
		return timeout
	}
	return err
}
