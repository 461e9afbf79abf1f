package agent

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// Middleware extends an agent. Every field is optional.
//
// Hooks are function calls inside the agent's two nodes, not steps. Like any
// node's code they run again if their task restarts. One Middleware serves
// many runs at once, so what belongs to a run goes in a channel.
//
// Of an agent's middleware, the first is outermost: its Before, Model and Tool
// are entered first, and its After last. A tool call passes every Tool hook,
// then every Guard, then approval, so what a reviewer sees is what runs.
type Middleware struct {
	// Name, if set, is unique in an agent. Package deepagent replaces and
	// excludes middleware by name.
	Name string

	Tools    []tool.Tool
	Channels []state.Channel

	// Prompt is a section to add to the system prompt.
	Prompt string

	// Before runs once for each new input, ahead of the first model call.
	Before func(ctx context.Context, t *graph.Task) error

	// Model wraps each model call. It may change the call, which affects
	// nothing stored, and may call next any number of times.
	Model func(ctx context.Context, call ModelCall, next ModelFunc) (model.Message, error)

	// Tool wraps each tool call. It may skip or repeat the call, or pass next a
	// changed copy of it.
	Tool func(ctx context.Context, call ToolCall, next ToolFunc) (ToolResult, error)

	// Guard has the last word on a call, and is asked again after a reviewer's
	// edit. An error refuses the call, and a Review holds it for approval. The
	// arguments have not been validated yet.
	Guard func(ctx context.Context, call ToolCall) (*Review, error)

	// Settle is called as the calls of a reply commit, if one of them wrote
	// what an earlier one wrote. It may write state and change the result. If
	// no middleware reports that it settled the conflict, the later write
	// stands and the result says so.
	Settle func(call ToolCall, c graph.Conflict, result *tool.Result) bool

	// After runs when the model has given its final reply. If it adds a user
	// message, the agent goes on.
	After func(ctx context.Context, t *graph.Task) error

	// Inherit gives the middleware to a deep agent's declared subagents and
	// to general-purpose too.
	Inherit bool

	// Pauses says that the middleware may pause a run, which therefore needs
	// a checkpointer.
	Pauses bool

	// Graphs lists those that its tools run. See [graph.NodeOptions.Calls].
	Graphs []*graph.Graph

	// Err is a mistake in the middleware's own settings, for [New] to report.
	Err error
}

// A ModelCall is a request on its way to a model. Its slices are shared:
// replace them, or append to them, but do not change their elements.
type ModelCall struct {
	Task  *graph.Task
	Model model.Model
	model.Request
}

// A ModelFunc makes a model call.
type ModelFunc func(ctx context.Context, call ModelCall) (model.Message, error)

// A ToolCall is a call on its way to a tool.
type ToolCall struct {
	Task *graph.Task
	model.Call

	frame *frame
}

// A frame is what all copies of a ToolCall share.
type frame struct {
	ctx      context.Context // the task's
	id       string
	reply    *model.Message
	declined *ToolResult // the reviewer's result, if the call is not to run
}

type callKey struct{}

// callContext is the context of a running tool.
type callContext struct {
	context.Context
	call ToolCall
}

func (c *callContext) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.Context.Value(key)
}

func innermostCall(ctx context.Context) *callContext {
	c, _ := ctx.Value(callKey{}).(*callContext)
	return c
}

// CallFrom returns the call that a tool was given ctx for.
func CallFrom(ctx context.Context) (ToolCall, bool) {
	if c := innermostCall(ctx); c != nil {
		return c.call, true
	}
	return ToolCall{}, false
}

// Key returns the call's idempotency key, 32 hex digits. An ordinary tool may
// run again after a crash, a retry or a replay, and always with the same key.
func (c ToolCall) Key() string {
	text := c.ID
	if c.frame != nil {
		text = c.Task.Thread() + "\x00" + c.frame.reply.ID + "\x00" + c.frame.id
	}
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// Earlier returns the calls that come before this one in the model's reply.
// They run at the same time as it does.
func (c ToolCall) Earlier() []model.Call {
	if c.frame == nil {
		return nil
	}
	calls := c.frame.reply.Calls()
	return calls[:slices.IndexFunc(calls, func(o model.Call) bool { return o.ID == c.frame.id })]
}

// A ToolResult is a call's outcome.
type ToolResult struct {
	tool.Result

	// Cause is the error or panic behind an error result, if there was one.
	// The model does not see it.
	Cause error
}

// A ToolFunc makes a tool call. A call that fails gives an error result. An
// error means that the run is unwinding, so return it and do not try again.
type ToolFunc func(ctx context.Context, call ToolCall) (ToolResult, error)

// chain builds the model and tool hooks into one function each.
func (a *agent) chain() {
	a.callModel = func(ctx context.Context, call ModelCall) (model.Message, error) {
		return call.Task.Generate(ctx, call.Model, call.Request)
	}
	a.callTool = a.runCall
	for _, m := range slices.Backward(a.middleware) {
		if wrap, next := m.Model, a.callModel; wrap != nil {
			a.callModel = func(ctx context.Context, call ModelCall) (model.Message, error) { return wrap(ctx, call, next) }
		}
		if wrap, next := m.Tool, a.callTool; wrap != nil {
			a.callTool = func(ctx context.Context, call ToolCall) (res ToolResult, err error) {
				defer contain(call, &res, &err)
				return wrap(ctx, call, next)
			}
		}
	}
}
