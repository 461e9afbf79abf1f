package agent

import (
	"context"
	"errors"

	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// askModel is the model node.
func (a *agent) askModel(ctx context.Context, t *graph.Task) error {
	if starting.Get(t) {
		if err := a.begin(ctx, t); err != nil {
			return err
		}
	}
	if innermostCall(ctx) == nil { // An agent inside a tool is a subagent.
		if err := t.TakeSteering(ctx); err != nil {
			return err
		}
	}
	call := ModelCall{Task: t, Model: a.model, Request: a.request}
	call.Messages = history(t)
	if len(call.Messages) == 0 {
		return errors.New("there is no message to answer: start the run with agent.Ask")
	}
	if err := checkNotStuck(ctx, t); err != nil {
		return err
	}
	call.RequireTool = a.format != nil && !a.format.native && badReplies.Get(t).Format > 0

	reply, err := a.callModel(ctx, call)
	if errors.Is(err, model.ErrEmptyReply) {
		reply = model.Message{} // It counts as any other empty reply does.
	} else if err != nil {
		return err
	}
	final, err := a.accept(t, &reply)
	if err != nil || !final {
		return err
	}
	return a.finish(ctx, t)
}

// begin forgets what the previous run left behind, and runs the Before hooks.
func (a *agent) begin(ctx context.Context, t *graph.Task) error {
	if compiled.Response.Get(t) != nil {
		compiled.Response.Set(t, nil)
	}
	if badReplies.Get(t) != (badReplyCount{}) {
		badReplies.Set(t, badReplyCount{})
	}
	for i := range a.middleware {
		before := a.middleware[i].Before
		if before == nil {
			continue
		}
		if err := before(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// finish runs the After hooks, innermost first.
func (a *agent) finish(ctx context.Context, t *graph.Task) error {
	for i := len(a.middleware) - 1; i >= 0; i-- {
		after := a.middleware[i].After
		if after == nil {
			continue
		}
		if err := after(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

var askAgain = []graph.Target{graph.Goto(modelNode)}

// afterReply routes from the model node. It goes by the conversation alone, so
// it also serves a reply that [graph.Graph.UpdateAs] wrote.
func afterReply(r state.Reader) []graph.Target {
	messages := state.Messages.Get(r)
	last := len(messages) - 1
	for last >= 0 && messages[last].Role != model.RoleAssistant {
		last--
	}
	var next []graph.Target
	if last >= 0 {
		for _, p := range messages[last].Parts {
			if p.Call != nil && !state.Messages.Answered(r, p.Call.ID) {
				next = append(next, graph.Send(toolsNode, currentCall.Of(callRef{ID: p.Call.ID, Reply: messages[last].ID})))
			}
		}
	}
	if next == nil && last < len(messages)-1 {
		return askAgain
	}
	return next
}
