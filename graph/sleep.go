package graph

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// Sleep is [SleepUntil] for a duration, which counts from the first time that the
// task comes to it.
func Sleep(ctx context.Context, key string, d time.Duration) error {
	return SleepUntil(ctx, key, time.Now().Add(d))
}

// SleepUntil returns nil once the time has come. Until then it pauses the task and
// returns [ErrPaused], and the thread holds no goroutine or claim. A queue continues
// it unasked; otherwise call [Resume] at [Snapshot.Due]. The node then starts again
// from its top, as after a [Question].
//
// Ctx must be a node's or a tool's. Key tells a task's sleeps apart, and each keeps
// the time that it was first given. Sleeping again under the same key, as in a loop,
// is a new sleep.
func SleepUntil(ctx context.Context, key string, until time.Time) error {
	t, err := waitingTask(ctx)
	if err == nil {
		err = inbox.CheckDue(until)
	}
	if err != nil {
		return fmt.Errorf("sleep %q: %w", key, err)
	}
	now := time.Now()
	if until.Before(now) {
		until = now
	}
	note := record.Note{Kind: record.Sleep, Key: key, Fields: record.DueFields(until)}
	q, err := t.await(t.stepOf(ctx), note, func(earlier *question) bool { return earlier.Key == key })
	switch {
	case err != nil || q.expired:
		return err
	case q.DueBy(now):
		return t.settle(q, record.Note{Kind: record.Expiry}, nil)
	}
	return t.pause()
}

// waitingTask returns the task of ctx, if that can wait for a time or a signal.
func waitingTask(ctx context.Context) (*Task, error) {
	t := TaskFrom(ctx)
	if t == nil {
		return nil, errors.New("it needs a node's context")
	}
	return t, checkInbox(t.run.session.thread.Saver)
}
