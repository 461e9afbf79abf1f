package api

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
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

func hideBookkeeping(values wire.Object) {
	maps.DeleteFunc(values, func(name string, _ json.RawMessage) bool { return agent.IsBookkeeping(name) })
}

// showValues returns each channel that is for clients, with messages as they know them.
func showValues(v *graph.Values) (wire.Object, error) {
	values, err := v.JSON()
	hideBookkeeping(values)
	if messages, ok := conversation(v); ok && err == nil {
		values[messagesKey], err = json.Marshal(wire.FromMessages(messages))
	}
	return values, err
}

// showChanges returns what a task wrote, with removals as updatesOf reads them.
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
			shown = append(shown, wire.Message{Type: wire.TypeRemove, ID: id, Content: wire.Quote("")})
		}
		if values[messagesKey], err = json.Marshal(append(shown, wire.FromMessages(messages)...)); err != nil {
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
		_ = json.Unmarshal(values[name], &entries) // if the task also put some
		if values[name], err = json.Marshal(entries); err != nil {
			return nil, err
		}
	}
	hideBookkeeping(values)
	return values, nil
}

// contextChannel is where a graph that declares it finds what clients send as a
// run's context and configurable. Unlike labels, a channel is typed, and is still
// there when someone else resumes the run.
const contextChannel = "run_context"

// contextOf returns the write to contextChannel, if the graph and the request have one.
func contextOf(g *graph.Graph, req *wire.RunRequest) ([]state.Update, error) {
	fields := wire.Object{}
	maps.Copy(fields, req.Config.Configurable)
	for _, address := range []string{"thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map"} {
		delete(fields, address)
	}
	maps.Copy(fields, req.Context)
	// A channel of any type takes null.
	_, undeclared := g.DecodeUpdate(contextChannel, json.RawMessage("null"))
	if given := len(fields) > 0 || req.Context != nil; !given || undeclared != nil {
		return nil, nil //nolint:nilerr // front ends send these to any graph
	}
	value, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	return updatesOf(g, wire.Object{contextChannel: value})
}

// updatesOf returns the writes of values that a client has sent.
func updatesOf(g *graph.Graph, values wire.Object) (updates []state.Update, err error) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		var update state.Update
		switch value := values[name]; {
		case name == wire.InterruptKey:
			continue // a client is sending back what it was given
		case agent.IsBookkeeping(name):
			return nil, web.Invalid("channel %q is the agent's own, and clients cannot write it", name)
		case name == messagesKey && g.Declares(state.Messages):
			update, err = messageUpdate(value)
		default:
			update, err = g.DecodeUpdate(name, value)
		}
		if err == nil {
			updates = append(updates, update)
		} else if !wire.Absent(values[name]) {
			return nil, web.Invalid("%w", err)
		}
	}
	return updates, nil
}

func messageUpdate(value json.RawMessage) (state.Update, error) {
	var messages []wire.Message
	if err := web.Decode("messages", wire.List(value), &messages); err != nil {
		return nil, err
	}
	writes := []state.Update{state.Messages.Of()}
	for i, m := range messages {
		switch message, err := m.Model(); {
		case m.Type == wire.TypeRemove && m.ID == wire.RemoveAll:
			writes = append(writes, func(w state.Writer) { state.Messages.Overwrite(w) })
		case m.Type == wire.TypeRemove && m.ID != "":
			writes = append(writes, func(w state.Writer) { state.Messages.Remove(w, m.ID) })
		case err != nil:
			return nil, web.Invalid("message %d: %w", i+1, err)
		default:
			writes = append(writes, state.Messages.Of(message))
		}
	}
	return func(w state.Writer) {
		for _, write := range writes {
			write(w)
		}
	}, nil
}

// decodeUpdates is updatesOf for an object, or a list of [channel, value] pairs.
func decodeUpdates(g *graph.Graph, what string, raw json.RawMessage) (updates []state.Update, err error) {
	if wire.Absent(raw) {
		return nil, nil
	}
	var pairs [][]json.RawMessage
	if json.Unmarshal(raw, &pairs) != nil {
		var values wire.Object
		if err := web.Decode(what, raw, &values); err != nil {
			return nil, err
		}
		return updatesOf(g, values)
	}
	for _, pair := range pairs {
		var name string
		if len(pair) != 2 || json.Unmarshal(pair[0], &name) != nil {
			return nil, web.Invalid("%s must be an object, or a list of [channel, value] pairs", what)
		}
		more, err := updatesOf(g, wire.Object{name: pair[1]})
		if err != nil {
			return nil, err
		}
		updates = append(updates, more...)
	}
	return updates, nil
}
