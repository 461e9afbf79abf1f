// Package agent is the model-and-tools loop, as a graph.
//
// An agent has the nodes "model" and "tools" and keeps its conversation in
// [state.Messages]. The model is called until it answers without calling a
// tool. Each call is a task of its own, saved as it finishes, and the calls of
// one reply run in parallel.
//
// Whatever goes wrong in a tool becomes an error result for the model to read.
// Only a pause, a cancellation or a storage failure unwinds the run.
//
// [Gates] hold calls for a person's [Approval], and [Middleware] adds tools,
// prompt sections and hooks. Package deepagent builds on both.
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

	Checkpointer checkpoint.Saver

	// StepLimit counts model calls and rounds of tool calls. Zero means the
	// parent's limit, or 10,000.
	StepLimit int

	// Concurrency is how many calls of one reply run at once. The default is 16.
	Concurrency int

	// Budget limits the model calls of the agent and of all its subagents.
	Budget graph.Budget

	// Retries is how often the model is asked again after a reply that is cut
	// off, has unparseable arguments or misses ResponseFormat, before the run
	// fails with [ErrBadReply]. The default is 3; negative means never.
	Retries int
}

const (
	modelNode = "model"
	toolsNode = "tools"
)

var (
	// These two are only ever arguments of a Send.
	starting    = state.Value[bool]("agent_starting").Private()
	currentCall = state.Value[callRef]("agent_call").Private()
)

type agent struct {
	model      model.Model
	request    model.Request // without its messages
	tools      map[string]*boundTool
	names      []string // of the tools, in order
	middleware []Middleware
	format     *format
	retries    int
	guarded    bool // some Guard may hold a call

	callModel ModelFunc
	callTool  ToolFunc
}

// New builds an agent, or reports every mistake in its config.
func New(c Config) (*graph.Graph, error) {
	name := cmp.Or(c.Name, "agent")
	a, err := newAgent(&c)
	if err != nil {
		return nil, fmt.Errorf("agent %q: %w", name, err)
	}
	config := graph.Config{
		Checkpointer:      c.Checkpointer,
		NeedsCheckpointer: a.hasGate(),
		StepLimit:         c.StepLimit,
		Concurrency:       cmp.Or(c.Concurrency, 16),
		Budget:            c.Budget,
	}
	if c.Name != "" {
		config.Labels = map[string]string{compiled.LabelAgent: c.Name}
	}
	channels := append([]state.Channel{state.Messages, currentCall, starting, strikes, compiled.Response}, c.Channels...)
	var calls []*graph.Graph
	for _, m := range c.Middleware {
		channels, calls = append(channels, m.Channels...), append(calls, m.Graphs...)
		config.NeedsCheckpointer = config.NeedsCheckpointer || m.Pauses
	}

	b := graph.New(name, channels...)
	b.Node(modelNode, a.think)
	b.Node(toolsNode, a.act, graph.NodeOptions{Calls: calls, OnConflict: a.settle, OnAbandon: a.abandon})
	begin := []graph.Target{graph.Send(modelNode, starting.Of(true))}
	b.Fanout(graph.Start, func(state.Reader) []graph.Target { return begin }, modelNode)
	b.Fanout(modelNode, afterReply, toolsNode, modelNode, graph.End)
	b.Edge(toolsNode, modelNode)
	return b.Compile(config)
}

func newAgent(c *Config) (*agent, error) {
	a := &agent{tools: map[string]*boundTool{}, middleware: slices.Clone(c.Middleware), retries: max(cmp.Or(c.Retries, 3), 0)}
	var errs []error
	if c.Model == nil {
		errs = append(errs, errors.New("a Model is required"))
	} else if m, err := model.Resolve(c.Model); err != nil {
		errs = append(errs, err)
	} else {
		a.model = m
	}

	sections := []string{c.SystemPrompt}
	tools := slices.Clone(c.Tools)
	for i, m := range a.middleware {
		if m.Err != nil {
			errs = append(errs, fmt.Errorf("middleware %q: %w", m.Name, m.Err))
		}
		if m.Name != "" && slices.ContainsFunc(a.middleware[:i], func(o Middleware) bool { return o.Name == m.Name }) {
			errs = append(errs, fmt.Errorf("two middleware are named %q", m.Name))
		}
		sections, tools = append(sections, m.Prompt), append(tools, m.Tools...)
		a.guarded = a.guarded || m.Guard != nil && m.Pauses
	}
	a.request.System = JoinPrompt(sections...)
	for _, t := range tools {
		errs = append(errs, a.addTool(t))
	}
	errs = append(errs, a.setGates(c.InterruptOn))
	errs = append(errs, a.setFormat(c.ResponseFormat))
	a.request.Tools = slices.Clip(a.request.Tools)
	a.chain()
	return a, errors.Join(errs...)
}

func (a *agent) addTool(t tool.Tool) error {
	if a.tools[t.Name] != nil {
		return fmt.Errorf("two tools are named %q: rename one", t.Name)
	}
	a.tools[t.Name], a.names = &boundTool{Tool: t}, append(a.names, t.Name)
	a.request.Tools = append(a.request.Tools, t.Spec())
	return t.Err()
}

// JoinPrompt returns the sections that are not empty, a blank line apart.
func JoinPrompt(sections ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(sections), func(s string) bool { return s == "" }), "\n\n")
}
