package graph

import (
	"context"
	"fmt"
)

// Invoke runs the graph until it finishes, pauses or fails, and returns the
// state that it reached. A pause is not an error: the snapshot's Status is
// [checkpoint.Paused]. Once the run has begun, the snapshot comes with any
// error. Cancelling ctx cancels every task and waits for them.
//
// Called with a node's context, it runs the graph as that task's child, and a
// pause is [ErrPaused].
func (g *Graph) Invoke(ctx context.Context, in Input, opts Options) (*Snapshot, error) {
	return g.invoke(ctx, &in, &opts, nil)
}

// invoke is Invoke and Stream. Events is nil for the first.
func (g *Graph) invoke(ctx context.Context, in *Input, opts *Options, events *stream) (*Snapshot, error) {
	if err := g.checkLimits(opts); err != nil {
		return nil, err
	}
	caller := TaskFrom(ctx)
	if caller != nil && opts.Thread == "" {
		return caller.runChild(ctx, &childCall{graph: g, in: in, opts: opts, events: events})
	}

	s, err := openSession(ctx, g, opts)
	if err != nil {
		if caller != nil && caller.Thread() == opts.Thread {
			err = fmt.Errorf("to run graph %q as a child, leave Options.Thread empty: %w", g.Name(), err)
		}
		return nil, err
	}
	defer s.thread.Release(ctx)

	r, err := s.begin(ctx, in, opts, events)
	if err != nil {
		return nil, inThread(opts.Thread, err)
	}
	err = r.loop(ctx)
	return s.end(ctx, r, err)
}
