package queue

import (
	"context"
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
// A run that ends first is left alone. If the checkpoint before the run has been
// pruned, the run is only cancelled, and its error says so.
func (q *Queue) Rollback(ctx context.Context, thread, id string) error {
	return q.cancel(ctx, thread, id, true)
}

func (q *Queue) cancel(ctx context.Context, thread, id string, rollback bool) error {
	if _, err := q.entry(ctx, thread, id); err != nil {
		return err
	}
	needsExecutor := false
	err := q.amend(ctx, thread, nil, func(l *line) error {
		e, err := l.find(id)
		if err != nil {
			return l.unreadable // If that is nil, the run has ended.
		}
		if e.Outcome == "" {
			l.stop(e, rollback)
			l.hold()
		}
		needsExecutor = !e.Executing && l.next().run != nil
		return nil
	})
	if err == nil && needsExecutor {
		q.wake(ctx, thread)
	}
	return err
}

// Delete removes the record and events of a run that has ended, and leaves the
// thread's state alone. For one that has not, it fails with [ErrBusy].
func (q *Queue) Delete(ctx context.Context, thread, id string) error {
	e, err := q.entry(ctx, thread, id)
	if err != nil {
		return err
	}
	err = q.saver.Amend(ctx, thread, nil, func(agenda checkpoint.Agenda) (a checkpoint.Amendment, err error) {
		if slices.ContainsFunc(agenda.Open, func(r checkpoint.Run) bool { return r.ID == id }) {
			return a, e.wrap(fmt.Errorf("%w with this run: cancel it first", ErrBusy))
		}
		if agenda.Exists() {
			a.Batch.Time = agenda.Head.Updated
			e.remove(&a)
		}
		return a, nil
	})
	if err != nil {
		return err
	}
	return q.dropItems(ctx, thread)
}
