package queue

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

func (q *Queue) sweepUntilDrained() {
	for ctx := q.drain; ctx.Err() == nil; {
		if err := errors.Join(q.revive(ctx), q.expire(ctx)); err != nil && ctx.Err() == nil {
			q.config.Logger.Warn("a sweep of the run queue failed", "error", err)
		}
		select {
		case <-time.After(q.config.Sweep):
		case <-ctx.Done():
		}
	}
}

// revive tells the executor of every thread with an open run, oldest first. One
// thread's failure does not keep it from the others, but a timeout does, since
// each of them would have to wait for its own.
func (q *Queue) revive(ctx context.Context) (last error) {
	var threads []string
	for run, err := range q.saver.Runs(ctx, checkpoint.RunQuery{Stage: checkpoint.Open}) {
		if last = cmp.Or(err, last); err == nil {
			threads = append(threads, run.Thread)
		}
	}
	told := map[string]bool{}
	for _, thread := range slices.Backward(threads) {
		if told[thread] {
			continue
		}
		told[thread] = true
		ctx, cancel := context.WithTimeout(ctx, wakeTimeout)
		err := q.config.Executor.Revive(ctx, thread)
		late := ctx.Err() != nil
		cancel()
		if last = cmp.Or(err, last); err != nil && late {
			break
		}
	}
	return last
}

// expire drops the events of runs that ended long enough ago. One that it
// cannot read or change does not keep it from the others.
func (q *Queue) expire(ctx context.Context) (last error) {
	for stored, err := range q.saver.Runs(ctx, checkpoint.RunQuery{Stage: checkpoint.Ended}) {
		var e *entry
		if err == nil {
			e, err = decodeEntry(stored)
		}
		if err == nil && time.Since(e.Updated) >= q.config.Retention {
			err = ignore(q.close(ctx, e), checkpoint.ErrNotFound)
		}
		if err != nil {
			last = err
		}
	}
	return last
}

func (q *Queue) close(ctx context.Context, e *entry) error {
	thread := e.stored.Thread
	var claim checkpoint.Claim
	if e.Temporary {
		var err error
		if claim, err = q.saver.Claim(ctx, thread, checkpoint.Token{}); err != nil {
			return ignore(err, checkpoint.ErrClaimed)
		}
		defer func() { _ = claim.Release(ctx) }() // as in executeClaimed
		// The listing may be from before a thread of this name was made anew.
		if now, err := q.saver.Run(ctx, thread, e.stored.ID); err != nil || now.Seq != e.stored.Seq {
			return err
		}
	}
	e.stored.Stage = checkpoint.Closed
	return q.saver.Amend(ctx, thread, claim, func(agenda checkpoint.Agenda) (a checkpoint.Amendment, err error) {
		if e.Temporary {
			a.Batch.Delete = len(agenda.Open) == 0
			return a, nil
		}
		a.Batch.Time = agenda.Head.Updated
		e.dropLog(&a)
		e.put(&a)
		return a, nil
	})
}
