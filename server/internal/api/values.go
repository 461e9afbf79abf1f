package api

import (
	"encoding/json"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

var messagesKey = state.Messages.Name()

// conversation reports false if the values have no messages, or some other
// kind of channel by that name.
func conversation(v *graph.Values) ([]model.Message, bool) {
	if !slices.Contains(v.Channels(), messagesKey) {
		return nil, false
	}
	messages := state.Messages.Get(v)
	return messages, v.Err() == nil
}

// showValues returns each channel that is for clients, with messages as they know them.
func showValues(v *graph.Values) (wire.Object, error) {
	values, err := v.JSON()
	if err != nil {
		return nil, err
	}
	messages, ok := conversation(v)
	if ok {
		values[messagesKey], err = json.Marshal(wire.FromMessages(messages))
	}
	return values, err
}

func removalOf(id string) wire.Message {
	return wire.Message{Type: wire.TypeRemove, ID: id, Content: wire.Quote("")}
}

// showChanges returns what a task wrote, with removals as a [decoder] reads them.
func showChanges(c *graph.Changes) (wire.Object, error) {
	values, err := c.JSON()
	if err != nil {
		return nil, err
	}
	messages, isConversation := conversation(&c.Values)
	if isConversation {
		removed := c.Removed[messagesKey]
		if slices.Contains(c.Overwritten, messagesKey) {
			removed = []string{wire.RemoveAll}
		}
		shown := []wire.Message{}
		for _, id := range removed {
			shown = append(shown, removalOf(id))
		}
		values[messagesKey], err = json.Marshal(append(shown, wire.FromMessages(messages)...))
		if err != nil {
			return nil, err
		}
	}
	for name, keys := range c.Removed {
		if name == messagesKey && isConversation {
			continue
		}
		entries := wire.Object{}
		for _, key := range keys {
			entries[key] = nil
		}
		_ = json.Unmarshal(values[name], &entries) // This adds the entries that the task put, if any.
		values[name], err = json.Marshal(entries)
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}
