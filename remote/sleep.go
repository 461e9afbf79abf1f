package remote

import (
	"context"
	"errors"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// This file lets the caller sleep while the remote thread waits long for a time or a
// signal, so that neither holds anything meanwhile.

// sleepless is set once the caller has turned out to have no inbox. Its name is stored.
var sleepless = state.Value[bool]("remote_sleepless").Private().Internal()

const sleepNode = "sleep"

// A server cannot tell the caller of a signal. The caller looks again after a share
// of the time that the thread has waited so far, but at least every maxSignalPoll.
const (
	signalPollShare = 10
	maxSignalPoll   = 15 * time.Minute
)

// nextLook returns when to look again at a thread that is in a long wait for a time
// or a signal. Otherwise it returns the zero time.
func (c *client) nextLook(s standing) time.Time {
	var due time.Time
	forSignal := false
	for _, w := range s.waits {
		forSignal = forSignal || w.Kind == string(graph.WaitSignal)
		if due.IsZero() || !w.Until.IsZero() && w.Until.Before(due) {
			due = w.Until
		}
	}
	waited := time.Since(s.updated)
	switch {
	case s.status != running, !due.IsZero() && time.Until(due) <= c.Patience:
		return time.Time{}
	case !forSignal:
		return due
	case waited < c.Patience:
		return time.Time{}
	}
	next := time.Now().Add(max(c.Patience, min(waited/signalPollShare, maxSignalPoll)))
	if !due.IsZero() && due.Before(next) {
		return due
	}
	return next
}

// sleep lasts until the remote thread has left its long wait. It is a node of its own,
// because the others take a thread that they find stopped for one that they stopped.
func (c *client) sleep(ctx context.Context, t *graph.Task) error {
	there := thread{c, threadID.Get(t)}
	s, err := there.look(ctx)
	if err != nil {
		return there.explain(err)
	}
	// The task's earlier sleeps return at once.
	for next := c.nextLook(s); err == nil && time.Now().Before(next); {
		err = graph.SleepUntil(ctx, "remote thread "+there.id, next)
	}
	if errors.Is(err, graph.ErrNoInbox) || errors.Is(err, graph.ErrNoCheckpointer) {
		sleepless.Set(t, true)
		return nil
	}
	return err
}
