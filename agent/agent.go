// Package agent is the model-and-tools loop, as a graph.
//
// An agent has the nodes "model" and "tools" and keeps its conversation in
// [state.Messages]. The model is called until it answers without calling a
// tool. Each call is a task of its own, saved as it finishes, and the calls of
// one reply run in parallel.
//
// What goes wrong in a tool becomes an error result for the model to read. The
// run unwinds only for a pause, a cancellation, or a failure that a resume can
// get past, such as an outage; see [graph.Task.Resumable].
//
// [Gates] hold calls for a person's [Approval], and [Middleware] adds tools,
// prompt sections and hooks. Package deepagent builds on both. With [AskUser] the
// model can put a [Question] to its user.
package agent

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// Config describes an agent. Only Model is required.
type Config struct {
	// Name appears in approvals, usage, events and traces. The default is "agent".
	Name string

	Model        model.Model
	SystemPrompt string
	Tools        []tool.Tool

	// Middleware applies in order: the first is outermost.
	Middleware []Middleware

	// InterruptOn names the tools whose calls wait for approval. The agent
	// then needs a checkpointer, its own or its parent's.
	InterruptOn Gates

	// ResponseFormat makes the agent end with JSON of a given shape, or fail.
	// Read it with [Response].
	ResponseFormat Format

	// Channels are more state for tools and middleware, which reach it through
	// [graph.TaskFrom].
	Channels []state.Channel

	// Signals lists those that tools and middleware wait for.
	Signals []graph.AnySignal

	Checkpointer checkpoint.Saver

	// StepLimit counts model calls and rounds of tool calls. Zero means the
	// parent's limit, or 10,000.
	StepLimit int

	// Concurrency is how many calls of one reply run at once. The default is 16.
	Concurrency int

	// Budget limits the model calls of the agent and of all its subagents.
	Budget graph.Budget

	// Prices has those of the models, by "provider:name". A Budget on cost needs
	// one for every model of the agent and its subagents.
	Prices map[string]model.Price

	// Retries is how often the model is asked again after a reply that is empty
	// or cut off, has lost its call, has unparseable arguments or misses
	// ResponseFormat, before the run fails with [ErrBadReply]. The default is 3;
	// negative means never.
	Retries int

	// MaxResult is how many bytes of text a tool's result may have, up to 8 MiB.
	// A longer one becomes an error result that shows its start. The default is
	// 4 for each token of the model's window, or 4 MiB if that is unknown.
	MaxResult int

	// Formerly lists the agent's earlier names, and Version numbers its builds. See
	// [graph.Config].
	Formerly []string
	Version  int
}

const (
	modelNode = "model"
	toolsNode = "tools"
)

// These two are only ever arguments of a Send.
var (
	starting    = state.Value[bool]("agent_starting").Private().Internal()
	currentCall = state.Value[callRef]("agent_call").Private().Internal()
)

// An agent is a checked Config. Its methods are the graph's nodes and hooks, and
// it does not change once it is built.
type agent struct {
	model      model.Model
	request    model.Request // request has everything but the messages.
	tools      map[string]*boundTool
	names      []string // names are those of the tools, in order.
	middleware []Middleware
	format     *format
	retries    int
	maxResult  int

	// guarded is set if some Guard may hold a call for approval.
	guarded bool

	// These are the model and the tools inside all the middleware's hooks.
	callModel ModelFunc
	callTool  ToolFunc
}

// A boundTool is a tool with its gate, if it has one.
type boundTool struct {
	tool.Tool
	gate *Review
}

