package queue

import (
	"cmp"
	"context"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
	"github.com/deepgraph-go/deepgraph/internal/lazyclaim"
	"github.com/deepgraph-go/deepgraph/internal/unneeded"
)

// These bound how many runs are expired at once.
const (
	minExpiring = 64
	maxExpiring = 4096
)

// expire drops the events of the runs that are due. One that it cannot read or
// change does not keep it from the others. It stops a [Config.Sweep] after its first
// success, since the next sweep has threads to revive, and may be another queue's.
func (q *Queue) expire(ctx context.Context) (last error) {
	var group errgroup.Group
	setLimit := sync.OnceFunc(func() { group.SetLimit(q.expiring(ctx)) })
	defer func() { last = cmp.Or(group.Wait(), last) }()

	var firstSuccess atomic.Pointer[time.Time]
	for e, err := range q.dueRuns(ctx) {
		if err != nil {
			last = err
			continue
		}
		drop := q.dropEvents
		if e.Temporary {
			drop = q.deleteTemporary
		}
		setLimit() // With nothing due, the open runs are not counted.
		group.Go(func() error {
			err := guard(func() error { return drop(ctx, e) })
			if err == nil {
				firstSuccess.CompareAndSwap(nil, new(time.Now()))
			}
			if isAny(err, checkpoint.ErrNotFound, checkpoint.ErrClaimed, ErrBusy) {
				return nil
			}
			return err
		})
		first := firstSuccess.Load()
		if first != nil && time.Since(*first) > q.config.Sweep {
			break
		}
	}
	return last
}

// expiring returns how many runs to expire at once. Savers take writers in turn, so
// a sweep keeps up with the runs only if it has as many writes waiting as they do.
// Many more than that would hold them up for nothing.
func (q *Queue) expiring(ctx context.Context) int {
	open, _ := q.saver.Backlog(ctx) // Without the count, a sweep is only slower.
	return min(max(2*open, minExpiring), maxExpiring)
}

// dueRuns yields the runs that ended at least [Config.Retention] ago. A run ends
// after it is created, so it reads no further than the first that was created since.
func (q *Queue) dueRuns(ctx context.Context) iter.Seq2[*entry, error] {
	return func(yield func(*entry, error) bool) {
		cutoff := time.Now().Add(-q.config.Retention)
		var previous *entry
		for e, err := range q.entries(ctx, checkpoint.RunQuery{Stage: checkpoint.Ended, OldestFirst: true}) {
			switch {
			case err != nil || !e.Updated.After(cutoff):
				if !yield(e, err) {
					return
				}
			case previous == nil || e.stored.Seq < previous.stored.Seq: // The saver may have ignored the order.
			case e.Created.After(time.Now()): // A wrong clock says nothing of the runs that follow.
			case e.Created.After(cutoff):
				return
			}
			previous = e
		}
	}
}

func (q *Queue) dropEvents(ctx context.Context, e *entry) error {
	e.close()
	err := q.saver.Amend(ctx, e.stored.Thread, nil, func(agenda checkpoint.Agenda) (a checkpoint.Amendment, err error) {
		a.Batch.Time = agenda.Head.Updated
		e.store(&a)
		return a, nil
	})
	if err != nil {
		return err
	}
	return q.dropItems(ctx, e.stored.Thread)
}

// deleteTemporary deletes the thread of a temporary run. If that is in use, it fails
// with [ErrBusy] or [checkpoint.ErrClaimed].
func (q *Queue) deleteTemporary(ctx context.Context, e *entry) error {
	thread := e.stored.Thread
	head, err := q.saver.Thread(ctx, thread)
	if err != nil {
		return err
	}
	// A thread of this name may have been made anew since the listing, or may yet be.
	latest, err := q.saver.Run(ctx, thread, e.stored.ID)
	if err != nil || latest.Seq != e.stored.Seq {
		return err
	}

	if err := q.releaseFiring(ctx, e, head); err != nil {
		return err
	}
	if err := q.checkNoDeadline(ctx, head); err != nil {
		return err
	}
	owed, err := q.owesNotice(ctx, thread)
	if err != nil || owed {
		return cmp.Or(err, ErrBusy)
	}
	if e.Parent {
		if err := q.deleteTemporaryTasks(ctx, thread); err != nil {
			return err
		}
	}
	return q.deleteIdle(ctx, thread, func(now checkpoint.Thread) bool { return now.Created.Equal(head.Created) })
}

// deleteTemporaryTasks deletes the background tasks of a temporary thread, or fails with [ErrBusy].
func (q *Queue) deleteTemporaryTasks(ctx context.Context, thread string) error {
	contents, err := inbox.Read(ctx, q.inbox, thread)
	if err != nil {
		return err
	}
	if err := unneeded.CheckTasks(ctx, q.inbox, contents); err != nil {
		return asBusy(err)
	}
	return q.deleteTasks(ctx, contents)
}

// checkNoDeadline fails with [ErrBusy] if a paused thread has a time at which it goes on,
// such as that which someone has been given to answer.
func (q *Queue) checkNoDeadline(ctx context.Context, head checkpoint.Thread) error {
	if q.inbox == nil || head.Status != checkpoint.Paused {
		return nil
	}
	wake, err := q.inbox.Message(ctx, head.ID, inbox.WakeKey)
	if err == nil && wake.Sent.After(time.Now()) {
		return ErrBusy
	}
	if damaged(err) {
		return nil
	}
	return ignore(err, checkpoint.ErrNotFound)
}

// deleteIdle deletes a thread that has no open run, if its head is still the same. The
// claim is taken and given up in the commit that does so, if the saver can.
func (q *Queue) deleteIdle(ctx context.Context, thread string, same func(checkpoint.Thread) bool) error {
	claim, err := q.saver.Claim(lazyclaim.Allow(ctx), thread, checkpoint.Token{})
	if err != nil {
		return err
	}
	// A claim that cannot be released frees itself with its connection.
	defer func() { _ = claim.Release(ctx) }()
	return q.saver.Amend(ctx, thread, claim, func(agenda checkpoint.Agenda) (a checkpoint.Amendment, err error) {
		if len(agenda.Open) > 0 {
			return a, ErrBusy
		}
		a.Batch.Delete = same(agenda.Head)
		a.Release = true
		return a, nil
	})
}
