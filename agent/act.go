package agent

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// SpanTool is the kind of span around a tool call, its middleware included.
const SpanTool graph.SpanKind = "tool"

type boundTool struct {
	tool.Tool
	gate *Review
}

// act is the tools node.
func (a *agent) act(ctx context.Context, t *graph.Task) (err error) {
	call, ok := callOf(t)
	if !ok || state.Messages.Answered(t, call.ID) {
		return nil // an edit removed it or gave it a result
	}
	call.frame.ctx = ctx
	var res ToolResult
	if t.Traced() {
		var end func(graph.Outcome)
		ctx, end = t.Trace(ctx, graph.Span{Kind: SpanTool, Name: call.Name, Call: new(call.Call)})
		defer func() {
			if err != nil {
				end(graph.Outcome{Err: err})
			} else {
				end(graph.Outcome{Err: res.Cause, Message: new(resultMessage(call.Call, res.Result))})
			}
		}()
	}
	if res, err = a.callTool(ctx, call); err == nil {
		answer(t, call.Call, res.Result)
	}
	return err
}

// contain is deferred around a tool and around each hook. It leaves an error
// only if the run is unwinding, and turns any other, or a panic, into a result.
func contain(call ToolCall, res *ToolResult, err *error) {
	if v := recover(); v != nil {
		*err = &graph.PanicError{Value: v, Stack: debug.Stack()}
	}
	if halt := call.Task.Halted(); halt != nil {
		*res, *err = ToolResult{}, halt
		return
	}
	// Only the task's own context counts: a deadline that a hook added is the
	// call's failure. A success is kept even so.
	if ctx := call.frame.ctx; (*err != nil || res.IsError) && ctx.Err() != nil {
		*res, *err = ToolResult{}, ctx.Err()
		return
	}
	if *err != nil {
		*res, *err = ToolResult{tool.Errorf("Error: %v", *err), *err}, nil
	}
}

// runCall is what the Tool hooks wrap: guards, approval and the tool.
func (a *agent) runCall(ctx context.Context, call ToolCall) (res ToolResult, err error) {
	if call.frame == nil {
		return res, errNotACopy
	}
	defer contain(call, &res, &err)
	if err := cmp.Or(call.Task.Halted(), ctx.Err()); err != nil {
		return res, err
	}
	t := a.tools[call.Name]
	if t == nil {
		return ToolResult{Result: tool.Errorf("There is no tool named %q. The tools are %q.", call.Name, a.names)}, nil
	}
	review, err := a.review(ctx, t, call)
	if err != nil {
		return res, err
	}
	switch once, err := a.onlyOnce(ctx, t, call); {
	case err != nil:
		return res, err
	case once || review != nil:
		return a.runOnce(ctx, t, call, review)
	}
	if err := call.Task.Confirm(ctx); err != nil {
		return res, err
	}
	return t.run(ctx, call)
}

func (t *boundTool) run(ctx context.Context, call ToolCall) (ToolResult, error) {
	res, err := t.Run(&callContext{ctx, call}, call.Args)
	return ToolResult{Result: res}, err
}

// review returns the approval that a call needs, if any, or why it is refused.
func (a *agent) review(ctx context.Context, t *boundTool, call ToolCall) (review *Review, err error) {
	for i := range a.middleware {
		guard := a.middleware[i].Guard
		if guard == nil {
			continue
		}
		r, err := guard(ctx, call)
		if err != nil {
			return nil, err
		}
		if review == nil && r != nil && !r.Exempt {
			if err := r.check(); err != nil {
				return nil, err
			}
			review = r
		}
	}
	if t.gate != nil || review != nil || t.NotRepeatable {
		// No one should be asked about a call that cannot run.
		if err := t.Validate(call.Args); err != nil {
			return nil, err
		}
	}
	for _, r := range []*Review{t.gate, review} {
		if r != nil && (r.When == nil || r.When(ctx, call)) {
			return r, nil
		}
	}
	return nil, nil
}

// settle tells the model that a call's write collided with an earlier call's.
func (a *agent) settle(t *graph.Task, c graph.Conflict) error {
	call, _ := callOf(t)
	messages := state.Messages.Get(t)
	i := len(messages) - 1
	for i >= 0 && messages[i].CallID != call.ID {
		i--
	}
	if i < 0 {
		return fmt.Errorf("%w on channel %q", graph.ErrConflict, c.Channel)
	}
	m := messages[i]
	res := tool.Result{Parts: slices.Clone(m.Parts), IsError: m.IsError}
	if !slices.ContainsFunc(a.middleware, func(m Middleware) bool { return m.Settle != nil && m.Settle(call, c, &res) }) {
		what := fmt.Sprintf("%q", c.Channel)
		if c.Key != "" {
			what = fmt.Sprintf("%q in %q", c.Key, c.Channel)
		}
		res = res.WithNote("an earlier call in the same reply also wrote " + what + ". This call's write replaced it.")
	}
	m.Parts, m.IsError = res.Parts, res.IsError
	state.Messages.Add(t, m)
	return nil
}

// abandon tells the model what became of a call that new input has dropped.
func (a *agent) abandon(ctx context.Context, t *graph.Task) error {
	call, ok := callOf(t)
	if !ok || state.Messages.Answered(t, call.ID) {
		return nil
	}
	res := tool.Errorf("This call was abandoned before it gave a result. It may have run, wholly or in part, so check before you repeat it.")
	_, asked := approval.Asked(t)
	if bound := a.tools[call.Name]; asked || bound != nil && (bound.NotRepeatable || bound.gate != nil && bound.gate.When == nil) {
		effect, err := t.Effect(ctx, call.Key())
		if err != nil {
			return err
		}
		if effect.Starts == 0 {
			res = tool.Errorf("This call was abandoned before it started. It never ran.")
		}
	}
	answer(t, call.Call, res)
	return nil
}
