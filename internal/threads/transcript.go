package threads

import (
	"context"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// Transcript returns the conversation of the subagent that the calls lead to. If the
// thread has none, the error is [ErrInvalid].
func (s *Service) Transcript(ctx context.Context, id string, calls []string) (Conversation, error) {
	t, err := s.Get(ctx, id)
	if err != nil {
		return Conversation{}, err
	}
	children, err := t.Children(ctx)
	if err != nil {
		return Conversation{}, err
	}
	namespace := ""
	for _, call := range calls {
		namespace = nearestChild(children, namespace, call)
		if namespace == "" {
			return Conversation{}, invalid("thread %q has no subagent run for call %q; it may have been pruned", id, call)
		}
	}
	root, err := t.State(ctx, "")
	if err != nil {
		return Conversation{}, err
	}
	snap, err := t.State(ctx, namespace)
	if err != nil || snap == nil {
		return Conversation{}, err
	}
	decisions, err := t.decisionsWithQueued(ctx, root)
	if err != nil {
		return Conversation{}, err
	}
	messages := state.Messages.Get(snap)
	if snap.Err() != nil {
		return Conversation{}, snap.Err()
	}
	return t.conversation(ctx, snap, messages, decisions)
}

// nearestChild returns the namespace of the newest of the least deep runs with a key
// below a namespace, or "".
func nearestChild(children []graph.Child, namespace, key string) string {
	found := ""
	for _, c := range slices.Backward(children) {
		below := c.Namespace != namespace && strings.HasPrefix(c.Namespace, namespace)
		nearer := found == "" || strings.Count(c.Namespace, "|") < strings.Count(found, "|")
		if c.Key == key && below && nearer {
			found = c.Namespace
		}
	}
	return found
}

func (t *Thread) decisionsWithQueued(ctx context.Context, root *graph.Snapshot) ([]Decision, error) {
	decisions, err := t.Decisions(ctx, root)
	if err != nil {
		return nil, err
	}
	err = t.AddQueued(ctx, root, decisions)
	return decisions, err
}
