package agent

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// SpanTool is the kind of span around a tool call, its middleware included.
const SpanTool graph.SpanKind = "tool"

// answerCall is the tools node. Each of its tasks gives one call its result.
func (a *agent) answerCall(ctx context.Context, t *graph.Task) (err error) {
	call, ok := callOf(t)
	if !ok || state.Messages.Answered(t, call.ID) {
		return nil // An edit has removed the call, or given it a result.
	}
	call.frame.ctx = ctx
	var res ToolResult
	if t.Traced() {
		var end func(graph.Outcome)
		ctx, end = t.Trace(ctx, graph.Span{Kind: SpanTool, Name: call.Name, Call: new(call.Call)})
		defer func() { end(outcomeOf(call, res, err)) }()
	}

	res, err = a.callTool(ctx, call)
	if err != nil {
		return err
	}
	res.Result = a.limitSize(res.Result)
	if res.IsError {
		res.Result, err = noteChildEffects(ctx, t, res.Result)
		if err != nil {
			return err
		}
		res.Result = noteRepetition(call, res.Result)
	}
	addResult(t, call.Call, res.Result)
	return nil
}

func outcomeOf(call ToolCall, res ToolResult, err error) graph.Outcome {
	if err != nil {
		return graph.Outcome{Err: err}
	}
	return graph.Outcome{Err: res.Cause, Message: new(resultMessage(call.Call, res.Result))}
}

// contain is deferred around a tool and around each hook. It leaves an error
// only if the run is unwinding, and turns any other, or a panic, into a result.
func contain(call ToolCall, res *ToolResult, err *error) {
	if v := recover(); v != nil {
		*err = &graph.PanicError{Value: v, Stack: debug.Stack()}
	}
	if *err != nil && call.Task.Resumable(*err) {
		call.frame.failure.Store(new(*err))
	}
	stop := whyUnwinding(call, *err != nil || res.IsError)
	switch {
	case stop != nil:
		*res = ToolResult{}
		*err = stop
	case *err != nil:
		*res = errorResult(*err)
		*err = nil
	}
}

// whyUnwinding returns why a call cannot be given a result now, if it cannot.
func whyUnwinding(call ToolCall, failed bool) error {
	if err := call.Task.Halted(); err != nil {
		return err
	}
	if failure := call.frame.failure.Load(); failure != nil {
		return *failure
	}
	// Only the task's own context counts: a deadline that a hook added is the
	// call's failure. A success is kept even so.
	if failed {
		return call.frame.ctx.Err()
	}
	return nil
}

// runCall is what the Tool hooks wrap: guards, approval and the tool.
func (a *agent) runCall(ctx context.Context, call ToolCall) (res ToolResult, err error) {
	if call.frame == nil {
		return res, errNotACopy
	}
	call.frame.failure.Store(nil) // A hook may be trying again.
	defer contain(call, &res, &err)
	if err := cmp.Or(call.Task.Halted(), ctx.Err()); err != nil {
		return res, err
	}

	t := a.tools[call.Name]
	once, err := a.mayHaveBegun(ctx, t, call)
	if err != nil {
		return res, err
	}
	if once {
		return a.continueOnce(ctx, call)
	}
	if t == nil {
		return a.unknownTool(call)
	}
	review, err := a.review(ctx, t, call)
	if err != nil {
		return res, err
	}
	if review != nil || t.NotRepeatable {
		return a.beginOnce(ctx, t, call, review)
	}
	if err := call.Task.Confirm(ctx); err != nil {
		return res, err
	}
	return t.run(ctx, call)
}

func (t *boundTool) run(ctx context.Context, call ToolCall) (ToolResult, error) {
	if err := t.checkStillFits(call); err != nil {
		return ToolResult{}, err
	}
	res, err := t.Run(&callContext{ctx, call}, call.Args)
	return ToolResult{Result: res}, err
}

// maxNamed is how many tools are named to a model that has called an unknown one.
const maxNamed = 100

// searchTool is the usual name of a tool that finds others, as in package deferred.
const searchTool = "tool_search"

// unknownTool answers a call of a tool that the agent does not have.
func (a *agent) unknownTool(call ToolCall) (ToolResult, error) {
	if call.Task.HasProgress() {
		return ToolResult{}, errToolRemoved(call.Name)
	}
	res := tool.Errorf("There is no tool named %.100q.", call.Name)
	switch {
	case len(a.names) <= maxNamed:
		res = tool.Errorf("%s The tools are %q.", res.Text(), a.names)
	case a.tools[searchTool] != nil:
		res = tool.Errorf("%s Call %s to find the tool that you need.", res.Text(), searchTool)
	}
	return ToolResult{Result: res}, nil
}

func errToolRemoved(name string) error {
	return fmt.Errorf("%w: a call of tool %.100q is under way, and the agent no longer has that tool: restore it, list it in another's Formerly, or abandon the work", graph.ErrChanged, name)
}

// review returns the approval that a call needs, if any, or why it is refused.
func (a *agent) review(ctx context.Context, t *boundTool, call ToolCall) (*Review, error) {
	held, err := a.askGuards(ctx, call)
	if err != nil {
		return nil, err
	}
	if t.gate != nil || held != nil || t.NotRepeatable {
		// No one should be asked about a call that cannot run.
		if err := t.Validate(call.Args); err != nil {
			return nil, err
		}
	}
	var first *Review
	for _, r := range append([]*Review{t.gate}, held...) {
		switch {
		case r == nil || first != nil && first.Role.Includes(r.Role):
		case r.When != nil && !r.When(ctx, call):
		case first == nil:
			first = new(*r)
		default:
			first.Role = r.Role // One review must not let a lesser role decide what another holds.
		}
	}
	if first != nil {
		first.guarded = held != nil
	}
	return first, nil
}

// askGuards returns the first refusal of any guard, or else their reviews.
func (a *agent) askGuards(ctx context.Context, call ToolCall) ([]*Review, error) {
	var held []*Review
	for i := range a.middleware {
		guard := a.middleware[i].Guard
		if guard == nil {
			continue
		}
		r, err := guard(ctx, call)
		if err != nil {
			return nil, err
		}
		if r == nil || r.Exempt {
			continue
		}
		if err := r.check(); err != nil {
			return nil, err
		}
		held = append(held, r)
	}
	return held, nil
}
