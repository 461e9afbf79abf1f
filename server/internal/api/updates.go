package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
	"github.com/deepgraph-go/deepgraph/state"
)

// echoDepth is how many checkpoints are searched for a value that a client sends back.
const echoDepth = 100

// A decoder turns the values in one request into writes. Every route that writes
// state goes through one, so none can write a channel that is closed to clients.
//
// Clients often send back all the values that they were given. A closed channel's
// value is therefore passed over if the thread has had it, and refused if not.
type decoder struct {
	graph   *graph.Graph
	threads *threads.Service
	at      graph.Options // This is the thread, and the point in it that is written.

	// These are read only if a value needs them; see load.
	loaded bool
	thread *threads.Thread
	base   *graph.Snapshot          // base is the state that is written, or nil if there is none.
	stored map[string]model.Message // stored is the conversation of base, by id.
}

func (s *server) newDecoder(g *graph.Graph, at graph.Options) *decoder {
	return &decoder{graph: g, threads: s.threads, at: at}
}

// decode is like object, and also takes a list of [channel, value] pairs.
func (d *decoder) decode(ctx context.Context, what string, raw json.RawMessage) ([]state.Update, error) {
	if wire.Absent(raw) {
		return nil, nil
	}
	var pairs [][]json.RawMessage
	if err := json.Unmarshal(raw, &pairs); err != nil {
		var values wire.Object
		if err := web.Decode(what, raw, &values); err != nil {
			return nil, err
		}
		return d.object(ctx, values)
	}
	var updates []state.Update
	for _, pair := range pairs {
		if len(pair) != 2 {
			return nil, web.Invalid("%s must be an object, or a list of [channel, value] pairs", what)
		}
		var name string
		if err := web.Decode("the channel of a pair in "+what, pair[0], &name); err != nil {
			return nil, err
		}
		more, err := d.object(ctx, wire.Object{name: pair[1]})
		if err != nil {
			return nil, err
		}
		updates = append(updates, more...)
	}
	return updates, nil
}

// object returns the writes of values by channel.
func (d *decoder) object(ctx context.Context, values wire.Object) ([]state.Update, error) {
	var updates []state.Update
	for _, name := range slices.Sorted(maps.Keys(values)) {
		update, err := d.channel(ctx, name, values[name])
		if err != nil {
			return nil, err
		}
		if update != nil {
			updates = append(updates, update)
		}
	}
	return updates, nil
}

// input is object for a run's input. Front ends add keys of their own, so it returns the names
// that the graph lacks, and passes over them. If it has no other write, they are a mistake.
func (d *decoder) input(ctx context.Context, values wire.Object) (updates []state.Update, ignored []string, err error) {
	var refusal error
	for _, name := range slices.Sorted(maps.Keys(values)) {
		update, err := d.channel(ctx, name, values[name])
		switch {
		case errors.Is(err, channel.ErrUnknown):
			ignored = append(ignored, name)
			refusal = cmp.Or(refusal, err)
		case err != nil:
			return nil, nil, err
		case update != nil:
			updates = append(updates, update)
		}
	}
	if len(updates) == 0 {
		return nil, nil, refusal
	}
	return updates, ignored, nil
}

// channel returns the write of one value, or nil if it is passed over.
func (d *decoder) channel(ctx context.Context, name string, value json.RawMessage) (state.Update, error) {
	if name == wire.InterruptKey {
		return nil, nil // It came with the values of a paused run.
	}
	// Messages have a shape of their own, so the graph is asked only whether they may be written.
	isConversation := name == messagesKey && d.graph.Declares(state.Messages)
	probe := value
	if isConversation {
		probe = json.RawMessage("[]")
	}
	update, err := d.graph.DecodeUpdate(name, probe)
	switch {
	case err == nil && isConversation:
		return d.messages(ctx, value)
	case err == nil:
		return update, nil
	case wire.Absent(value):
		return nil, nil
	}
	return nil, d.checkEcho(ctx, name, value, err)
}

// checkEcho is for a value that the graph has refused. It returns that refusal,
// unless the value is one that a client may have been given.
func (d *decoder) checkEcho(ctx context.Context, name string, value json.RawMessage, refusal error) error {
	for snap, err := range d.recent(ctx) {
		if err != nil {
			return err
		}
		if !slices.Contains(snap.Channels(), name) {
			break // Older states do not have it either.
		}
		shown, err := showValues(&snap.Values)
		if err != nil {
			return err
		}
		if sameJSON(shown[name], value) {
			return nil
		}
	}
	return web.Invalid("%w", refusal)
}

