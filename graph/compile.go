package graph

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/program"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/state"
)

// Compile checks the definition and returns the graph, or every mistake in it.
func (b *Builder) Compile(config Config) (*Graph, error) {
	config.Labels = maps.Clone(config.Labels)
	config.Prices = maps.Clone(config.Prices)
	config.PauseBefore = slices.Clone(config.PauseBefore)
	config.PauseAfter = slices.Clone(config.PauseAfter)
	g := &Graph{config: config}

	errs := slices.Clone(b.errs)
	spec := b.spec
	spec.Formerly = slices.Clone(config.Formerly)
	for _, n := range b.nodes {
		errs = append(errs, n.check())
		n.Calls = slices.DeleteFunc(slices.Clone(n.Calls), func(callee *Graph) bool { return callee == nil })
		n.Goto = slices.Clone(n.Goto)
		n.Formerly = slices.Clone(n.Formerly)
		spec.Nodes = append(spec.Nodes, n.spec())
		g.addNode(n)
	}
	slices.SortFunc(g.nodes, func(a, b node) int { return cmp.Compare(a.name, b.name) })

	compiled, mistakes := program.Compile(&spec)
	g.program = compiled
	errs = append(errs, mistakes...)
	errs = append(errs, b.checkRequired(g))
	errs = append(errs, g.declareSignals())
	errs = append(errs, g.declareBackground())
	errs = append(errs, g.checkConfig())
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("graph %q: %w", spec.Name, err)
	}
	if len(config.PauseBefore)+len(config.PauseAfter)+len(g.signals) > 0 || g.config.NeedsInbox || g.config.NeedsStore {
		g.config.NeedsCheckpointer = true
	}
	return g, nil
}

func (n *node) check() error {
	switch {
	case n.fn == nil:
		return fmt.Errorf("node %q has no function", n.name)
	case n.Timeout < 0 || !n.Retry.valid():
		return fmt.Errorf("node %q has a negative Timeout or Retry setting", n.name)
	case n.Concurrency < 0:
		return fmt.Errorf("node %q has a negative Concurrency", n.name)
	case slices.Contains(n.Calls, nil):
		return fmt.Errorf("node %q has a nil graph", n.name)
	}
	return nil
}

// checkRequired returns an error for each channel that a node uses and a graph does not
// declare. Built is the builder's own graph.
func (b *Builder) checkRequired(built *Graph) error {
	required := slices.Clone(b.required)
	for _, n := range b.nodes {
		if n.collects() {
			required = append(required, requirement{node: n.name, channels: []state.Channel{n.Failures}})
		}
	}
	var errs []error
	for _, r := range required {
		g := cmp.Or(r.graph, built)
		for _, c := range r.channels {
			_, err := g.program.Schema.Slot(channel.DefOf(c))
			if err != nil && g != built {
				err = fmt.Errorf("graph %q: %w", g.Name(), err)
			}
			if err != nil {
				errs = append(errs, fmt.Errorf("node %q: %w", r.node, err))
			}
		}
	}
	return errors.Join(errs...)
}

func (n *node) spec() program.NodeSpec {
	spec := program.NodeSpec{Name: n.name, Formerly: n.Formerly, Defer: n.Defer, Goto: n.Goto, Subgraph: n.subgraph, Items: n.mapped, Arguments: n.arguments}
	for _, callee := range n.Calls {
		spec.Calls = append(spec.Calls, callee.program)
	}
	return spec
}

// addNode adds a node's code, and takes on what its models and graphs need.
func (g *Graph) addNode(n node) {
	g.nodes = append(g.nodes, n)
	var models []string
	for _, m := range n.Models {
		models = append(models, modelNames(m)...)
	}
	for _, callee := range n.Calls {
		models = append(models, callee.unpriced...)
		if callee.config.NeedsCheckpointer {
			g.config.NeedsCheckpointer = true
		}
		if callee.config.NeedsInbox {
			g.config.NeedsInbox = true
		}
		if callee.config.NeedsStore {
			g.config.NeedsStore = true
		}
	}
	g.unpriced = append(g.unpriced, unpriced(models, g.config.Prices)...)
}

func (g *Graph) checkConfig() error {
	c := &g.config
	errs := []error{g.checkLimits(&Options{
		StepLimit:   c.StepLimit,
		Concurrency: c.Concurrency,
		Budget:      c.Budget,
		PauseBefore: c.PauseBefore,
		PauseAfter:  c.PauseAfter,
	})}
	for _, name := range slices.Sorted(maps.Keys(c.Prices)) {
		errs = append(errs, checkPrice(name, c.Prices[name]))
	}
	if c.Version < 0 {
		errs = append(errs, errors.New("Config.Version must not be negative"))
	}
	if c.Budget.Cost > 0 {
		errs = append(errs, checkPriced(g.unpriced, c.Prices))
	}
	if c.Checkpointer != nil {
		errs = append(errs, g.program.Unstorable, g.checkInboxNeeds(c.Checkpointer), g.checkStoreNeeds(c.Checkpointer))
	}
	if nilPointer(c.Checkpointer) {
		errs = append(errs, fmt.Errorf("Config.Checkpointer is a nil %T: open it first, or leave the field unset", c.Checkpointer))
	}
	return errors.Join(errs...)
}
