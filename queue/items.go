package queue

import (
	"context"
	"errors"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/eventlog"
)

// dropItems drops the items that pruning has kept for a thread's events, unless
// some events that may need them are left. If the thread is too busy, or is damaged,
// they wait for its next expiry or pruning.
func (q *Queue) dropItems(ctx context.Context, thread string) error {
	const tries = 3
	for range tries {
		err := q.tryDropItems(ctx, thread)
		switch {
		case errors.Is(err, errMovedOn):
		case damaged(err):
			return nil
		default:
			return ignore(err, checkpoint.ErrNotFound)
		}
	}
	return nil
}

var errMovedOn = errors.New("the thread has been written meanwhile")

func (q *Queue) tryDropItems(ctx context.Context, thread string) error {
	written, err := q.itemsWritten(ctx, thread)
	if err != nil || written == 0 {
		return err
	}
	needed, err := q.hasEventsBefore(ctx, thread, written)
	if err != nil || needed {
		return err
	}

	// Pruning raises the head's Seq as it writes items. If it has not written them since
	// they were first read, and the head is still this one, they are the same items.
	head, err := q.saver.Thread(ctx, thread)
	if err != nil {
		return err
	}
	latest, err := q.itemsWritten(ctx, thread)
	if err != nil {
		return err
	}
	return q.saver.Amend(ctx, thread, nil, func(agenda checkpoint.Agenda) (a checkpoint.Amendment, err error) {
		if latest != written || agenda.Head.Seq != head.Seq || !agenda.Head.Created.Equal(head.Created) {
			return a, errMovedOn
		}
		a.Batch.Time = agenda.Head.Updated
		a.Batch.Truncate = map[string]uint64{eventlog.Items: 0}
		return a, nil
	})
}

// itemsWritten returns the thread's Seq as of the writing of its items, or 0 if it has none.
func (q *Queue) itemsWritten(ctx context.Context, thread string) (uint64, error) {
	for rec, err := range q.saver.Read(ctx, thread, eventlog.Items, 0) {
		return rec.Seq, err
	}
	return 0, nil
}

// hasEventsBefore reports whether a run that began before seq still has its events.
func (q *Queue) hasEventsBefore(ctx context.Context, thread string, seq uint64) (bool, error) {
	// A run that ends meanwhile moves from the first of these stages to the second.
	for _, stage := range []checkpoint.Stage{checkpoint.Open, checkpoint.Ended} {
		for e, err := range q.entries(ctx, checkpoint.RunQuery{Thread: thread, Stage: stage, OldestFirst: true}) {
			if err != nil {
				return false, err
			}
			if e.Events > 0 && e.SeqBefore < seq {
				return true, nil
			}
		}
	}
	return false, nil
}
