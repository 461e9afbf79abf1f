package deepagent

import (
	"context"
	"reflect"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/background"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// A fork starts from the request that made its parent delegate, as the model
// really got it: summarized, repaired and changed by middleware. The task may
// run days later in another process, so that request is kept in the state.
var (
	sentSystem  = state.Value[string]("fork_system").Private().Internal()
	sentHistory = state.Value[history]("fork_history").Private().Internal()
)

// A history is a request's messages, given by reference where the stored
// conversation has them.
type history struct {
	Reply  string  `json:"reply"` // Reply is the id of the reply to the request.
	Pieces []piece `json:"pieces"`
}

// A piece is the stored messages from First to Last, or one that is not stored.
type piece struct {
	First   string         `json:"first,omitempty"`
	Last    string         `json:"last,omitempty"`
	Message *model.Message `json:"message,omitempty"`
}

const forkPreamble = "The conversation above is that of an agent which has now handed part of its work to you. " +
	"You are the delegate: use what it has learned, but do only the task below, and do not delegate. " +
	"Only your last message goes back, so put everything that was asked for in it.\n\nThe task:\n"

// watchForForks returns the innermost middleware of an agent that has forks.
func watchForForks() agent.Middleware {
	return agent.Middleware{
		Channels: []state.Channel{sentSystem, sentHistory},
		Model: func(ctx context.Context, call agent.ModelCall, next agent.ModelFunc) (model.Message, error) {
			reply, err := next(ctx, call)
			if err != nil || !slices.ContainsFunc(reply.Calls(), func(c model.Call) bool { return c.Name == TaskTool || c.Name == background.StartTool }) {
				return reply, err
			}
			if sentSystem.Get(call.Task) != call.System {
				sentSystem.Set(call.Task, call.System)
			}
			sentHistory.Set(call.Task, history{reply.ID, pieces(call.Messages, state.Messages.Get(call.Task))})
			return reply, nil
		},
	}
}

// positions returns the index of each message by its id.
func positions(messages []model.Message) map[string]int {
	at := make(map[string]int, len(messages))
	for i := range messages {
		at[messages[i].ID] = i
	}
	return at
}

// pieces describes the messages that were sent by the stored ones that equal them.
func pieces(sent, stored []model.Message) []piece {
	var all []piece
	at := positions(stored)
	next := -1 // This is the stored message that would continue the last piece.
	for k := range sent {
		m := &sent[k]
		i, ok := at[m.ID]
		if !ok || !reflect.DeepEqual(m, &stored[i]) {
			all = append(all, piece{Message: m})
			next = -1
			continue
		}
		if i == next {
			all[len(all)-1].Last = m.ID
		} else {
			all = append(all, piece{First: m.ID, Last: m.ID})
		}
		next = i + 1
	}
	return all
}

// messages returns the history, unless an edit has removed what it refers to.
func (h history) messages(stored []model.Message) (sent []model.Message, ok bool) {
	at := positions(stored)
	for _, p := range h.Pieces {
		first, hasFirst := at[p.First]
		last, hasLast := at[p.Last]
		switch {
		case p.Message != nil:
			sent = append(sent, *p.Message)
		case !hasFirst || !hasLast || first > last:
			return nil, false
		default:
			sent = append(sent, stored[first:last+1]...)
		}
	}
	return sent, true
}

type parentSystemKey struct{}

// fork returns the context and messages that a fork starts with.
func fork(ctx context.Context, call agent.ToolCall, task string) (context.Context, []model.Message) {
	stored := state.Messages.Get(call.Task)
	reply := len(stored) - 1
	for reply > 0 && !slices.ContainsFunc(stored[reply].Calls(), func(c model.Call) bool { return c.ID == call.ID }) {
		reply--
	}
	h := sentHistory.Get(call.Task)
	messages, ok := h.messages(stored)
	if !ok || h.Reply != stored[reply].ID {
		messages = slices.Clone(stored[:reply]) // The thread was edited.
	}
	return context.WithValue(ctx, parentSystemKey{}, sentSystem.Get(call.Task)), append(messages, model.User(forkPreamble+task))
}

// forkPrompt returns middleware that makes a declared fork's system prompt its
// parent's, followed by what is the fork's own. The sections of the defaults
// and of inherited middleware are already in the parent's.
func (b *builder) forkPrompt(p *plan, profile Profile, own []agent.Middleware) agent.Middleware {
	sections := []string{p.SystemPrompt}
	if profile.PromptSuffix != b.profileOf(b.Model).PromptSuffix {
		sections = append(sections, profile.PromptSuffix)
	}
	for _, m := range own {
		if !slices.Contains(profile.ExcludedMiddleware, m.Name) {
			sections = append(sections, m.Prompt)
		}
	}
	rest := agent.JoinPrompt(sections...)
	return agent.Middleware{Channels: []state.Channel{sentSystem}, Model: func(ctx context.Context, call agent.ModelCall, next agent.ModelFunc) (model.Message, error) {
		parent, _ := ctx.Value(parentSystemKey{}).(string)
		if parent == "" {
			parent = sentSystem.Get(call.Task) // A background task has it in its own state.
		}
		if parent == "" {
			parent = b.SystemPrompt // The delegating reply came from an edit, not a request.
		}
		call.System = agent.JoinPrompt(parent, rest)
		return next(ctx, call)
	}}
}
