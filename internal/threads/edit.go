package threads

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/backoff"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

// maxMetadata keeps a thread's head small, since each of its writes rewrites that.
const maxMetadata = 64 << 10

// Create makes an empty thread that the principal owns, or fails with [checkpoint.ErrExists].
// If another's thread has the id, it fails with [checkpoint.ErrNotFound].
func (s *Service) Create(ctx context.Context, id string, metadata map[string]string) error {
	if err := CheckID("thread", id); err != nil {
		return err
	}
	p := PrincipalOf(ctx)
	if err := cmp.Or(checkMetadata(nil, metadata), checkOwnerKept(metadata, p.Name)); err != nil {
		return err
	}
	return s.amend(ctx, id, func(agenda checkpoint.Agenda) (checkpoint.Batch, error) {
		if agenda.Exists() && !p.controls(agenda.Head.Metadata) {
			return checkpoint.Batch{}, notFound(id)
		}
		if agenda.Exists() {
			return checkpoint.Batch{}, fmt.Errorf("thread %q %w", id, checkpoint.ErrExists)
		}
		return checkpoint.Batch{Metadata: withOwner(metadata, p.Name), Time: time.Now()}, nil
	})
}

// MergeMetadata changes a thread's metadata. An empty value removes its key. An admin may
// give an owner to a thread that has none, and so to its background tasks.
func (s *Service) MergeMetadata(ctx context.Context, id string, change map[string]string) error {
	if err := CheckID("thread", id); err != nil {
		return err
	}
	if err := s.checkControls(ctx, id); err != nil {
		return err
	}
	given := change[checkpoint.OwnerKey]
	gives := given != "" && PrincipalOf(ctx).isAdmin()
	if gives {
		if err := s.checkGift(ctx, id, given); err != nil {
			return err
		}
		if err := s.giveTasks(ctx, id, change); err != nil {
			return err
		}
	}
	return s.amend(ctx, id, func(agenda checkpoint.Agenda) (checkpoint.Batch, error) {
		have := agenda.Head.Metadata
		if !agenda.Exists() || !PrincipalOf(ctx).controls(have) {
			return checkpoint.Batch{}, notFound(id)
		}
		owner := have[checkpoint.OwnerKey]
		if gives {
			owner = cmp.Or(owner, given)
		}
		return checkpoint.Batch{Metadata: change}, cmp.Or(checkMetadata(have, change), checkOwnerKept(change, owner))
	})
}

// amend writes a thread's head without its claim, so a run may be under way.
func (s *Service) amend(ctx context.Context, id string, plan func(checkpoint.Agenda) (checkpoint.Batch, error)) error {
	return s.queue.Checkpointer().Amend(ctx, id, nil, func(agenda checkpoint.Agenda) (checkpoint.Amendment, error) {
		batch, err := plan(agenda)
		return checkpoint.Amendment{Batch: batch}, err
	})
}

// checkMetadata refuses a change that would leave a thread with too much.
func checkMetadata(have, change map[string]string) error {
	all := map[string]string{}
	maps.Copy(all, have)
	maps.Copy(all, change)
	size := 0
	for key, text := range all {
		if text != "" {
			size += len(key) + len(text)
		}
	}
	if size > maxMetadata {
		return invalid("a thread's metadata may be 64 KiB, and this would be %d bytes", size)
	}
	return nil
}

// An Edit is a change to a thread's state.
type Edit struct {
	// Namespace and Checkpoint say which state is changed, as in [graph.Options].
	Namespace  string
	Checkpoint uint64

	// AsNode, if set, is the node that the updates are taken to come from.
	AsNode  string
	Updates []state.Update
}

// Update applies an edit with the thread's graph, and returns the new state. It
// fails with [queue.ErrBusy] while the thread is running.
func (t *Thread) Update(ctx context.Context, g *graph.Graph, edit Edit) (*graph.Snapshot, error) {
	if err := t.permitUpdate(ctx, &edit); err != nil {
		return nil, err
	}
	if err := t.checkIdle(); err != nil {
		return nil, err
	}
	defer t.service.nudge()
	at := graph.Options{Thread: t.Head.ID, Namespace: edit.Namespace, Checkpoint: edit.Checkpoint}
	if edit.AsNode == "" {
		return g.Update(ctx, at, edit.Updates...)
	}
	return g.UpdateAs(ctx, at, edit.AsNode, edit.Updates...)
}

// nudge tells the queue, if there is one, of a change that was made without it.
func (s *Service) nudge() {
	if s.queue != nil {
		s.queue.Nudge()
	}
}

// A thread may be claimed for a run that has just ended, or that a report or a timer has just
// started. Delete tries so many times more, at this interval.
const (
	maxDeleteRetries = 40
	deleteInterval   = 50 * time.Millisecond
)

// Delete cancels a thread's runs, waits for them, and removes the thread. It then does
// the same to its background tasks, which could wake the thread if they went first.
func (t *Thread) Delete(ctx context.Context) error {
	if err := t.service.checkControls(ctx, t.Head.ID); err != nil {
		return err
	}
	defer t.service.nudge()
	for retries := 0; ; retries++ {
		tasks, err := t.tryDelete(ctx)
		if err == nil {
			return t.service.deleteOrphans(ctx, tasks)
		}
		if !errors.Is(err, checkpoint.ErrClaimed) || retries == maxDeleteRetries {
			return err
		}
		if err := backoff.Sleep(ctx, deleteInterval); err != nil {
			return err
		}
	}
}

// tryDelete ends the runs that the thread has now and removes it. It returns the ids of its tasks.
func (t *Thread) tryDelete(ctx context.Context) ([]string, error) {
	open, err := t.service.collect(ctx, queue.Query{Thread: t.Head.ID, Open: true})
	if err != nil {
		return nil, err
	}
	if err := t.endRuns(ctx, open); err != nil {
		return nil, err
	}
	tasks, err := inbox.Tasks(ctx, t.service.archive.Saver, t.Head.ID)
	if err != nil {
		return nil, err
	}
	return tasks, t.service.archive.Delete(ctx, t.Head.ID)
}

// endRuns cancels the thread's open runs and waits for them. A queue that is shutting
// down may never end them, so it then fails with [ErrShutdown].
func (t *Thread) endRuns(ctx context.Context, open []queue.Run) error {
	if len(open) == 0 {
		return nil
	}
	refused := fmt.Errorf("thread %q has unfinished runs, and %w: delete it through a server whose queue is running", t.Head.ID, ErrShutdown)
	draining := t.service.queue.Draining()
	select {
	case <-draining:
		return refused
	default:
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-draining:
			cancel(refused)
		case <-ctx.Done():
		}
	}()
	err := t.service.Stop(ctx, open, StopOptions{Wait: true})
	if err != nil && errors.Is(context.Cause(ctx), ErrShutdown) {
		return refused
	}
	return err
}