// New builds an agent, or reports every mistake in its config.
func New(c Config) (*graph.Graph, error) {
	name := cmp.Or(c.Name, "agent")
	c, configureErr := c.Configured()
	a, err := newAgent(&c)
	err = errors.Join(configureErr, err)
	if err != nil {
		return nil, fmt.Errorf("agent %q: %w", name, err)
	}
	config := graph.Config{
		Checkpointer:      c.Checkpointer,
		NeedsCheckpointer: a.hasGate(),
		NeedsInbox:        a.hasDeadline(),
		Signals:           c.Signals,
		StepLimit:         c.StepLimit,
		Concurrency:       cmp.Or(c.Concurrency, 16),
		Budget:            c.Budget,
		Prices:            c.Prices,
		Formerly:          c.Formerly,
		Version:           c.Version,
	}
	if c.Name != "" {
		config.Labels = map[string]string{compiled.LabelAgent: c.Name}
	}
	channels := append([]state.Channel{state.Messages, currentCall, starting, badReplies, compiled.Response}, c.Channels...)
	if a.format != nil {
		channels = append(channels, a.format.mark)
	}
	models := []model.Model{a.model}
	calls := a.toolGraphs()
	for _, m := range c.Middleware {
		channels = append(channels, m.Channels...)
		models = append(models, m.Models...)
		calls = append(calls, m.Graphs...)
		config.NeedsCheckpointer = config.NeedsCheckpointer || m.Pauses
		config.NeedsInbox = config.NeedsInbox || m.needsInbox
		config.NeedsStore = config.NeedsStore || m.NeedsStore
	}
	config.Background, err = backgroundGraphs(c.Middleware, channels)
	if err != nil {
		return nil, fmt.Errorf("agent %q: %w", name, err)
	}

	b := graph.New(name, channels...)
	b.Node(modelNode, a.askModel, graph.NodeOptions{Models: models})
	b.Node(toolsNode, a.answerCall, graph.NodeOptions{Calls: calls, OnConflict: a.resolveConflict, OnAbandon: a.abandon, Check: a.checkCall})
	begin := []graph.Target{graph.Send(modelNode, starting.Of(true))}
	b.Fanout(graph.Start, func(state.Reader) []graph.Target { return begin }, modelNode)
	b.Fanout(modelNode, afterReply, toolsNode, modelNode, graph.End)
	b.Edge(toolsNode, modelNode)
	return b.Compile(config)
}

func newAgent(c *Config) (*agent, error) {
	a := &agent{tools: map[string]*boundTool{}, middleware: slices.Clone(c.Middleware), retries: max(cmp.Or(c.Retries, 3), 0)}
	errs := []error{a.setModel(c)}

	sections := []string{c.SystemPrompt}
	tools := slices.Clone(c.Tools)
	for i, m := range a.middleware {
		if m.Err != nil {
			errs = append(errs, fmt.Errorf("middleware %q: %w", m.Name, m.Err))
		}
		if m.Name != "" && slices.ContainsFunc(a.middleware[:i], func(o Middleware) bool { return o.Name == m.Name }) {
			errs = append(errs, fmt.Errorf("two middleware are named %q", m.Name))
		}
		sections = append(sections, m.Prompt)
		tools = append(tools, m.Tools...)
		if m.Guard != nil && m.Pauses {
			a.guarded = true
		}
	}
	a.request.System = JoinPrompt(sections...)
	for _, t := range tools {
		errs = append(errs, a.addTool(t))
	}
	errs = append(errs, a.setGates(c.InterruptOn))
	errs = append(errs, a.setFormat(c.ResponseFormat))
	a.request.Tools = slices.Clip(a.request.Tools)
	a.chainHooks()
	errs = append(errs, a.addFormerNames())
	return a, errors.Join(errs...)
}

// setModel sets the model, and the limit on results that follows from it.
func (a *agent) setModel(c *Config) error {
	if c.Model == nil {
		return errors.New("a Model is required")
	}
	m, err := model.Resolve(c.Model)
	if err != nil {
		return err
	}
	a.model = m
	if c.MaxResult < 0 {
		return errors.New("MaxResult must not be negative")
	}
	window := min(m.Info().ContextWindow, maxResultText)
	a.maxResult = min(cmp.Or(c.MaxResult, 4*window, maxResultText/2), maxResultText)
	return nil
}

func (a *agent) addTool(t tool.Tool) error {
	if a.tools[t.Name] != nil {
		return fmt.Errorf("two tools are named %q: rename one", t.Name)
	}
	a.tools[t.Name] = &boundTool{Tool: t}
	a.names = append(a.names, t.Name)
	a.request.Tools = append(a.request.Tools, t.Spec())
	return t.Err()
}

// JoinPrompt returns the sections that are not empty, a blank line apart.
func JoinPrompt(sections ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(sections), func(s string) bool { return s == "" }), "\n\n")
}
