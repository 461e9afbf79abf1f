package queue

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/backoff"
)

// sweepUntilDrained sweeps at once, and then once in each [Config.Sweep].
func (q *Queue) sweepUntilDrained() {
	ctx := q.drain
	_, isLocal := q.config.Executor.(*local)
	if !isLocal {
		q.shareSweeps(ctx)
		return
	}
	// No other process could hand a run to this executor.
	for ctx.Err() == nil {
		began := time.Now()
		q.refusals.expire()
		q.sweep(ctx)
		_ = backoff.Sleep(ctx, q.config.Sweep-time.Since(began)) // The loop notices a drain.
	}
}

// sweep revives the threads that are ready and expires the runs that are due. It
// reports whether anything failed.
func (q *Queue) sweep(ctx context.Context) (failed bool) {
	err := errors.Join(
		guard(func() error { return q.reviveAll(ctx) }),
		guard(func() error { return q.expire(ctx) }),
	)
	if err != nil && ctx.Err() == nil {
		q.log(slog.LevelWarn, "a sweep of the run queue failed", "error", err)
	}
	return err != nil
}

// reviveAll tells the executor of every thread with a run that is ready, oldest
// first. A thread whose runs wait costs at most one read of its head. One
// thread's failure does not keep it from the others, but a timeout does, since
// each of them would have to wait for its own.
func (q *Queue) reviveAll(ctx context.Context) (last error) {
	var order []string
	open := map[string][]checkpoint.Run{}
	for run, err := range q.saver.Runs(ctx, checkpoint.RunQuery{Stage: checkpoint.Open, SkipParked: true}) {
		if err != nil && !lostItsData(run, err) {
			last = err
			continue
		}
		order = append(order, run.Thread)
		open[run.Thread] = append(open[run.Thread], run)
	}

	held := 0
	for _, thread := range slices.Backward(order) {
		runs, found := open[thread]
		if !found {
			continue
		}
		delete(open, thread)
		l, err := q.peek(ctx, thread, runs)
		held += l.held()
		if err == nil && l.needsExecutor() {
			err = q.revive(ctx, thread)
		}
		if errors.Is(err, errExecutorSlow) {
			return err
		}
		last = cmp.Or(err, last)
	}
	if last == nil {
		q.backlog.setHeld(held)
	}
	return last
}

var errExecutorSlow = errors.New("the executor did not answer in time")

func (q *Queue) revive(ctx context.Context, thread string) error {
	ctx, cancel := context.WithTimeout(ctx, wakeTimeout)
	defer cancel()
	err := guard(func() error { return q.config.Executor.Revive(ctx, thread) })
	if err != nil && ctx.Err() != nil {
		return errors.Join(errExecutorSlow, err)
	}
	return err
}
