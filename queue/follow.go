package queue

import (
	"context"
	"errors"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// linger is how long events wait for others to share their commit.
const linger = 15 * time.Millisecond

// recheck is how long to wait before another look at something that gives no signal.
const recheck = time.Second

// follow runs the graph, records its events and passes on a cancellation. It
// returns the last event, and leaves those just before it in x.unsaved.
func (x *attempt) follow(ctx context.Context, cancel context.CancelCauseFunc, changed <-chan struct{}) graph.Event {
	events := make(chan graph.Event)
	go x.runGraph(ctx, events)

	ctx = context.WithoutCancel(ctx)
	isolationOver := x.pass.isolationOver()
	var end graph.Event
	var flushDue <-chan time.Time
	for {
		flush := false
		select {
		case e, more := <-events:
			if !more {
				return end
			}
			if e.Kind == graph.EventEnd {
				end = e
				continue
			}
			x.unsaved = append(x.unsaved, storeEvent(&e, x.run.Attempt))
			flush = len(x.unsaved) == maxBatch-1 // This leaves room for the last.
		case <-changed:
		case <-flushDue:
			flush = true
		case <-isolationOver:
			x.endIsolation(ctx)
		}
		if !flush {
			if flushDue == nil {
				flushDue = time.After(linger)
			}
			continue
		}

		flushDue = nil
		cancelled, err := x.flush(ctx)
		switch {
		case errors.Is(err, errUnchecked):
			flushDue = time.After(recheck)
		case err != nil:
			x.giveUp(err)
			cancel(err)
		case cancelled:
			cancel(errCancelled)
		}
	}
}

// errUnchecked is no reason to stop the graph, since the storage may be back
// before that needs it. But the change may have been a cancellation.
var errUnchecked = errors.New("the run could not be read")

// flush stores the unsaved events, and reports whether the run has been cancelled.
func (x *attempt) flush(ctx context.Context) (cancelled bool, err error) {
	unsaved := x.unsaved
	x.unsaved = nil
	if x.writeErr.Load() != nil {
		return false, nil // The graph is already stopping.
	}
	if len(unsaved) == 0 {
		return x.check(ctx)
	}
	batch, err := encodeEvents(unsaved)
	if err != nil {
		return false, err
	}
	err = x.persist(ctx, func() error {
		return x.amend(ctx, func(_ *line, e *entry) error {
			cancelled = e.Cancel
			if e.Events == x.events { // Otherwise an earlier try was applied.
				e.record(batch)
			}
			return nil
		})
	})
	if err == nil {
		x.events += batch.count
	}
	return cancelled, err
}

// check reports whether the run has been cancelled, and fails if another
// attempt has taken it over.
func (x *attempt) check(ctx context.Context) (cancelled bool, err error) {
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
