package queue

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/backoff"
)

func (q *Queue) sweepUntilDrained() {
	ctx := q.drain
	for ctx.Err() == nil {
		q.refusals.expire()
		err := errors.Join(
			guard(func() error { return q.reviveAll(ctx) }),
			guard(func() error { return q.expire(ctx) }),
		)
		if err != nil && ctx.Err() == nil {
			q.log(slog.LevelWarn, "a sweep of the run queue failed", "error", err)
		}
		_ = backoff.Sleep(ctx, q.config.Sweep) // The loop notices a drain.
	}
}

// reviveAll tells the executor of every thread with a run that is ready, oldest
// first. A thread whose runs wait costs at most one read of its head. One
// thread's failure does not keep it from the others, but a timeout does, since
// each of them would have to wait for its own.
func (q *Queue) reviveAll(ctx context.Context) (last error) {
	var order []string
	open := map[string][]checkpoint.Run{}
	for run, err := range q.saver.Runs(ctx, checkpoint.RunQuery{Stage: checkpoint.Open}) {
		if err != nil {
			last = err
			continue
		}
		order = append(order, run.Thread)
		open[run.Thread] = append(open[run.Thread], run)
	}

	held := 0
	defer func() { q.backlog.setHeld(held) }()
	for _, thread := range slices.Backward(order) {
		runs, found := open[thread]
		if !found {
			continue
		}
		delete(open, thread)
		l, err := q.peek(ctx, thread, runs)
		switch {
		case err != nil:
		case l.needsExecutor():
			err = q.revive(ctx, thread)
		default:
			held += l.held()
			q.setAlarm(thread, l.next().due)
		}
		if errors.Is(err, errExecutorSlow) {
			return err
		}
		last = cmp.Or(err, last)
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

// expireTogether is how many runs are expired at once. Their writes then share
// commits, as those of the runs did, and so the sweep keeps up with them.
const expireTogether = 64

// expire drops the events of runs that ended long enough ago. One that it
// cannot read or change does not keep it from the others.
func (q *Queue) expire(ctx context.Context) (last error) {
	var group errgroup.Group
	group.SetLimit(expireTogether)
	defer func() { last = cmp.Or(group.Wait(), last) }()
	for e, err := range q.entries(ctx, checkpoint.RunQuery{Stage: checkpoint.Ended}) {
		if err != nil {
			last = err
			continue
		}
		if time.Since(e.Updated) < q.config.Retention {
			continue
		}
		drop := q.dropEvents
		if e.Temporary {
			drop = q.deleteTemporary
		}
		group.Go(func() error {
			err := guard(func() error { return drop(ctx, e) })
			return ignore(err, checkpoint.ErrNotFound)
		})
	}
	return last
}

func (q *Queue) dropEvents(ctx context.Context, e *entry) error {
	e.close()
	return q.saver.Amend(ctx, e.stored.Thread, nil, func(agenda checkpoint.Agenda) (a checkpoint.Amendment, err error) {
		a.Batch.Time = agenda.Head.Updated
		e.store(&a)
		return a, nil
	})
}

// deleteTemporary deletes the thread of a temporary run, unless it is in use.
func (q *Queue) deleteTemporary(ctx context.Context, e *entry) error {
	thread := e.stored.Thread
	claim, err := q.saver.Claim(ctx, thread, checkpoint.Token{})
	if err != nil {
		return ignore(err, checkpoint.ErrClaimed)
	}
	// A claim that cannot be released frees itself with its connection.
	defer func() { _ = claim.Release(ctx) }()

	// The listing may be from before a thread of this name was made anew.
	latest, err := q.saver.Run(ctx, thread, e.stored.ID)
	if err != nil || latest.Seq != e.stored.Seq {
		return err
	}
	return q.saver.Amend(ctx, thread, claim, func(agenda checkpoint.Agenda) (a checkpoint.Amendment, err error) {
		a.Batch.Delete = len(agenda.Open) == 0
		return a, nil
	})
}
