package program

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/state"
)

// A Spec is a graph as its author gave it.
type Spec struct {
	Name     string
	Formerly []string
	Channels []state.Channel
	Inline   bool // Inline is set if the graph shares even private channels with its parent.
	Nodes    []NodeSpec
	Edges    []EdgeSpec
	Routes   []RouteSpec
	Joins    []JoinSpec
}

// A NodeSpec is what the engine knows of a node besides its code.
type NodeSpec struct {
	Name     string
	Formerly []string
	Defer    bool
	Goto     []string // Goto lists where a task may go. Nil allows any node.

	// Calls lists the programs that the node says it invokes. If Subgraph is
	// set, the node does nothing but invoke the first.
	Calls    []*Program
	Subgraph bool

	// Items names the list that the node maps, if it is a map step.
	Items string

	// Arguments names the channels that those programs are known not to share.
	Arguments []string
}

// An EdgeSpec is an edge that always fires.
type EdgeSpec struct{ From, To string }

// A RouteSpec is a choice among Targets, made by One or by Many.
type RouteSpec struct {
	From    string
	Targets []string
	One     func(state.Reader) string
	Many    func(r state.Reader, pick func(Target))
}

// A JoinSpec is a join, by name.
type JoinSpec struct {
	From []string
	To   string
}

// Compile checks a spec. It returns as much of the program as makes sense, and
// every mistake.
func Compile(spec *Spec) (*Program, []error) {
	c := compiler{Program: &Program{Name: spec.Name, Formerly: spec.Formerly, Start: Placeholder(Start), byName: map[string]*Node{}}}
	if spec.Name == "" {
		c.errorf("the graph has no name")
	}
	c.addChannels(spec.Channels)
	c.Schema.Inline = spec.Inline
	c.addNodes(spec.Nodes)
	c.addFormerNames()
	for _, e := range spec.Edges {
		c.addEdge(e)
	}
	for _, r := range spec.Routes {
		c.addRoute(r)
	}
	for _, j := range spec.Joins {
		c.addJoin(j)
	}
	fromStart := func(e EdgeSpec) bool { return e.From == Start }
	if len(c.Start.Routes) == 0 && !slices.ContainsFunc(spec.Edges, fromStart) {
		c.errorf("there is no entry: add an edge or a route from graph.Start")
	}
	return c.Program, c.errs
}

// A compiler builds a program and collects its mistakes.
type compiler struct {
	*Program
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
	c.errs = append(c.errs, errs...)
	c.Schema = schema
	c.Unstorable = errors.Join(schema.Storable()...)
}

func (c *compiler) addNodes(specs []NodeSpec) {
	for _, spec := range specs {
		switch name := spec.Name; {
		case c.byName[name] != nil:
			c.errorf("node %q is added twice", name)
			continue
		case name == Start || name == End || name == "*":
			c.errorf("node name %q is reserved", name)
		case name == "" || strings.ContainsAny(name, "|:"):
			c.errorf(`node name %q must not be empty or hold "|" or ":"`, name)
		}
		n := &Node{NodeSpec: spec}
		c.byName[n.Name] = n
		c.Nodes = append(c.Nodes, n)
	}
	slices.SortFunc(c.Nodes, func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })
	for i, n := range c.Nodes {
		n.Index = i
		for _, to := range n.Goto {
			c.target(fmt.Sprintf("Goto of node %q", n.Name), to)
		}
		for _, callee := range n.Calls {
			c.checkCallee(n, callee)
		}
	}
}

func (c *compiler) checkCallee(n *Node, callee *Program) {
	_, errs := callee.Schema.Shared(c.Schema, n.Arguments)
	for _, err := range errs {
		c.errorf("node %q runs graph %q: %w", n.Name, callee.Name, err)
	}
	if callee.Unstorable != nil {
		err := fmt.Errorf("node %q runs graph %q: %w", n.Name, callee.Name, callee.Unstorable)
		c.Unstorable = errors.Join(c.Unstorable, err)
	}
}

// source returns the node that something leaves from, or nil after an error.
func (c *compiler) source(what, name string) *Node {
	switch {
	case name == Start:
		return c.Start
	case name == End:
		c.errorf("%s: nothing can follow graph.End", what)
	case c.byName[name] == nil:
		c.errorf("%s: unknown node %q", what, name)
	}
	return c.byName[name]
}

// target returns the node that something leads to, or nil for End or after an error.
func (c *compiler) target(what, name string) *Node {
	switch {
	case name == Start:
		c.errorf("%s: nothing can lead to graph.Start", what)
	case name != End && c.byName[name] == nil:
		c.errorf("%s: unknown node %q", what, name)
	}
	return c.byName[name]
}

func (c *compiler) addEdge(e EdgeSpec) {
	what := fmt.Sprintf("edge from %q to %q", e.From, e.To)
	from := c.source(what, e.From)
	to := c.target(what, e.To)
	switch {
	case from == nil:
	case to == nil:
		from.Ends = true
	default:
		from.Edges = append(from.Edges, to)
	}
}

func (c *compiler) addRoute(spec RouteSpec) {
	what := fmt.Sprintf("route from %q", spec.From)
	if spec.One == nil && spec.Many == nil {
		c.errorf("%s has no function", what)
	}
	if len(spec.Targets) == 0 {
		c.errorf("%s lists no targets: name the nodes that it may pick", what)
	}
	route := Route{RouteSpec: spec}
	for _, to := range spec.Targets {
		route.Nodes = append(route.Nodes, c.target(what, to))
	}
	from := c.source(what, spec.From)
	if from != nil {
		from.Routes = append(from.Routes, route)
	}
}

func (c *compiler) addJoin(spec JoinSpec) {
	what := fmt.Sprintf("join into %q", spec.To)
	join := &Join{From: slices.Compact(slices.Sorted(slices.Values(spec.From))), To: c.target(what, spec.To)}
	if len(join.From) == 0 || spec.To == End {
		c.errorf("%s needs sources and a node to run", what)
	}
	for _, other := range c.Joins {
		if other.To == join.To {
			join.Nth++
		}
	}
	for i, name := range join.From {
		from := c.source(what, name)
		if from != nil {
			from.Arrivals = append(from.Arrivals, Arrival{Join: len(c.Joins), Source: i})
		}
	}
	c.Joins = append(c.Joins, join)
}
