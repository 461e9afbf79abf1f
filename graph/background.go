package graph

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// ErrNoQueue means that a graph with [Config.Background] was called directly.
var ErrNoQueue = errors.New("an agent with background subagents must be a graph of a queue, which runs their tasks: submit the run instead of invoking it")

// Background returns the graphs of [Config.Background] as a queue runs them. Each has
// g's checkpointer, and inherits its prices and step limit as a child would. Each runs
// only on the thread of a background task, and shares the budget of that task's parent.
func (g *Graph) Background() map[string]*Graph { return maps.Clone(g.background) }

// Settings returns those of the outermost run. Do not change them.
func (t *Task) Settings() Run { return t.run.session.settings }

// declareBackground makes the graphs that Background returns.
func (g *Graph) declareBackground() error {
	var errs []error
	for i := range g.nodes {
		for _, callee := range g.nodes[i].Calls {
			if callee.background != nil {
				errs = append(errs, errNestedBackground(callee))
			}
		}
	}
	if len(g.config.Background) == 0 {
		return errors.Join(errs...)
	}
	g.config.NeedsInbox = true
	g.background = map[string]*Graph{}
	for _, name := range slices.Sorted(maps.Keys(g.config.Background)) {
		task := g.config.Background[name]
		switch {
		case task == nil:
			errs = append(errs, fmt.Errorf("the background graph %q is nil", name))
		case task.background != nil:
			errs = append(errs, errNestedBackground(task))
		default:
			g.background[name] = task.under(g)
			g.unpriced = append(g.unpriced, unpriced(task.unpriced, g.config.Prices)...)
		}
	}
	return errors.Join(errs...)
}

func errNestedBackground(g *Graph) error {
	return fmt.Errorf("graph %q starts background tasks, so it cannot run inside another: their reports would have no conversation to come back to", g.Name())
}

// under returns a copy of g for the background tasks of parent.
func (g *Graph) under(parent *Graph) *Graph {
	config := g.config
	config.Checkpointer = parent.config.Checkpointer
	config.Prices = overlay(parent.config.Prices, config.Prices)
	config.Labels = overlay(parent.config.Labels, config.Labels)
	config.StepLimit = cmp.Or(config.StepLimit, parent.config.StepLimit)
	config.Version = parent.config.Version
	return &Graph{config: config, program: g.program, nodes: g.nodes, unpriced: g.unpriced, signals: g.signals, parent: parent}
}
