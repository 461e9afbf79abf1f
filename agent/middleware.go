package agent

import (
	"context"
	"errors"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/tasks"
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

	// Check is called by [graph.Graph.CheckThread] for each unfinished call, and returns
	// why this build could not go on with it. See [graph.NodeOptions.Check].
	Check func(ctx context.Context, call ToolCall) error

	// Inherit gives the middleware to a deep agent's declared subagents and
	// to general-purpose too.
	Inherit bool

	// FollowsTools is like Inherit, but leaves out a subagent that lists its own tools.
	FollowsTools bool

	// Configure is called as each agent that has the middleware is built, with a copy of its
	// config. It may change that copy's Middleware and InterruptOn, to fit that one agent.
	Configure func(c *Config) error

	// Settings is a value of the middleware's own type, by which its package can tell
	// another's Configure how it was made.
	Settings any

	// Pauses says that the middleware may pause a run, which therefore needs
	// a checkpointer. Set it if Guard may return a Review.
	Pauses bool

	// NeedsStore says that its hooks or tools use package store. See [graph.Config.NeedsStore].
	NeedsStore bool

	// Graphs lists those that its tools run. See [graph.NodeOptions.Calls].
	Graphs []*graph.Graph

	// Background lists the subagents that its tools give background tasks to. Package
	// background sets it.
	Background []tasks.SubAgent

	// Models lists those that its hooks call. See [graph.NodeOptions.Models].
	Models []model.Model

	// Err is a mistake in the middleware's own settings, for [New] to report.
	Err error

	// needsInbox says that one of its pauses has a deadline.
	needsInbox bool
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

// backgroundGraphs returns those that a queue runs for an agent with the given middleware
// and channels, by each name that they have had.
func backgroundGraphs(middleware []Middleware, channels []state.Channel) (map[string]*graph.Graph, error) {
	graphs := map[string]*graph.Graph{}
	var errs []error
	for _, m := range middleware {
		for _, s := range m.Background {
			if s.Graph == nil {
				continue
			}
			errs = append(errs, s.CheckShared(channels))
			graphs[s.Name] = s.Graph
			for _, name := range s.Formerly {
				graphs[name] = s.Graph
			}
		}
	}
	return graphs, errors.Join(errs...)
}

var errNotACopy = errors.New("a Tool hook made a new ToolCall: pass next a copy of the one that the hook was given")

// chainHooks builds the model and tool hooks into one function each.
func (a *agent) chainHooks() {
	a.callModel = generate
	a.callTool = a.runCall
	for _, m := range slices.Backward(a.middleware) {
		if m.Model != nil {
			a.callModel = m.aroundModel(a.callModel)
		}
		if m.Tool != nil {
			a.callTool = m.aroundTool(a.callTool)
		}
	}
}

func generate(ctx context.Context, call ModelCall) (model.Message, error) {
	return call.Task.Generate(ctx, call.Model, call.Request)
}

func (m *Middleware) aroundModel(next ModelFunc) ModelFunc {
	hook := m.Model
	return func(ctx context.Context, call ModelCall) (model.Message, error) {
		return hook(ctx, call, next)
	}
}

func (m *Middleware) aroundTool(next ToolFunc) ToolFunc {
	hook := m.Tool
	return func(ctx context.Context, call ToolCall) (res ToolResult, err error) {
		if call.frame == nil {
			return res, errNotACopy
		}
		call.frame.failure.Store(nil)
		defer contain(call, &res, &err)
		return hook(ctx, call, next)
	}
}
