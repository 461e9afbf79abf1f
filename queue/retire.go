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
	"github.com/deepgraph-go/deepgraph/internal/inbox"
	"github.com/deepgraph-go/deepgraph/internal/unneeded"
)

// This file prunes and deletes finished threads by age. Each has a timer, which is set
// as a run ends, and which looks at the thread again when it fires.

// retireKey is the key of that timer. Its time of sending is the thread's Updated as of
// the last pruning, so that a thread which has not changed is not pruned again.
const retireKey = inbox.RetireKey

func (c *Config) retires() bool { return c.PruneAfter > 0 || c.DeleteAfter > 0 }

// retirement returns the timer of a finished thread that was last changed, and last
// pruned, at the given times. It has no due time if nothing is left to do.
func (c *Config) retirement(updated, pruned time.Time) checkpoint.Message {
	age := c.DeleteAfter
	if c.PruneAfter > 0 && !pruned.Equal(updated) {
		age = min(c.PruneAfter, cmp.Or(age, c.PruneAfter))
	}
	m := checkpoint.Message{Key: retireKey, Sent: pruned}
	if age > 0 {
		m.Due = updated.Add(age).Truncate(time.Microsecond)
	}
	return m
}

// storeRetirement adds a thread's timer to a batch, if one of its runs has just ended.
func (q *Queue) storeRetirement(l *line, b *checkpoint.Batch) {
	ended := slices.ContainsFunc(l.entries, func(e *entry) bool { return e.stored.Stage == checkpoint.Ended })
	if ended && q.config.retires() {
		inbox.Post(b, q.config.retirement(l.now, time.Time{}))
	}
}

// setRetirements sets the timers of the threads that finished under other settings, or
// without a queue. A queue does so once, as it opens.
func (q *Queue) setRetirements(ctx context.Context) {
	if _, isLocal := q.config.Executor.(*local); !isLocal {
		release, taken := q.claimRound(ctx, "\x00retirements")
		if taken {
			return
		}
		defer release()
	}
	var group errgroup.Group
	group.SetLimit(minExpiring)
	err := guard(func() (last error) {
		for head, err := range q.saver.Threads(ctx, checkpoint.Query{Status: checkpoint.Done}) {
			if err != nil {
				last = err
				continue
			}
			group.Go(func() error { return guard(func() error { return q.setRetirement(ctx, head) }) })
		}
		return last
	})
	if err := cmp.Or(group.Wait(), err); err != nil && ctx.Err() == nil {
		q.log(slog.LevelWarn, "some finished threads will not be pruned or deleted until the next start", "error", err)
	}
}

func (q *Queue) setRetirement(ctx context.Context, head checkpoint.Thread) error {
	m, err := q.inbox.Message(ctx, head.ID, retireKey)
	if err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
		return err
	}
	wanted := q.config.retirement(head.Updated, m.Sent)
	if wanted.Due.IsZero() || !m.Due.IsZero() && m.Due.Before(wanted.Due.Add(time.Minute)) {
		return nil // A timer that fires early sets itself again.
	}
	return q.amendInbox(ctx, head.ID, nil, func(l *line, _ checkpoint.Inbox) error {
		if l.head.Status != "" {
			inbox.Post(&l.batch, wanted)
		}
		return nil
	})
}

// retireRetry is the longest wait before a thread that is still needed is looked at again.
const retireRetry = 24 * time.Hour

// fireRetirement prunes or deletes a thread if it is old enough, and sets its next timer.
func (q *Queue) fireRetirement(ctx context.Context, due checkpoint.Message) error {
	pruned, failure := q.retire(ctx, due.Thread)
	if refused(failure) || ctx.Err() != nil {
		return failure
	}
	if failure != nil && !isAny(failure, ErrBusy, checkpoint.ErrClaimed) {
		q.log(slog.LevelWarn, "a finished thread could not be pruned or deleted, and will be tried again", "thread", due.Thread, "error", failure)
	}
	return q.fireWith(ctx, due, func(l *line, m checkpoint.Message) error {
		if l.head.Status != checkpoint.Done || !q.config.retires() {
			inbox.Drop(&l.batch, m.Key)
			return nil
		}
		next := q.config.retirement(l.head.Updated, cmp.Or(pruned, m.Sent))
		if failure != nil {
			next.Due = l.now.Add(min(max(q.config.DeleteAfter, time.Hour), retireRetry))
		}
		inbox.Post(&l.batch, next)
		return nil
	})
}

// retire does to a thread what its age calls for. If it prunes, it returns the thread's Updated.
func (q *Queue) retire(ctx context.Context, thread string) (pruned time.Time, err error) {
	head, err := q.saver.Thread(ctx, thread)
	if err != nil || head.Status != checkpoint.Done {
		return time.Time{}, ignore(err, checkpoint.ErrNotFound)
	}
	olderThan := func(age time.Duration) bool { return age > 0 && time.Since(head.Updated) >= age }
	if olderThan(q.config.DeleteAfter) {
		err = q.prepareToDelete(ctx, thread)
		if err == nil {
			return time.Time{}, q.deleteIdle(ctx, thread, func(now checkpoint.Thread) bool { return now.Updated.Equal(head.Updated) })
		}
	}
	m, readErr := q.inbox.Message(ctx, thread, retireKey)
	if readErr != nil || !olderThan(q.config.PruneAfter) || m.Sent.Equal(head.Updated) {
		return time.Time{}, cmp.Or(err, ignore(readErr, checkpoint.ErrNotFound))
	}
	if err := q.archive().Prune(ctx, thread, 1); err != nil {
		return time.Time{}, err
	}
	return head.Updated, err
}

// prepareToDelete deletes the background tasks of a finished thread, or fails with [ErrBusy]
// if the thread is still needed. A task is needed for as long as its parent, which may ask about it.
func (q *Queue) prepareToDelete(ctx context.Context, thread string) error {
	parent, err := inbox.Parent(ctx, q.inbox, thread)
	if err != nil || parent.ID != "" {
		return cmp.Or(err, ErrBusy)
	}
	contents, err := inbox.Read(ctx, q.inbox, thread)
	if err != nil {
		return err
	}
	if err := unneeded.Check(ctx, q.inbox, contents); err != nil {
		return asBusy(err)
	}
	return q.deleteTasks(ctx, contents)
}

// asBusy returns [ErrBusy] for an error which says that a thread is still needed.
func asBusy(err error) error {
	if _, needed := errors.AsType[*unneeded.Error](err); needed {
		return ErrBusy
	}
	return err
}

// deleteTasks deletes the background tasks of a thread that is about to go, once they have
// all reported. It fails with [ErrBusy] if the thread is about to read a report, or is doing so.
func (q *Queue) deleteTasks(ctx context.Context, parent *inbox.Contents) error {
	if len(parent.Tasks) == 0 {
		return nil
	}
	// In this order, a report on its way is seen in one place or the next.
	_, err := q.inbox.Message(ctx, parent.Thread, unreadKey)
	if !errors.Is(err, checkpoint.ErrNotFound) {
		return cmp.Or(err, ErrBusy)
	}
	if err := q.checkIdle(ctx, parent.Thread); err != nil {
		return err
	}
	for _, task := range parent.Tasks {
		if err := q.deleteIdle(ctx, task, func(checkpoint.Thread) bool { return true }); err != nil {
			return err
		}
	}
	return nil
}
