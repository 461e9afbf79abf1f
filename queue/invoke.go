package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// This file makes an attempt's call of its graph.

// runGraph runs the graph, or what is left of it. It adds the events to the feed,
// except for the last, which it returns.
func (x *attempt) runGraph(ctx context.Context) (end graph.Event) {
	err := guard(func() error {
		g, err := x.q.graph(x.run.Graph)
		if err != nil {
			return err
		}
		end.State, end.Err = x.knownOutcome(ctx, g)
		if end.State != nil || end.Err != nil {
			return nil
		}
		in, opts, err := x.load(ctx, g)
		if err != nil {
			return err
		}
		for e, err := range g.Stream(x.withHost(ctx), in, opts) {
			if e.Kind != graph.EventEnd {
				x.feed.add(storeEvent(&e, x.run.Attempt))
				continue
			}
			end = e
			end.Err = cmp.Or(err, e.Err)
		}
		return nil
	})
	if err != nil {
		return graph.Event{Err: err}
	}
	return end
}

// atRest reports whether the run's work had come to a pause or its end when the
// attempt began. A resume would then pass a breakpoint.
func (x *attempt) atRest() bool {
	return x.run.Applied && (x.status == checkpoint.Paused || x.status == checkpoint.Done)
}

// knownOutcome returns how the run has ended, if that needs no call of the graph.
func (x *attempt) knownOutcome(ctx context.Context, g *graph.Graph) (*graph.Snapshot, error) {
	applied, err := x.steeredElsewhere(ctx)
	switch {
	case err != nil:
		return nil, err
	case applied:
		return g.State(ctx, graph.Options{Thread: x.thread})
	case !x.atRest() || x.run.Slept:
		return nil, nil
	}
	snap, err := x.lostOutcome(ctx, g)
	if err == nil && len(snap.Waits) > 0 {
		return nil, nil // The graph may not have got to look for signals that came as it paused.
	}
	return snap, err
}

// lostOutcome returns what the graph returned to an attempt that could not
// store it, and that left the thread paused or done.
func (x *attempt) lostOutcome(ctx context.Context, g *graph.Graph) (*graph.Snapshot, error) {
	snap, err := g.State(ctx, graph.Options{Thread: x.thread})
	if err != nil || x.run.Role != roleResume || len(snap.Interrupts) == 0 {
		return snap, err
	}
	c, err := x.q.readCall(ctx, x.run)
	if err != nil {
		return nil, err
	}
	in, err := g.DecodeInput(c.Input)
	if err != nil {
		return nil, err
	}
	// The answers were stored, so one that waits again has been withdrawn.
	for _, a := range in.Answers() {
		if slices.ContainsFunc(snap.Interrupts, func(waiting graph.Interrupt) bool { return waiting.ID == a.ID }) {
			return snap, fmt.Errorf("%w: the answer to interrupt %s was not used, and it still waits: answer it again to see why", graph.ErrChanged, a.ID)
		}
	}
	return snap, nil
}

// load returns the input and options of the call that this attempt makes.
func (x *attempt) load(ctx context.Context, g *graph.Graph) (graph.Input, graph.Options, error) {
	c, err := x.call(ctx)
	if err == nil && x.run.Version == 1 && !x.run.Applied {
		err = x.adoptContext(ctx, g, c)
	}
	if err != nil {
		return graph.Input{}, graph.Options{}, err
	}

	in := graph.Resume()
	if x.atRest() {
		in = graph.Wake()
	}
	opts := c.options()
	switch {
	case !x.run.Applied:
		opts.Abandon = opts.Abandon || x.run.Role == roleAbandon
		in, err = g.DecodeInput(c.Input)
	case x.run.Version == 1: // That format kept a run's limits only in its request.
		opts.Namespace = ""
		opts.Checkpoint = 0
	default: // The thread has the run's settings, and someone may have changed them since.
		opts = graph.Options{Events: c.Events}
	}
	opts.Thread = x.thread
	opts.Claim = lentClaim{x}
	opts.Drain = x.pass.drain.Done()
	opts.Tracer = x.q.config.Tracer
	return in.At(x.decisionTime), opts, err
}

// call returns the call that the run was submitted with.
func (x *attempt) call(ctx context.Context) (*call, error) {
	if x.headStart != nil {
		return x.headStart.call, nil
	}
	return x.q.readCall(ctx, x.run)
}
