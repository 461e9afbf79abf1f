package api

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
)

// This file tells a model's replies in the thread protocol, as blocks of content.

// A speech is a message that has been started.
type speech struct {
	draft
	id, task string

	// Clients give each note to the open message of its scope and node.
	scope *scope
	node  string

	blocks []speechBlock // These are in the order that they were started.
}

// A speechBlock is the text, the reasoning or one call of a message.
type speechBlock struct {
	kind model.PartKind
	call int // call is its place among the message's calls.
	sent int // sent is how many bytes of the call's arguments have been sent.
}

type messageEvent struct {
	Event   string        `json:"event"`
	Role    string        `json:"role,omitempty"`
	ID      string        `json:"id,omitempty"`
	Index   *int          `json:"index,omitempty"`
	Content *contentBlock `json:"content,omitempty"`
	Delta   *contentBlock `json:"delta,omitempty"`
	Usage   *wire.Usage   `json:"usage,omitempty"`
	Message string        `json:"message,omitempty"`
}

// A contentBlock is a block, or a delta of one.
type contentBlock struct {
	Type      string          `json:"type"`
	Text      *string         `json:"text,omitempty"`
	Reasoning *string         `json:"reasoning,omitempty"`
	ID        string          `json:"id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Args      json.RawMessage `json:"args,omitempty"`
	Fields    *contentBlock   `json:"fields,omitempty"`
}

func textBlock(kind model.PartKind, suffix, text string) *contentBlock {
	if kind == model.PartReasoning {
		return &contentBlock{Type: "reasoning" + suffix, Reasoning: &text}
	}
	return &contentBlock{Type: "text" + suffix, Text: &text}
}

// argsOf returns a call's arguments as an object, or else as a string of what the model wrote.
func argsOf(call model.Call) json.RawMessage { return shownCall(call).Args }

func shownCall(call model.Call) wire.Call {
	m := wire.FromMessage(model.Assistant("", call))
	return slices.Concat(m.Calls, m.InvalidCalls)[0]
}

func (n *narrator) say(s *speech, data messageEvent) { n.add(onMessages, s.scope.path, s.node, data) }

// speak returns the speech of a message, and starts it if it is new.
func (n *narrator) speak(sc *scope, e *queue.Event, id string) *speech {
	if s := n.speeches[id]; s != nil {
		return s
	}
	s := &speech{id: id, task: e.TaskID, scope: sc, node: e.Node}
	for _, other := range n.speeches {
		if other.node == e.Node && slices.Equal(other.scope.path, sc.path) {
			s.node = e.Node + ":" + id
		}
	}
	n.speeches[id] = s
	n.say(s, messageEvent{Event: "message-start", Role: "ai", ID: id})
	return s
}

// block returns the index of a delta's block, and starts that if it is new.
func (n *narrator) block(s *speech, d model.Delta) int {
	i := slices.IndexFunc(s.blocks, func(b speechBlock) bool { return b.kind == d.Kind && b.call == d.Index })
	if i >= 0 {
		return i
	}
	i = len(s.blocks)
	s.blocks = append(s.blocks, speechBlock{kind: d.Kind, call: d.Index})
	content := textBlock(d.Kind, "", "")
	if d.Kind == model.PartCall {
		content = &contentBlock{Type: "tool_call_chunk", ID: d.CallID, Name: d.Name, Args: wire.Quote("")}
	}
	n.say(s, messageEvent{Event: "content-block-start", Index: &i, Content: content})
	return i
}

// argsGrowth is the fraction by which a call's arguments grow before they are sent again. Older
// clients need all of them in each delta, and one for each token would add up to their square.
const argsGrowth = 8

func (n *narrator) token(sc *scope, e *queue.Event) {
	d := e.Delta
	if d.Withdraw {
		n.breakOff(func(s *speech) bool { return s.id == e.MessageID }, "the reply broke off, and is asked for again")
		return
	}
	if d.Kind != model.PartCall && d.Kind != model.PartReasoning {
		d.Kind = model.PartText
	}
	n.extend(n.speak(sc, e, e.MessageID), d)
}

func (n *narrator) extend(s *speech, d model.Delta) {
	i := n.block(s, d)
	s.add(d)
	delta := textBlock(d.Kind, "-delta", d.Text)
	if d.Kind == model.PartCall {
		b := &s.blocks[i]
		c := s.calls[slices.IndexFunc(s.calls, func(c draftCall) bool { return c.index == d.Index })]
		if len(c.args) <= b.sent+b.sent/argsGrowth {
			return
		}
		b.sent = len(c.args)
		delta = &contentBlock{Type: "block-delta", Fields: &contentBlock{Type: "tool_call_chunk", ID: c.id, Name: c.name, Args: wire.Quote(string(c.args))}}
	}
	n.say(s, messageEvent{Event: "content-block-delta", Index: &i, Delta: delta})
}

// finish ends a message that a task has written, with any blocks that had no tokens.
func (n *narrator) finish(sc *scope, e *queue.Event, m model.Message) {
	if n.spoken[m.ID] {
		return
	}
	s, shown := n.speak(sc, e, m.ID), wire.FromMessage(m)
	if len(s.reasoning) == 0 && shown.Extra.Reasoning != "" {
		n.extend(s, model.Delta{Kind: model.PartReasoning, Text: shown.Extra.Reasoning})
	}
	if len(s.text) == 0 && m.Text() != "" {
		n.extend(s, model.Delta{Kind: model.PartText, Text: m.Text()})
	}
	for i, call := range m.Calls() {
		n.block(s, model.Delta{Kind: model.PartCall, Index: i, CallID: call.ID, Name: call.Name})
	}
	n.close(s, m.Text(), shown.Extra.Reasoning, m.Calls(), shown.Usage)
}

func (n *narrator) close(s *speech, text, reasoning string, calls []model.Call, usage *wire.Usage) {
	for i, b := range s.blocks {
		content := textBlock(b.kind, "", text)
		switch {
		case b.kind == model.PartReasoning:
			content = textBlock(b.kind, "", reasoning)
		case b.kind != model.PartCall:
		case b.call >= 0 && b.call < len(calls):
			call := shownCall(calls[b.call])
			content = &contentBlock{Type: call.Type, ID: call.ID, Name: call.Name, Args: call.Args}
		default:
			continue // The call is not in the message as it was written.
		}
		n.say(s, messageEvent{Event: "content-block-finish", Index: &i, Content: content})
	}
	n.say(s, messageEvent{Event: "message-finish", Usage: usage})
	delete(n.speeches, s.id)
	n.spoken[s.id] = true
}

// openSpeeches returns those that match, in an order that is the same on every connection.
func (n *narrator) openSpeeches(matches func(*speech) bool) []*speech {
	var open []*speech
	for _, id := range slices.Sorted(maps.Keys(n.speeches)) {
		if matches(n.speeches[id]) {
			open = append(open, n.speeches[id])
		}
	}
	return open
}

// finishDrafts ends the replies that a task has had, and has not written to the conversation.
func (n *narrator) finishDrafts(matches func(*speech) bool) {
	for _, s := range n.openSpeeches(matches) {
		n.close(s, string(s.text), string(s.reasoning), nil, nil)
	}
}

// breakOff ends messages that will not be finished. One may start again with the same id.
func (n *narrator) breakOff(matches func(*speech) bool, why string) {
	for _, s := range n.openSpeeches(matches) {
		n.say(s, messageEvent{Event: "error", Message: why})
		delete(n.speeches, s.id)
		n.retract(s)
	}
}

// retract has clients drop a message that broke off. The React hook keeps one for good,
// below all later messages, unless values have had its id and then have not.
func (n *narrator) retract(s *speech) {
	sc := s.scope
	if sc.state == nil {
		return
	}
	if _, ok := conversation(&sc.state.Values); !ok {
		return
	}
	n.add(onValues, sc.path, "", retraction{&sc.state.Values, s.id})
	n.add(onValues, sc.path, "", shownValues{&sc.state.Values})
}

// A retraction encodes as values whose conversation ends with the removal of a message.
type retraction struct {
	values *graph.Values
	id     string
}

func (r retraction) MarshalJSON() ([]byte, error) {
	shown, err := showValues(r.values)
	if err != nil {
		return nil, err
	}
	messages, _ := conversation(r.values)
	shown[messagesKey], err = json.Marshal(append(wire.FromMessages(messages), removalOf(r.id)))
	if err != nil {
		return nil, err
	}
	return json.Marshal(shown)
}
