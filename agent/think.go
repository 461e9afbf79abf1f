package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/id"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// ErrBadReply means that the model gave no usable reply within
// [Config.Retries]. Resuming the run asks it once more.
var ErrBadReply = errors.New("the model gave no usable reply")

// strikes counts the replies that had to be asked for again.
var strikes = state.Value[strikeCount]("agent_strikes").Private()

type strikeCount struct {
	Broken int `json:"broken,omitempty"` // in a row: cut off or unparseable
	Format int `json:"format,omitempty"` // in this run: not the response format
}

// think is the model node.
func (a *agent) think(ctx context.Context, t *graph.Task) error {
	if starting.Get(t) {
		if err := a.begin(ctx, t); err != nil {
			return err
		}
	}
	call := ModelCall{Task: t, Model: a.model, Request: a.request}
	if call.Messages = history(t); len(call.Messages) == 0 {
		return errors.New("there is no message to answer: start the run with agent.Ask")
	}
	call.RequireTool = a.format != nil && !a.format.native && strikes.Get(t).Format > 0
	reply, err := a.callModel(ctx, call)
	if err != nil {
		return err
	}
	if done, err := a.accept(t, &reply); err != nil || !done {
		return err
	}
	for _, m := range slices.Backward(a.middleware) {
		if m.After != nil {
			if err := m.After(ctx, t); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *agent) begin(ctx context.Context, t *graph.Task) error {
	if compiled.Response.Get(t) != nil {
		compiled.Response.Set(t, nil)
	}
	if strikes.Get(t) != (strikeCount{}) {
		strikes.Set(t, strikeCount{})
	}
	for i := range a.middleware {
		if before := a.middleware[i].Before; before != nil {
			if err := before(ctx, t); err != nil {
				return err
			}
		}
	}
	return nil
}

// accept writes a reply, and whatever the model must be told about it. It
// reports whether the reply is the final one.
func (a *agent) accept(t *graph.Task, reply *model.Message) (done bool, err error) {
	reply.Role = model.RoleAssistant
	calls := uniqueCalls(t, reply)
	state.Messages.Add(t, *reply)

	before := strikes.Get(t)
	count := strikeCount{Format: before.Format}
	var problem string
	switch {
	case reply.Stop == model.StopLength:
		count.Broken, problem = before.Broken+1, "the last was cut off at the model's output token limit: raise that limit, or ask for less at a time"
		tellCutOff(t, calls)
	case slices.ContainsFunc(calls, unparseable):
		count.Broken, problem = before.Broken+1, "the last had tool arguments that are not JSON"
		if a.format != nil {
			a.format.accept(t, reply, calls)
		}
	case a.format != nil:
		if done, problem = a.format.accept(t, reply, calls); problem != "" {
			count.Format++
		}
	default:
		done = len(calls) == 0
	}
	if n := max(count.Broken, count.Format); problem != "" && n > a.retries {
		return false, fmt.Errorf("%w in %d tries (Retries is %d); %s", ErrBadReply, n, a.retries, problem)
	}
	if count != before {
		strikes.Set(t, count)
	}
	return done, nil
}

func unparseable(c model.Call) bool {
	return strings.TrimSpace(c.Args) != "" && !json.Valid([]byte(c.Args))
}

func tellCutOff(t *graph.Task, calls []model.Call) {
	for _, c := range calls {
		answer(t, c, tool.Errorf("Your reply reached the output token limit and was cut off, so this call was not run. Make it again, with fewer calls or shorter arguments in one reply."))
	}
	if len(calls) == 0 {
		state.Messages.Add(t, model.User("Your reply reached the output token limit and was cut off. Give the whole reply again, short enough to fit."))
	}
}

// uniqueCalls returns the reply's calls, after replacing any id that is
// missing or has been used before.
func uniqueCalls(t *graph.Task, reply *model.Message) (calls []model.Call) {
	shared := true // with the model
	for i := range reply.Parts {
		if reply.Parts[i].Call == nil {
			continue
		}
		c := *reply.Parts[i].Call
		if c.ID == "" || called(t, c.ID) || slices.ContainsFunc(calls, func(o model.Call) bool { return o.ID == c.ID }) {
			if shared {
				reply.Parts, shared = slices.Clone(reply.Parts), false
			}
			c.ID = "call_" + id.New()[:24]
			reply.Parts[i].Call = new(c)
		}
		calls = append(calls, c)
	}
	return calls
}

func resultMessage(c model.Call, res tool.Result) model.Message {
	return model.Message{Role: model.RoleTool, CallID: c.ID, Name: c.Name, Parts: res.Parts, IsError: res.IsError}
}

func answer(w state.Writer, c model.Call, res tool.Result) {
	state.Messages.Add(w, resultMessage(c, res))
}

var again = []graph.Target{graph.Goto(modelNode)}

// afterReply routes from the model node. It goes by the conversation alone, so
// it also serves a reply that [graph.Graph.UpdateAs] wrote.
func afterReply(r state.Reader) (next []graph.Target) {
	messages := state.Messages.Get(r)
	last := len(messages) - 1
	for last >= 0 && messages[last].Role != model.RoleAssistant {
		last--
	}
	if last >= 0 {
		for _, p := range messages[last].Parts {
			if p.Call != nil && !state.Messages.Answered(r, p.Call.ID) {
				next = append(next, graph.Send(toolsNode, currentCall.Of(callRef{p.Call.ID, messages[last].ID})))
			}
		}
	}
	if next == nil && last < len(messages)-1 {
		return again
	}
	return next
}
