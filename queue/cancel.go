package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

var errCancelled = fmt.Errorf("the run was cancelled: %w", context.Canceled)

// Cancel asks a run to stop, and does not wait for that. What the run has
// saved stays, so another can resume it. A run that has ended is left alone.
func (q *Queue) Cancel(ctx context.Context, thread, id string) error {
	return q.cancel(ctx, thread, id, false)
}

// Rollback is like Cancel, but then removes the run and all that it saved; see
// [graph.Archive.Rollback]. Those waiting for it get [checkpoint.ErrNotFound].
// A run that ends first is left alone.
func (q *Queue) Rollback(ctx context.Context, thread, id string) error {
	return q.cancel(ctx, thread, id, true)
}

func (q *Queue) cancel(ctx context.Context, thread, id string, rollback bool) error {
	if _, err := q.entry(ctx, thread, id); err != nil {
		return err
	}
	return q.saver.Amend(ctx, thread, nil, func(agenda checkpoint.Agenda) (a checkpoint.Amendment, err error) {
		switch e, err := openEntry(agenda, id); {
		case errors.Is(err, checkpoint.ErrNotFound):
		case err != nil:
			return a, err
		case e.Outcome == "":
			e.stop(rollback, &a)
		}
		return a, nil
	})
}

// stop adds a run's cancellation to an amendment. One that has started is ended
// by its executor, which alone can tell when it has stopped.
func (e *entry) stop(rollback bool, a *checkpoint.Amendment) {
	if e.Cancel, e.Rollback = true, e.Rollback || rollback; e.Attempt > 0 {
		e.put(a)
		return
	}
	e.Outcome, e.Error = Cancelled, keep(errCancelled)
	e.end(a)
}

// Delete removes the record and events of a run that has ended, and leaves the
// thread's state alone. For one that has not, it fails with [ErrBusy].
func (q *Queue) Delete(ctx context.Context, thread, id string) error {
	e, err := q.entry(ctx, thread, id)
	if err != nil {
		return err
	}
	return q.saver.Amend(ctx, thread, nil, func(agenda checkpoint.Agenda) (a checkpoint.Amendment, err error) {
		if slices.ContainsFunc(agenda.Open, func(r checkpoint.Run) bool { return r.ID == id }) {
			return a, e.wrap(fmt.Errorf("%w with this run: cancel it first", ErrBusy))
		}
		if agenda.Exists() {
			a.Batch.Time, a.Remove = agenda.Head.Updated, []string{id}
			e.dropLog(&a)
		}
		return a, nil
	})
}
