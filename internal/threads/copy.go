package threads

import (
	"context"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/queue"
)

// Copy makes a thread with the given id and metadata from this one; see [graph.Graph.Copy].
// The copy has the same owner, whoever makes it. It fails with [queue.ErrBusy] while the
// thread is running.
func (t *Thread) Copy(ctx context.Context, id string, metadata map[string]string) error {
	if !PrincipalOf(ctx).controls(t.Head.Metadata) {
		return errNotOwner(t.Head.ID)
	}
	if err := t.checkIdle(); err != nil {
		return err
	}
	name, err := t.GraphName(ctx)
	if err != nil {
		return err
	}
	s := t.service
	metadata = withOwner(metadata, t.Head.Metadata[checkpoint.OwnerKey])
	switch {
	case t.Head.Seq == 0:
		return s.Create(WithPrincipal(ctx, Principal{Name: metadata[checkpoint.OwnerKey], Role: PrincipalOf(ctx).Role}), id, metadata)
	case s.graphs[name] == nil:
		return invalid("thread %q has no graph here: set %s in its metadata to one of %q", t.Head.ID, GraphKey, s.GraphNames())
	case !slices.Contains(s.names, name):
		return invalid("thread %q is a background task, which cannot be without its parent: copy that instead", t.Head.ID)
	}
	metadata[GraphKey] = name // The copy has no runs to tell its graph by.
	return s.graphs[name].Copy(ctx, t.Head.ID, id, metadata)
}

// checkIdle fails with [queue.ErrBusy] if the thread is running.
func (t *Thread) checkIdle() error {
	if t.Status == checkpoint.Running {
		return fmt.Errorf("thread %q: %w: wait for its runs, or cancel them", t.Head.ID, queue.ErrBusy)
	}
	return nil
}
