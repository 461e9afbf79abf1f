package graph

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/state"
)

// Config holds a graph's settings. The zero Config saves nothing.
type Config struct {
	// Checkpointer saves runs, each under its [Options.Thread]. A child run
	// uses its parent's instead.
	Checkpointer checkpoint.Saver

	// NeedsCheckpointer makes a run that would not be saved fail before it
	// starts, instead of at its first question. It passes to any graph that
	// has this one as a subgraph or in [NodeOptions.Calls].
	NeedsCheckpointer bool

	// StepLimit is how many steps one call may run. Zero means the parent's
	// limit, or 10,000.
	StepLimit int

	// Concurrency is how many tasks of a step run at once. Zero means all.
	Concurrency int

	// Budget limits the model calls of a run and its children.
	Budget Budget

	// PauseBefore and PauseAfter are breakpoints: the run pauses before a
	// step that has one of these nodes, or after it unless the run is over.
	// "*" stands for every node. A run that is killed just after passing one
	// may pause there again.
	PauseBefore, PauseAfter []string

	// Labels are put on the events of a run and its children.
	Labels map[string]string
}

// A Graph is a compiled workflow. Its definition is fixed, and any number of runs may
// use it at once.
type Graph struct {
	name   string
	config Config
	schema *channel.Schema
	start  *node
	nodes  []*node // by name, which is the order their writes apply in
	named  map[string]*node
	joins  []*join

	unstorable error // why it cannot run with a checkpointer
	recent     recent
}

type node struct {
	NodeOptions
	name     string
	index    int
	fn       func(context.Context, *Task) error
	subgraph bool
	edges    []*node
	ends     bool // has an edge to End
	routes   []route
	arrivals []arrival
}

type route struct {
	routeSpec
	nodes []*node // of targets; nil for End
}

type join struct {
	from []string
	to   *node
	nth  int // among the joins into the same node
}

// An arrival is a node's place in a join.
type arrival struct{ join, source int }

// Name returns the name given to [New].
func (g *Graph) Name() string { return g.name }

// Checkpointer returns the graph's [Config.Checkpointer].
func (g *Graph) Checkpointer() checkpoint.Saver { return g.config.Checkpointer }

// Declares reports whether the graph has the channel c.
func (g *Graph) Declares(c state.Channel) bool {
	_, err := g.schema.Slot(channel.DefOf(c))
	return err == nil
}

// Compile checks the definition and returns the graph, or every mistake in it.
func (b *Builder) Compile(config Config) (*Graph, error) {
	config.Labels = maps.Clone(config.Labels)
	config.PauseBefore, config.PauseAfter = slices.Clone(config.PauseBefore), slices.Clone(config.PauseAfter)
	c := compiler{errs: slices.Clone(b.errs), Graph: &Graph{
		name: b.name, config: config, start: &node{name: Start}, named: map[string]*node{},
	}}
	if b.name == "" {
		c.errorf("the graph has no name")
	}
	c.addChannels(b.channels)
	c.addNodes(b.nodes)
	for _, e := range b.edges {
		c.addEdge(e)
	}
	for _, r := range b.routes {
		c.addRoute(r)
	}
	for _, j := range b.joins {
		c.addJoin(j)
	}
	fromStart := func(e edgeSpec) bool { return e.from == Start }
	if len(c.start.routes) == 0 && !slices.ContainsFunc(b.edges, fromStart) {
		c.errorf("there is no entry: add an edge or a route from graph.Start")
	}
	c.errs = append(c.errs, c.checkSettings(config.StepLimit, config.Concurrency, config.Budget, config.PauseBefore, config.PauseAfter))
	if len(config.PauseBefore)+len(config.PauseAfter) > 0 {
		c.config.NeedsCheckpointer = true
	}
	if config.Checkpointer != nil {
		c.errs = append(c.errs, c.unstorable)
	}
	if nilPointer(config.Checkpointer) {
		c.errorf("Checkpointer is a nil %T: open it first, or leave the field unset", config.Checkpointer)
	}
	if err := errors.Join(c.errs...); err != nil {
		return nil, fmt.Errorf("graph %q: %w", b.name, err)
	}
	return c.Graph, nil
}

type compiler struct {
	*Graph
	errs []error
}

func (c *compiler) errorf(format string, args ...any) {
	c.errs = append(c.errs, fmt.Errorf(format, args...))
}

func (c *compiler) addChannels(channels []state.Channel) {
	list := make([]channel.Channel, len(channels))
	for i, ch := range channels {
		list[i] = ch
	}
	schema, errs := channel.NewSchema(list)
	c.schema, c.errs, c.unstorable = schema, append(c.errs, errs...), errors.Join(schema.Storable()...)
}