// recent yields the state that is written, and then the thread's newest checkpoints.
func (d *decoder) recent(ctx context.Context) iter.Seq2[*graph.Snapshot, error] {
	return func(yield func(*graph.Snapshot, error) bool) {
		if err := d.load(ctx); err != nil {
			yield(nil, err)
			return
		}
		if d.base == nil || !yield(d.base, nil) {
			return
		}
		seen := 0
		for snap, err := range d.thread.History(ctx, d.at.Namespace, 0) {
			seen++
			if !yield(snap, err) || seen == echoDepth {
				return
			}
		}
	}
}

// load reads the state that is written, once. The thread may not exist yet.
func (d *decoder) load(ctx context.Context) error {
	if d.loaded {
		return nil
	}
	d.loaded = true
	t, err := d.threads.Get(ctx, d.at.Thread)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	d.thread = t
	d.base, err = t.StateAt(ctx, d.at.Namespace, d.at.Checkpoint)
	if d.base != nil {
		messages, _ := conversation(&d.base.Values)
		d.stored = make(map[string]model.Message, len(messages))
		for _, m := range messages {
			d.stored[m.ID] = m
		}
	}
	return err
}

// messages returns the write of a list of messages and removals.
func (d *decoder) messages(ctx context.Context, value json.RawMessage) (state.Update, error) {
	if wire.Absent(value) {
		return nil, nil
	}
	var sent []wire.Message
	if err := web.Decode("messages", wire.List(value), &sent); err != nil {
		return nil, err
	}
	writes := []state.Update{state.Messages.Of()}
	for i, m := range sent {
		switch {
		case m.Type == wire.TypeRemove && m.ID == wire.RemoveAll:
			writes = append(writes, func(w state.Writer) { state.Messages.Overwrite(w) })
		case m.Type == wire.TypeRemove && m.ID != "":
			writes = append(writes, func(w state.Writer) { state.Messages.Remove(w, m.ID) })
		default:
			message, err := m.Model()
			if err != nil {
				return nil, web.Invalid("message %d: %w", i+1, err)
			}
			message, err = d.original(ctx, message)
			if err != nil {
				return nil, err
			}
			writes = append(writes, state.Messages.Of(message))
		}
	}
	return func(w state.Writer) {
		for _, write := range writes {
			write(w)
		}
	}, nil
}

// original returns the stored message that a client has sent back unchanged, or
// else the client's. The stored one has what clients are not given, such as the
// signatures that a provider needs with its reasoning.
func (d *decoder) original(ctx context.Context, sent model.Message) (model.Message, error) {
	if sent.ID == "" || sent.Role == model.RoleUser {
		return sent, nil
	}
	if err := d.load(ctx); err != nil {
		return sent, err
	}
	stored, ok := d.stored[sent.ID]
	if ok && sameJSON(substance(stored), substance(sent)) {
		stored.Extra = cmp.Or(sent.Extra, stored.Extra)
		return stored, nil
	}
	return sent, nil
}

// substance returns a message as clients see it, without the details that some of them drop or add.
func substance(m model.Message) json.RawMessage {
	shown := wire.FromMessage(wire.Plain(m))
	shown.Response, shown.Usage = wire.Response{}, nil
	data, _ := json.Marshal(shown) // Its raw parts are valid JSON.
	return data
}

// targets reads a node's name, a {node, input} to send, or a list of those.
func (d *decoder) targets(ctx context.Context, raw json.RawMessage) ([]graph.Target, error) {
	var items []json.RawMessage
	_ = json.Unmarshal(wire.List(raw), &items) // This fails only if there are no targets.
	var targets []graph.Target
	for _, item := range items {
		node, target, err := d.target(ctx, item)
		if err != nil {
			return nil, err
		}
		err = checkNode(d.graph, node)
		if err != nil && node != graph.End {
			return nil, err
		}
		targets = append(targets, target)
	}
	return targets, nil
}

// target reads one item of a goto, and also returns the name of its node.
func (d *decoder) target(ctx context.Context, item json.RawMessage) (node string, _ graph.Target, err error) {
	err = json.Unmarshal(item, &node)
	if err == nil {
		return node, graph.Goto(node), nil
	}
	var send struct {
		Node  string          `json:"node"`
		Input json.RawMessage `json:"input"`
		Args  json.RawMessage `json:"args"` // JavaScript's Send uses this name.
	}
	if err := web.Decode("command.goto", item, &send); err != nil {
		return "", graph.Target{}, err
	}
	if wire.Absent(send.Input) {
		send.Input = send.Args
	}
	args, err := d.decode(ctx, "the input in command.goto", send.Input)
	return send.Node, graph.Send(send.Node, args...), err
}
