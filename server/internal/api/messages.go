package api

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
)

// A draft is a message whose tokens are being sent.
type draft struct {
	origin          wire.Object
	text, reasoning []byte
	calls           []draftCall
}

type draftCall struct {
	index    int
	id, name string
	args     []byte
}

func (d *draft) add(delta model.Delta) {
	switch delta.Kind {
	case model.PartReasoning:
		d.reasoning = append(d.reasoning, delta.Text...)
	case model.PartCall:
		i := slices.IndexFunc(d.calls, func(c draftCall) bool { return c.index == delta.Index })
		if i < 0 {
			i = len(d.calls)
			d.calls = append(d.calls, draftCall{index: delta.Index, id: delta.CallID, name: delta.Name})
		}
		d.calls[i].args = append(d.calls[i].args, delta.Text...)
	default:
		d.text = append(d.text, delta.Text...)
	}
}

// soFar returns the draft as a message. A call has no arguments until it has all.
func (d *draft) soFar(id string) wire.Message {
	m := model.Assistant(string(d.text))
	m.ID = id
	m.Parts = append(m.Parts, model.Part{Kind: model.PartReasoning, Text: string(d.reasoning)})
	for _, c := range d.calls {
		call := &model.Call{ID: c.id, Name: c.name}
		if json.Valid(c.args) {
			call.Args = string(c.args)
		}
		m.Parts = append(m.Parts, model.Part{Kind: model.PartCall, Call: call})
	}
	return wire.FromMessage(m)
}

// rest returns a last chunk, with what the finished message has and its tokens
// lacked: usage, and the ids that calls were given afterwards.
func (d *draft) rest(finished wire.Message, calls []model.Call) wire.Message {
	last := wire.FromDelta(finished.ID, model.Delta{})
	last.Usage, last.Response = finished.Usage, finished.Response
	for _, c := range d.calls {
		if c.id == "" && c.index >= 0 && c.index < len(calls) {
			last.CallChunks = append(last.CallChunks, wire.CallChunk{Type: "tool_call_chunk", Index: c.index, ID: calls[c.index].ID})
		}
	}
	return last
}

// origin returns the metadata that goes with an event's messages.
func (enc *encoder) origin(e *queue.Event) wire.Object {
	origin := wire.Object{"langgraph_step": strconv.AppendInt(nil, int64(e.Step), 10)}
	for _, fields := range []map[string]string{e.Labels, {
		"run_id": enc.run.ID, "thread_id": enc.run.Thread, threads.GraphKey: enc.run.Graph, "langgraph_node": e.Node,
		// Clients take whatever is under "tools:" for a subagent's, so the
		// task is left off the run's namespace.
		"langgraph_checkpoint_ns": e.Namespace, "checkpoint_ns": e.Namespace,
	}} {
		for key, text := range fields {
			origin[key] = wire.Quote(text)
		}
	}
	return origin
}

// announce tells the older of the two modes about a new message.
func (enc *encoder) announce(e *queue.Event, id string, origin wire.Object) {
	if enc.wants(modeMessages) {
		enc.emit("messages/metadata", e, map[string]map[string]wire.Object{id: {"metadata": origin}})
	}
}

func (enc *encoder) token(e *queue.Event) {
	if e.Delta.Withdraw {
		enc.withdraw(e)
		return
	}
	d := enc.drafts[e.MessageID]
	if d == nil {
		d = &draft{origin: enc.origin(e)}
		enc.drafts[e.MessageID] = d
		enc.announce(e, e.MessageID, d.origin)
	}
	d.add(e.Delta)
	if enc.wants(modeTuples) {
		enc.emit("messages", e, [2]any{wire.FromDelta(e.MessageID, e.Delta), d.origin})
	}
	if enc.wants(modeMessages) {
		enc.emit("messages/partial", e, []wire.Message{d.soFar(e.MessageID)})
	}
}

// withdraw takes back a draft. Clients join up the chunks that have one id, and
// start afresh after a "remove" message with that id.
func (enc *encoder) withdraw(e *queue.Event) {
	d := enc.drafts[e.MessageID]
	if d == nil {
		return
	}
	delete(enc.drafts, e.MessageID)
	if enc.wants(modeTuples) {
		remove := removalOf(e.MessageID)
		enc.emit("messages", e, [2]any{remove, d.origin})
	}
	if enc.wants(modeMessages) {
		enc.emit("messages/partial", e, []wire.Message{new(draft).soFar(e.MessageID)})
	}
}

// finishMessages sends the messages that a task wrote. Clients join up all that
// have one id, so no text may be sent twice.
func (enc *encoder) finishMessages(e *queue.Event) {
	if !enc.wants(modeTuples, modeMessages) {
		return
	}
	messages, _ := conversation(&e.Update.Values)
	rewritten := slices.Contains(e.Update.Overwritten, messagesKey)
	for _, m := range messages {
		d := enc.drafts[m.ID]
		if enc.sent[m.ID] || rewritten && d == nil {
			continue
		}
		enc.sent[m.ID] = true
		delete(enc.drafts, m.ID)
		finished, origin := wire.FromMessage(m), enc.origin(e)
		unsent := finished
		if d != nil {
			unsent = d.rest(finished, m.Calls())
		} else {
			enc.announce(e, m.ID, origin)
		}
		if enc.wants(modeTuples) {
			enc.emit("messages", e, [2]any{unsent, origin})
		}
		if enc.wants(modeMessages) {
			enc.emit("messages/complete", e, []wire.Message{finished})
		}
	}
}