func (c *compiler) addNodes(nodes []node) {
	for _, n := range nodes {
		switch {
		case c.named[n.name] != nil:
			c.errorf("node %q is added twice", n.name)
			continue
		case n.name == Start || n.name == End || n.name == "*":
			c.errorf("node name %q is reserved", n.name)
		case n.name == "" || strings.ContainsAny(n.name, "|:"):
			c.errorf(`node name %q must not be empty or hold "|" or ":"`, n.name)
		case n.fn == nil:
			c.errorf("node %q has no function", n.name)
		case n.Timeout < 0 || !n.Retry.valid():
			c.errorf("node %q has a negative Timeout or Retry setting", n.name)
		}
		n.Goto, n.Calls = slices.Clone(n.Goto), slices.Clone(n.Calls)
		c.named[n.name] = &n
		c.nodes = append(c.nodes, &n)
	}
	slices.SortFunc(c.nodes, func(a, b *node) int { return cmp.Compare(a.name, b.name) })
	for i, n := range c.nodes {
		n.index = i
		for _, to := range n.Goto {
			c.target(fmt.Sprintf("Goto of node %q", n.name), to)
		}
		for _, child := range n.Calls {
			c.addChild(n, child)
		}
	}
}

func (c *compiler) addChild(n *node, child *Graph) {
	if child == nil {
		c.errorf("node %q has a nil graph", n.name)
		return
	}
	_, errs := child.schema.Shared(c.schema)
	for _, err := range errs {
		c.errorf("node %q runs graph %q: %w", n.name, child.name, err)
	}
	if child.unstorable != nil {
		c.unstorable = errors.Join(c.unstorable, fmt.Errorf("node %q runs graph %q: %w", n.name, child.name, child.unstorable))
	}
	c.config.NeedsCheckpointer = c.config.NeedsCheckpointer || child.config.NeedsCheckpointer
}

// source returns the node that something leaves from, or nil after an error.
func (c *compiler) source(what, name string) *node {
	switch {
	case name == Start:
		return c.start
	case name == End:
		c.errorf("%s: nothing can follow graph.End", what)
	case c.named[name] == nil:
		c.errorf("%s: unknown node %q", what, name)
	}
	return c.named[name]
}

// target returns the node that something leads to, or nil for End or after an error.
func (c *compiler) target(what, name string) *node {
	switch {
	case name == Start:
		c.errorf("%s: nothing can lead to graph.Start", what)
	case name != End && c.named[name] == nil:
		c.errorf("%s: unknown node %q", what, name)
	}
	return c.named[name]
}

func (c *compiler) addEdge(e edgeSpec) {
	what := fmt.Sprintf("edge from %q to %q", e.from, e.to)
	from, to := c.source(what, e.from), c.target(what, e.to)
	switch {
	case from == nil:
	case to == nil:
		from.ends = true
	default:
		from.edges = append(from.edges, to)
	}
}

func (c *compiler) addRoute(spec routeSpec) {
	what := fmt.Sprintf("route from %q", spec.from)
	if spec.one == nil && spec.many == nil {
		c.errorf("%s has no function", what)
	}
	if len(spec.targets) == 0 {
		c.errorf("%s lists no targets: name the nodes that it may pick", what)
	}
	r := route{routeSpec: spec}
	for _, to := range spec.targets {
		r.nodes = append(r.nodes, c.target(what, to))
	}
	if from := c.source(what, spec.from); from != nil {
		from.routes = append(from.routes, r)
	}
}

func (c *compiler) addJoin(spec joinSpec) {
	what := fmt.Sprintf("join into %q", spec.to)
	j := &join{from: slices.Compact(slices.Sorted(slices.Values(spec.from))), to: c.target(what, spec.to)}
	if len(j.from) == 0 || spec.to == End {
		c.errorf("%s needs sources and a node to run", what)
	}
	for _, other := range c.joins {
		if other.to == j.to {
			j.nth++
		}
	}
	for i, name := range j.from {
		if from := c.source(what, name); from != nil {
			from.arrivals = append(from.arrivals, arrival{len(c.joins), i})
		}
	}
	c.joins = append(c.joins, j)
}

// checkSettings checks what Config and Options have in common.
func (g *Graph) checkSettings(stepLimit, concurrency int, budget Budget, before, after []string) error {
	var errs []error
	if stepLimit < 0 || concurrency < 0 || budget.Tokens < 0 || budget.Calls < 0 {
		errs = append(errs, errors.New("StepLimit, Concurrency and Budget must not be negative"))
	}
	for _, name := range slices.Concat(before, after) {
		if name != "*" && g.named[name] == nil {
			errs = append(errs, fmt.Errorf("breakpoint: unknown node %q", name))
		}
	}
	return errors.Join(errs...)
}
