package graph

import (
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/program"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/model"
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

	// NeedsInbox is the same for a graph that sleeps, or whose questions expire.
	// Compile then refuses a checkpointer that is not a [checkpoint.InboxSaver].
	NeedsInbox bool

	// NeedsStore is the same for a graph whose nodes use package store, and for a
	// [checkpoint.StoreSaver].
	NeedsStore bool

	// Signals lists those that the graph's nodes wait for. They need an inbox, and
	// pass to other graphs as NeedsCheckpointer does.
	Signals []AnySignal

	// Background has, by name, the graphs that this one's nodes start as background
	// tasks, for a queue to find. Package agent sets it.
	Background map[string]*Graph

	// StepLimit is how many steps one call may run. Zero means the parent's
	// limit, or 10,000.
	StepLimit int

	// Concurrency is how many tasks of a step run at once. Zero means all.
	Concurrency int

	// Budget limits the model calls of a run and its children.
	Budget Budget

	// Prices has those of models, by "provider:name", for [Usage.Cost]. Child
	// runs add theirs to it. A Budget on cost needs one for every model.
	Prices map[string]model.Price

	// PauseBefore and PauseAfter are breakpoints: the run pauses before a
	// step that has one of these nodes, or after it unless the run is over.
	// "*" stands for every node.
	PauseBefore, PauseAfter []string

	// Labels are put on the events of a run and its children.
	Labels map[string]string

	// Formerly lists the graph's earlier names, under which its runs as a child may
	// have been saved.
	Formerly []string

	// Version, if set, numbers the builds of an outermost graph. A thread that one has
	// worked on is refused by any with a lower number, with [ErrNewerBuild]. A run keeps
	// the version that it began with; see [Task.Version].
	Version int
}

// A Graph is a compiled workflow. Its definition is fixed, and any number of
// runs may use it at once.
type Graph struct {
	config  Config
	program *program.Program
	nodes   []node // nodes has the code of each of the program's, by index.

	// unpriced names the listed models, at any depth, that have no price here.
	unpriced []string

	// signals has those of the graph, and of the listed graphs at any depth, by name.
	signals map[string]signalType

	// background has the graphs of Config.Background, each with this one as its parent.
	background map[string]*Graph
	parent     *Graph

	// These save reading a recent thread again: its state, and its unfinished step.
	cache recorder.Cache
	steps record.Cache
}

// Name returns the name given to [New].
func (g *Graph) Name() string { return g.program.Name }

// FormerNames returns the graph's [Config.Formerly].
func (g *Graph) FormerNames() []string { return slices.Clone(g.program.Formerly) }

// Checkpointer returns the graph's [Config.Checkpointer].
func (g *Graph) Checkpointer() checkpoint.Saver { return g.config.Checkpointer }

// Declares reports whether the graph has the channel c.
func (g *Graph) Declares(c state.Channel) bool {
	_, err := g.program.Schema.Slot(channel.DefOf(c))
	return err == nil
}

// code returns the code of one of the program's nodes. A node that has been
// removed has none.
func (g *Graph) code(n *program.Node) *node {
	if n.Index < 0 {
		return &node{name: n.Name}
	}
	return &g.nodes[n.Index]
}

// find returns the graph whose program is p: g, or one that it lists at any depth.
func (g *Graph) find(p *program.Program) *Graph {
	if g.program == p {
		return g
	}
	for i := range g.nodes {
		for _, callee := range g.nodes[i].Calls {
			found := callee.find(p)
			if found != nil {
				return found
			}
		}
	}
	return nil
}
