package queue

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// linger is how long events wait for others to share their commit.
const linger = 15 * time.Millisecond

// recheck is how long to wait for storage that could not be read.
const recheck = time.Second

// follow runs the graph, records its events and passes on a cancellation. It
// returns the last event, and leaves those just before it in x.unsaved.
func (x *attempt) follow(ctx context.Context, cancel context.CancelCauseFunc, changed <-chan struct{}) (end graph.Event) {
	events := make(chan graph.Event)
	go x.events(ctx, events)
	var due <-chan time.Time
	for {
		save := false
		select {
		case e, ok := <-events:
			switch {
			case !ok:
				return end
			case e.Kind == graph.EventEnd:
				end = e
			default:
				x.unsaved = append(x.unsaved, storeEvent(&e, x.run.Attempt))
				save = len(x.unsaved) == maxBatch-1 // leaving room for the last
			}
		case <-changed:
		case <-due:
			save = true
		}
		if save {
			err := x.save(context.WithoutCancel(ctx))
			if x.unsaved, due = nil, nil; errors.Is(err, errUnchecked) {
				due = time.After(recheck)
			} else if err != nil {
				cancel(err)
			}
		} else if due == nil {
			due = time.After(linger)
		}
	}
}

// errUnchecked is no reason to stop the graph, since the storage may be back
// before that needs it. But the change may have been a cancellation.
var errUnchecked = errors.New("the run could not be read")

// save stores the unsaved events, and looks at what has become of the run. Any
// error but errUnchecked is a reason to stop the graph.
func (x *attempt) save(ctx context.Context) error {
	var latest *entry
	data, err := json.Marshal(x.unsaved)
	switch {
	case err != nil || x.broken.Load() != nil:
	case len(x.unsaved) == 0:
		latest, err = x.q.entry(ctx, x.thread, x.run.stored.ID)
		if errors.Is(err, checkpoint.ErrUnavailable) {
			return errUnchecked
		}
		if err == nil && latest.Attempt != x.run.Attempt {
			err = latest.wrap(checkpoint.ErrFenced)
		}
	default:
		err = x.amend(ctx, func(e *entry, _ checkpoint.Agenda, a *checkpoint.Amendment) error {
			latest = e
			e.record(data, len(x.unsaved), a)
			e.put(a)
			return nil
		})
	}
	if err != nil {
		x.broken.CompareAndSwap(nil, new(err))
	} else if latest != nil && latest.Cancel {
		return errCancelled
	}
	return err
}
