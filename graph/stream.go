package graph

import (
	"cmp"
	"context"
	"iter"
)

// Stream runs the graph as [Graph.Invoke] does, and yields its events. The
// last is an [EventEnd], which comes with the run's error if there is one.
//
// With [Sync] durability, results, states and interrupts are saved before they
// are yielded. A slow reader slows the run down instead of filling memory.
// Leaving the loop early cancels the run and waits for it to stop.
func (g *Graph) Stream(ctx context.Context, in Input, opts Options) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		s := &stream{kinds: cmp.Or(opts.Events, ^EventKind(0)), events: make(chan Event, 32), ended: make(chan struct{})}
		end := Event{Kind: EventEnd, Err: errGoexit}
		go func() {
			defer close(s.ended)
			defer catch(&end.Err)
			end.State, end.Err = g.invoke(ctx, &in, &opts, s)
		}()
		defer s.discard()
		defer cancel()

		seq := 1
		for e, more := s.next(); more; e, more = s.next() {
			e.Seq = seq
			seq++
			if !yield(e, nil) {
				return
			}
		}
		end.Seq = seq
		end.Labels = s.labels
		if end.State != nil {
			end.Namespace = end.State.Namespace
			end.Step = end.State.Step
		}
		yield(end, end.Err)
	}
}

// A stream carries events to one reader. Its channel is never closed, since a
// goroutine that a node left behind may still report progress.
type stream struct {
	kinds  EventKind
	labels map[string]string // labels are those of the run that was streamed.
	events chan Event
	ended  chan struct{}
}

// next returns the next event, or false once the run has ended and none is left.
func (s *stream) next() (Event, bool) {
	select {
	case e := <-s.events:
		return e, true
	case <-s.ended:
	}
	select {
	case e := <-s.events:
		return e, true
	default:
		return Event{}, false
	}
}

// discard drops events until the run has ended.
func (s *stream) discard() {
	for more := true; more; {
		_, more = s.next()
	}
}
