package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// Ask returns the input that adds a user message to the conversation.
func Ask(text string) graph.Input { return graph.With(state.Messages.Of(model.User(text))) }

// Answer returns the text of the reply that ends the conversation, or "" if
// the agent has not finished.
func Answer(r state.Reader) string {
	messages := state.Messages.Get(r)
	if len(messages) == 0 {
		return ""
	}
	last := messages[len(messages)-1]
	if last.Role != model.RoleAssistant || len(last.Calls()) > 0 {
		return ""
	}
	return last.Text()
}

// Transcript returns the conversation of the subagent that a call delegated
// to, finished or not. It needs no graph.
//
// Call ids are unique within one agent's conversation. Where a nested call has
// the same id as another, give the ids of the calls above it first. Of a call
// that was replayed, the newest run is returned.
func Transcript(ctx context.Context, saver checkpoint.Saver, thread string, callIDs ...string) ([]model.Message, error) {
	archive := graph.Archive{Saver: saver}
	children, err := archive.Children(ctx, thread)
	if err != nil {
		return nil, err
	}
	var namespace string
	for _, id := range callIDs {
		found := ""
		for _, c := range slices.Backward(children) {
			below := c.Namespace != namespace && strings.HasPrefix(c.Namespace, namespace)
			if c.Key == id && below && (found == "" || strings.Count(c.Namespace, "|") < strings.Count(found, "|")) {
				found = c.Namespace
			}
		}
		if found == "" {
			return nil, fmt.Errorf("thread %q has no subagent run for call %q: %w", thread, id, checkpoint.ErrNotFound)
		}
		namespace = found
	}
	snap, err := archive.State(ctx, graph.Options{Thread: thread, Namespace: namespace})
	if err != nil {
		return nil, err
	}
	messages := state.Messages.Get(snap)
	return messages, snap.Err()
}
