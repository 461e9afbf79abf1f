package page

import (
	"context"
	"errors"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/model"
)

// A reading is a thread as one request finds it, with what the request has read of it.
type reading struct {
	*threads.Thread
	states map[string]*graph.Snapshot // The keys are namespaces.
}

func (s *server) read(ctx context.Context, id string) (*reading, error) {
	t, err := s.threads.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return &reading{Thread: t, states: map[string]*graph.Snapshot{}}, nil
}

// state returns the newest state of a namespace, which is empty if it has none.
func (t *reading) state(ctx context.Context, namespace string) (*graph.Snapshot, error) {
	if snap, ok := t.states[namespace]; ok {
		return snap, nil
	}
	snap, err := t.State(ctx, namespace)
	if err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
		return nil, err
	}
	if snap == nil {
		snap = new(graph.Snapshot)
	}
	t.states[namespace] = snap
	return snap, nil
}

// messages returns the conversation of a namespace. A workflow may have none.
func (t *reading) messages(ctx context.Context, namespace string) ([]model.Message, error) {
	snap, err := t.state(ctx, namespace)
	if err != nil || snap.Checkpoint == 0 {
		return nil, err
	}
	return threads.Messages(snap), nil
}

// decisions returns the thread's latest maxDecisions decisions and all that wait, and older
// ones until enough is true of one. The oldest comes first.
func (t *reading) decisions(ctx context.Context, enough func(*threads.Decision) bool) ([]threads.Decision, error) {
	root, err := t.state(ctx, "")
	if err != nil {
		return nil, err
	}
	var latest []threads.Decision
	missing := map[string]bool{}
	for _, id := range threads.IDs(root) {
		missing[id] = true
	}
	for d, err := range t.RecentDecisions(ctx, root) {
		if err != nil {
			return nil, err
		}
		if len(latest) >= maxDecisions && len(missing) == 0 && enough(&d) {
			break
		}
		delete(missing, d.ID)
		latest = append(latest, d)
	}
	slices.Reverse(latest)
	err = t.AddQueued(ctx, root, latest)
	return latest, err
}

// decision returns the latest decision about an interrupt. After a rollback there is
// one for each time that it was answered.
func (t *reading) decision(ctx context.Context, interrupt string) (threads.Decision, error) {
	root, err := t.state(ctx, "")
	if err != nil {
		return threads.Decision{}, err
	}
	for d, err := range t.RecentDecisions(ctx, root) {
		if err != nil || d.ID == interrupt {
			return d, err
		}
	}
	return threads.Decision{Stage: threads.StageDropped}, nil
}
