package queue

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// These say how long events wait for others to share their commit. The readers of
// a live attempt do not wait for that.
const (
	linger     = 15 * time.Millisecond
	liveLinger = 450 * time.Millisecond
)

// checkDelay is how long a change to the thread waits for others to share the look
// at whether the run has been cancelled.
const checkDelay = 15 * time.Millisecond

// recheck is how long to wait before another look at something that gives no signal.
const recheck = time.Second

// follow runs the graph, stores its events behind it, and passes on a cancellation.
// It returns the last event, and leaves those just before it in the feed.
func (x *attempt) follow(ctx context.Context, cancel context.CancelCauseFunc, changed <-chan struct{}) graph.Event {
	ended := make(chan graph.Event, 1)
	go func(ctx context.Context) {
		end := graph.Event{Err: errGoexit}
		defer func() { ended <- end }()
		end = x.runGraph(ctx)
	}(ctx)

	ctx = context.WithoutCancel(ctx)
	isolationOver := x.pass.isolationOver()
	var flushDue, checkDue <-chan time.Time
	for {
		var cancelled bool
		var err error
		select {
		case end := <-ended:
			return end
		case <-x.feed.grew:
			events, _ := x.feed.toFlush()
			if len(events) >= maxBatch {
				flushDue = nil
				cancelled, err = x.flush(ctx)
			} else if flushDue == nil {
				flushDue = time.After(x.linger())
			}
		case <-flushDue:
			flushDue = nil
			cancelled, err = x.flush(ctx)
		case <-changed:
			if checkDue == nil {
				checkDue = time.After(checkDelay)
			}
		case <-checkDue:
			checkDue = nil
			cancelled, err = x.check(ctx)
		case <-isolationOver:
			x.endIsolation(ctx)
		}

		switch {
		case errors.Is(err, errNotStored):
			checkDue = time.After(checkDelay)
		case errors.Is(err, errUnchecked):
			checkDue = time.After(recheck)
		case err != nil:
			x.giveUp(err)
			cancel(err)
		case cancelled:
			cancel(errCancelled)
		}
	}
}

var errGoexit = errors.New("runtime.Goexit was called outside any node")

func (x *attempt) linger() time.Duration {
	if x.run.Live {
		return liveLinger + rand.N(liveLinger) // Runs that start together then do not flush together.
	}
	return linger
}

// errUnchecked is no reason to stop the graph, since the storage may be back
// before that needs it. But the change may have been a cancellation.
var errUnchecked = errors.New("the run could not be read")

// errNotStored means that it is too soon to look at a run with a head start.
var errNotStored = errors.New("the run has yet to be stored")

// flush stores the feed's events, and reports whether the run has been cancelled.
func (x *attempt) flush(ctx context.Context) (cancelled bool, err error) {
	events, saved := x.feed.toFlush()
	if len(events) == 0 {
		return false, nil
	}
	defer func() {
		if err != nil && permanent(err) {
			x.feed.blank()
		}
	}()
	batches, err := encodeEvents(events)
	if err != nil {
		return false, err
	}
	err = x.persist(ctx, func() error {
		return x.amend(ctx, func(_ *line, e *entry) error {
			cancelled = e.Cancel
			if e.Events == saved { // Otherwise an earlier try was applied.
				e.record(batches...)
			}
			return nil
		})
	})
	if err == nil {
		x.feed.flushed(len(events))
	}
	return cancelled, err
}

// check reports whether the run has been cancelled, and fails if another
// attempt has taken it over.
func (x *attempt) check(ctx context.Context) (cancelled bool, err error) {
	if x.writeErr.Load() != nil {
		return false, nil // The graph is already stopping.
	}
	if x.headStart != nil && !x.headStart.stored() {
		return false, errNotStored
	}
	var latest *entry
	err = guard(func() (err error) {
		latest, err = x.q.entry(ctx, x.thread, x.run.stored.ID)
		return err
	})
	switch {
	case errors.Is(err, checkpoint.ErrNotFound) || damaged(err):
		return false, err
	case err != nil:
		return false, errUnchecked
	case latest.Attempt != x.run.Attempt || !latest.Executing:
		return false, latest.wrap(checkpoint.ErrFenced)
	}
	return latest.Cancel, nil
}

// endIsolation lets other runs back into the process, while a suspect that has
// had it alone is still working. A crash from then on proves nothing about it.
func (x *attempt) endIsolation(ctx context.Context) {
	// If this fails, so do the attempt's other writes, and those end it.
	_ = x.persist(ctx, func() error {
		return x.amend(ctx, func(_ *line, e *entry) error {
			e.endIsolation()
			return nil
		})
	})
	x.pass.clear()
}
