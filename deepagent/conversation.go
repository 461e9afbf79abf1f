package deepagent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/compact"
	"github.com/deepgraph-go/deepgraph/deepagent/todo"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// A finished subagent's own log may be pruned, and belongs to no branch. So what a follow-up
// needs is in the parent's state: each message once, and by task id the ones that make up
// a conversation. The engine stores a follow-up's input as references to those.
var (
	keptMessages  = state.Conversation("subagent_messages").Private().Internal()
	conversations = state.Map[conversation]("subagent_conversations").Private().Internal()
)

// A conversation is where a subagent stopped.
type conversation struct {
	SubAgent string `json:"subagent"`
	Task     string `json:"task"` // Task is the start of its first description.
	At       int    `json:"at"`   // At is how many messages were kept before its latest exchange.

	// Pieces refer to kept messages, and in a fork also to the parent's own.
	Pieces  []piece         `json:"pieces"`
	Summary compact.Summary `json:"summary,omitzero"`
	Todos   []todo.Item     `json:"todos,omitempty"`

	// These are what it had kept in turn, for following up on its own subagents.
	Kept          []piece                 `json:"kept,omitempty"`
	Conversations map[string]conversation `json:"conversations,omitempty"`
}

const maxTaskPreview = 120

// newConversation returns one that has yet to begin.
func newConversation(description string) conversation {
	return conversation{Task: text.Truncate(description, maxTaskPreview)}
}

// gap keeps a piece from running on from one list of messages into the next.
var gap = []model.Message{{ID: "\x00"}}

// heldBy returns all the messages that a parent's conversations can refer to.
func heldBy(parent *graph.Task) []model.Message {
	return slices.Concat(state.Messages.Get(parent), gap, keptMessages.Get(parent))
}

var errEditedAway = errors.New("that subagent's conversation began with messages of yours that have since been removed, so it cannot go on: start a new task")

// restore returns the messages, and the other state that g needs to go on. G may be nil.
func (c conversation) restore(parent *graph.Task, g *graph.Graph) ([]model.Message, []state.Update, error) {
	held := heldBy(parent)
	messages, whole := history{Pieces: c.Pieces}.messages(held)
	switch {
	case !whole && parent.HasProgress():
		return nil, nil, fmt.Errorf("%w: a follow-up is under way, and an edit has removed messages that it started from: restore them, or abandon the work", graph.ErrChanged)
	case !whole:
		return nil, nil, errEditedAway
	case g == nil:
		return messages, nil, nil
	}
	var updates []state.Update
	if c.Summary != (compact.Summary{}) && g.Declares(compact.Channel) {
		updates = append(updates, compact.Channel.Of(c.Summary))
	}
	if len(c.Todos) > 0 && g.Declares(todo.Channel) {
		updates = append(updates, todo.Channel.Of(c.Todos))
	}
	if len(c.Conversations) > 0 && g.Declares(conversations) {
		kept, _ := history{Pieces: c.Kept}.messages(held) // No edit reaches kept messages.
		updates = append(updates, keptMessages.Of(kept...), func(w state.Writer) { conversations.Overwrite(w, c.Conversations) })
	}
	return messages, updates, nil
}

// keep adds an exchange's new messages to the parent's state, and returns the conversation.
func (e *exchange) keep(call agent.ToolCall) conversation {
	c := e.before
	c.SubAgent = e.request.Name
	c.At = len(keptMessages.Get(call.Task))
	messages := slices.Concat(e.request.Messages, e.result.Messages)
	var below []model.Message
	if end := e.result.State; end != nil {
		messages = state.Messages.Get(end)
		c.Summary = compact.Channel.Get(end)
		c.Todos = todo.Channel.Get(end)
		c.Conversations = maps.Collect(conversations.All(end))
		below = keptMessages.Get(end)
	}

	k := keeper{held: heldBy(call.Task), prefix: call.Task.ID(), renamed: renaming{}}
	k.at = positions(k.held)
	messages = k.adopt(closeCalls(messages))
	below = k.adopt(below)
	keptMessages.Add(call.Task, k.added...)
	c = k.renamed.conversation(c)

	// Calls that run at the same time will put their messages in the gap.
	all := slices.Concat(k.held, gap, k.added)
	c.Pieces = pieces(messages, all)
	if e.result.State != nil {
		c.Kept = pieces(below, all)
	}
	return c
}

// closeCalls gives a result to each call that a subagent stopped in the middle of. Its
// next request is then one that a provider takes, and nothing runs those calls again.
func closeCalls(messages []model.Message) []model.Message {
	reply := len(messages) - 1
	for reply > 0 && messages[reply].Role == model.RoleTool {
		reply--
	}
	if reply < 0 {
		return nil
	}
	closed := slices.Clip(messages)
	for _, c := range messages[reply].Calls() {
		if !slices.ContainsFunc(messages[reply:], func(m model.Message) bool { return m.CallID == c.ID }) {
			said := model.Text("This call has no result: you were stopped first. It may or may not have taken effect, so check before you repeat it.")
			closed = append(closed, model.Message{Role: model.RoleTool, CallID: c.ID, Name: c.Name, IsError: true, Parts: []model.Part{said}})
		}
	}
	return closed
}

// A keeper collects the messages of an exchange that the parent does not hold yet. Those
// get new ids, since two subagents may have chosen the same.
type keeper struct {
	held    []model.Message
	at      map[string]int // at has the positions of held.
	prefix  string
	added   []model.Message
	renamed renaming
}

// adopt returns messages as the parent will hold them.
func (k *keeper) adopt(messages []model.Message) []model.Message {
	adopted := slices.Clone(messages)
	for i := range adopted {
		m := &adopted[i]
		at, known := k.at[m.ID]
		if known && reflect.DeepEqual(m, &k.held[at]) {
			continue
		}
		id := k.prefix + "." + strconv.Itoa(len(k.added))
		if m.ID != "" {
			k.renamed[m.ID] = id
		}
		m.ID = id
		k.added = append(k.added, *m)
	}
	return adopted
}

// A renaming has the new ids of messages, by their old ones.
type renaming map[string]string

func (r renaming) id(old string) string { return cmp.Or(r[old], old) }

// conversation returns c with the new ids, at every level.
func (r renaming) conversation(c conversation) conversation {
	c.Pieces = r.pieces(c.Pieces)
	c.Kept = r.pieces(c.Kept)
	c.Summary.Last = r.id(c.Summary.Last)
	c.Summary.Next = r.id(c.Summary.Next)
	c.Conversations = maps.Clone(c.Conversations)
	for id, inner := range c.Conversations {
		c.Conversations[id] = r.conversation(inner)
	}
	return c
}

func (r renaming) pieces(old []piece) []piece {
	all := slices.Clone(old)
	for i, p := range all {
		all[i] = piece{First: r.id(p.First), Last: r.id(p.Last)}
	}
	return all
}
