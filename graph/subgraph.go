package graph

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/state"
)

// A SubgraphOption is a [NodeOptions], or a link from [In] or [Out].
type SubgraphOption interface{ addTo(*subgraph) }

// A subgraph is the definition of a node that runs a graph.
type subgraph struct {
	graph           *Graph
	options         []NodeOptions
	inputs, outputs []link
}

// A link joins a channel of a graph to one of its subgraph.
type link struct {
	parent, child state.Channel
	output        bool
}

func (o NodeOptions) addTo(s *subgraph) { s.options = append(s.options, o) }

func (l link) addTo(s *subgraph) {
	if l.output {
		s.outputs = append(s.outputs, l)
	} else {
		s.inputs = append(s.inputs, l)
	}
}

// In starts a subgraph's channel with what one of its parent holds. What the subgraph
// then writes to it is not handed back.
func In[C state.Channel](parent, child C) SubgraphOption { return link{parent: parent, child: child} }

// Out writes what a subgraph's channel ends with to one of its parent, as a node would: a
// value is set, and a reducer's result or the items of any other kind are added. A channel
// that was not written writes nothing. The subgraph's channel starts empty, unless an [In]
// fills it. If that In links the same two channels, the result replaces the parent's.
func Out[C state.Channel](child, parent C) SubgraphOption {
	return link{parent: parent, child: child, output: true}
}

// Subgraph adds a node that runs g as a child, with name as its [Options.Key]. The two share
// the channels that both declare, apart from those of g that [In] and [Out] link.
func (b *Builder) Subgraph(name string, g *Graph, opts ...SubgraphOption) {
	s := &subgraph{graph: g}
	for _, o := range opts {
		if o != nil {
			o.addTo(s)
		}
	}
	n := node{NodeOptions: b.oneSet(name, s.options), name: name, fn: s.run, subgraph: true}
	n.Calls = append([]*Graph{g}, n.Calls...)
	for _, l := range slices.Concat(s.inputs, s.outputs) {
		if err := s.check(l); err != nil {
			b.Fail(fmt.Errorf("node %q: %w", name, err))
			continue
		}
		b.Require(name, l.parent)
		b.requireOf(g, name, l.child)
		n.arguments = append(n.arguments, l.child.Name())
	}
	b.nodes = append(b.nodes, n)
}

// requireOf is [Builder.Require] for a graph that the node runs. A nil one is reported elsewhere.
func (b *Builder) requireOf(g *Graph, node string, channels ...state.Channel) {
	if g != nil {
		b.required = append(b.required, requirement{node: node, graph: g, channels: channels})
	}
}

// check returns what is wrong with one of the subgraph's links.
func (s *subgraph) check(l link) error {
	parent, child := channel.DefOf(l.parent), channel.DefOf(l.child)
	switch {
	case parent == nil || child == nil:
		return errors.New("a linked channel was not made with a constructor of package state")
	case !channel.SameType(l.parent, l.child):
		return fmt.Errorf("channel %q is a %s, and cannot be linked to %q, a %s", parent.Name, parent, child.Name, child)
	}
	for _, other := range s.inputs {
		if !l.output && sameChannel(other.child, l.child) && !sameChannel(other.parent, l.parent) {
			return fmt.Errorf("channel %q of the subgraph has two inputs: keep one", child.Name)
		}
	}
	return nil
}

func sameChannel(a, b state.Channel) bool {
	first, second := channel.DefOf(a), channel.DefOf(b)
	return first != nil && second != nil && first.Name == second.Name
}

func (s *subgraph) run(ctx context.Context, t *Task) error {
	var in Input
	if len(s.inputs)+len(s.outputs) > 0 {
		in = With(func(w state.Writer) { s.writeInput(w, t) })
	}
	out, err := s.graph.Invoke(ctx, in, Options{Key: t.code.name})
	if err != nil {
		return err
	}
	for _, l := range s.outputs {
		roundTrip := slices.ContainsFunc(s.inputs, func(other link) bool {
			return sameChannel(other.parent, l.parent) && sameChannel(other.child, l.child)
		})
		channel.Transfer(t, l.parent, out, l.child, roundTrip)
	}
	return nil
}

// writeInput writes every linked channel, which makes it the subgraph's own.
func (s *subgraph) writeInput(w state.Writer, parent state.Reader) {
	for _, l := range s.outputs {
		channel.Empty(w, l.child)
	}
	for _, l := range s.inputs {
		channel.Empty(w, l.child)
		channel.Transfer(w, l.child, parent, l.parent, true)
	}
}
