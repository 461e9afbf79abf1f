package queue

import (
	"context"
	"errors"
	"log/slog"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// lostItsData reports whether the saver has found a run damaged, but knows which it is.
// With no data it decodes as a run that has failed, and ending it stores it afresh.
func lostItsData(stored checkpoint.Run, err error) bool {
	return stored.ID != "" && errors.Is(err, checkpoint.ErrCorrupt)
}

// fireOrReplace fires a message. One that the saver finds damaged would fail at every
// look, so it is replaced.
func (c *clock) fireOrReplace(ctx context.Context, due checkpoint.Message) error {
	failure := c.fire(ctx, due)
	if !errors.Is(failure, checkpoint.ErrCorrupt) {
		return failure
	}
	_, err := c.q.inbox.Message(ctx, due.Thread, due.Key)
	if !errors.Is(err, checkpoint.ErrCorrupt) {
		return failure
	}
	return c.q.replaceDamaged(ctx, due, err)
}

// replaceDamaged sets a timer again, and drops any other message. A schedule stays, with
// no data or due time, so that it is listed as one that cannot be read.
func (q *Queue) replaceDamaged(ctx context.Context, due checkpoint.Message, damage error) error {
	timer, isTimer := inbox.Rebuild(due.Key, due.Due)
	err := q.amendInbox(ctx, due.Thread, nil, func(l *line, _ checkpoint.Inbox) error {
		switch {
		case isTimer:
			inbox.Post(&l.batch, timer)
		case due.Thread == checkpoint.ScheduleInbox:
			inbox.Post(&l.batch, checkpoint.Message{Key: due.Key})
		default:
			inbox.Drop(&l.batch, due.Key)
		}
		return nil
	})
	switch {
	case err != nil:
	case isTimer:
		q.log(slog.LevelWarn, "a damaged timer has been set again", "thread", due.Thread, "error", damage)
	default:
		q.log(slog.LevelError, "a message is damaged, and what it held is lost", "thread", due.Thread, "error", damage)
	}
	return err
}
