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
// fills it. If that In links the same two channels, the parent's gets only the changes.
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
	if !l.output {
		return checkStaysInternal(l.parent, l.child)
	}
	if parent.Kind == channel.Reduce && s.isRoundTrip(l) {
		return fmt.Errorf("reducer %q would get back what it gave to %q, and count it twice: keep only the Out link", parent.Name, child.Name)
	}
	return nil
}

func sameChannel(a, b state.Channel) bool {
	first, second := channel.DefOf(a), channel.DefOf(b)
	return first != nil && second != nil && first.Name == second.Name
}

// isRoundTrip reports whether an input links the same two channels as an output.
func (s *subgraph) isRoundTrip(output link) bool {
	return slices.ContainsFunc(s.inputs, func(input link) bool {
		return sameChannel(input.parent, output.parent) && sameChannel(input.child, output.child)
	})
}

// checkStaysInternal refuses to give what clients must not see to a child's channel that they can.
func checkStaysInternal(parent, child state.Channel) error {
	from, to := channel.DefOf(parent), channel.DefOf(child)
	if from == nil || to == nil || from.Access.Listed() || !to.Access.Listed() {
		return nil
	}
	return fmt.Errorf("channel %q is internal, and clients would see it in the child's %q: make that Internal too", from.Name, to.Name)
}

func (s *subgraph) run(ctx context.Context, t *Task) error {
	var in Input
	for _, l := range s.inputs {
		in = in.With(func(w state.Writer) { channel.Replace(w, l.child, t, l.parent) })
	}
	opts := Options{Key: t.code.name}
	for _, l := range s.outputs {
		opts.Private = append(opts.Private, l.child)
	}
	out, err := s.graph.Invoke(ctx, in, opts)
	if err != nil {
		return err
	}
	for _, l := range s.outputs {
		if s.isRoundTrip(l) {
			channel.AddChanges(t, l.parent, out, l.child)
		} else {
			channel.Add(t, l.parent, out, l.child)
		}
	}
	return nil
}
