package page

import (
	"context"
	"errors"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// A reading is a thread as one request finds it, with what the request has read of it.
type reading struct {
	*threads.Thread
	states  map[string]*graph.Snapshot // The keys are namespaces.
	decided []threads.Decision         // This is nil until it has been read.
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
	return state.Messages.Get(snap), nil
}

// decisions returns every question that the thread has asked, oldest first.
func (t *reading) decisions(ctx context.Context) ([]threads.Decision, error) {
	if t.decided != nil {
		return t.decided, nil
	}
	root, err := t.state(ctx, "")
	if err != nil {
		return nil, err
	}
	t.decided, err = t.Decisions(ctx, root)
	return t.decided, err
}
