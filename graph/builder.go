package graph

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/graph/internal/program"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// The ends of a graph. An edge from Start names a node to run on new input;
// one to End finishes its branch, as having no edge does.
const (
	Start = program.Start
	End   = program.End
)

// A Builder collects a graph's definition. Its methods may be called in any
// order, and [Builder.Compile] reports their mistakes.
type Builder struct {
	spec  program.Spec // spec has everything but the nodes.
	nodes []node
	errs  []error

	required []requirement
}

// A requirement is channels that a node uses in a graph. A nil graph stands for the node's own.
type requirement struct {
	node     string
	graph    *Graph
	channels []state.Channel
}

// A node is the code and options of a node, which its program leaves out.
type node struct {
	NodeOptions
	name     string
	fn       func(context.Context, *Task) error
	subgraph bool // subgraph is set if the node only runs the first of its Calls.

	// mapped names the list of a [Map], in the node whose subgraph runs the items.
	mapped string

	// arguments names the channels that the node's children do not share with it.
	arguments []string

	// items is the list of a [Map], in the node that runs once for each item.
	items state.Channel
}

// New starts a graph whose state is the given channels.
func New(name string, channels ...state.Channel) *Builder {
	return &Builder{spec: program.Spec{Name: name, Channels: slices.Clone(channels)}}
}

// NodeOptions are the optional settings of a node.
type NodeOptions struct {
	// Goto lists where the node may go with [Task.Goto] and [Task.Send], for
	// Compile to check and [Graph.Mermaid] to draw. Nil allows any node.
	Goto []string

	// Calls lists graphs that the node invokes. They run without being
	// listed; listing has their channels checked by Compile, has them drawn,
	// and lets [Graph.Update] reach into their runs.
	Calls []*Graph

	// Models lists those that the node calls. They work without being listed;
	// listing has Compile check that a [Budget] on cost has their prices.
	Models []model.Model

	// Defer holds the node back, once triggered, until nothing else is left
	// to run. A Send to it is not held back.
	Defer bool

	// Concurrency is how many of the node's tasks in one step run at once. Zero
	// leaves that to [Config.Concurrency], which also holds.
	Concurrency int

	// Retry says when a failed attempt is made again.
	Retry Retry

	// Timeout limits each attempt. It cancels the context; when the node has
	// returned, its writes are discarded and it fails with [ErrTimeout].
	Timeout time.Duration

	// OnError runs in the node's place once it has failed for good. The
	// node's edges, routes and joins do not fire, so use [Task.Goto] to go on.
	// The failure is saved first: after a restart only OnError runs again,
	// with an error that has the same text, and in which errors.Is finds the same
	// sentinels. Its waits are its own. It does not handle [ErrChanged].
	//
	// A failure that is [Task.Resumable] also keeps its cause. If OnError fails
	// to handle that, as by returning it, a resume runs the node again.
	OnError func(ctx context.Context, t *Task, err error) error

	// Failures, if it is set, collects the node's tasks that fail for good, and the
	// run goes on as if they had finished with no other writes. A failure that is
	// [Task.Resumable] still stops the run. OnError comes first.
	Failures state.ListChannel[Failure]

	// OnConflict is called as a step commits, if a task of this node wrote
	// what an earlier task also wrote. The later write stands unless the
	// function writes something else. Without it the task fails with
	// [ErrConflict]. It may only read and write state.
	OnConflict func(t *Task, c Conflict) error

	// OnAbandon is called for each unfinished task of this node that
	// [Options.Abandon] drops. Its writes are applied before the new input.
	// It may read and write state, and look at questions and effects. In a child
	// it is called only if the child is a subgraph or in its caller's Calls, and
	// its writes are dropped with the child.
	OnAbandon func(ctx context.Context, t *Task) error

	// Formerly lists the node's earlier names. Work, joins, breakpoints and queued
	// inputs that were saved under one of them go on with this node.
	Formerly []string

	// Check is called by [Graph.CheckThread] for each unfinished task of this node. It
	// returns why the node could not go on with that, usually an [ErrChanged]. It may
	// read state, and look at questions, effects and children.
	Check func(ctx context.Context, t *Task) error
}

// Node adds a node, with at most one set of options. Its name may not hold
// "|" or ":".
func (b *Builder) Node(name string, fn func(context.Context, *Task) error, opts ...NodeOptions) {
	b.nodes = append(b.nodes, node{NodeOptions: b.oneSet(name, opts), name: name, fn: fn})
}

// oneSet returns the options of a node, of which there may be one set or none.
func (b *Builder) oneSet(name string, opts []NodeOptions) NodeOptions {
	if len(opts) == 0 {
		return NodeOptions{}
	}
	if len(opts) > 1 {
		b.Fail(fmt.Errorf("node %q has %d sets of options: merge them", name, len(opts)))
	}
	return opts[0]
}

// Fail gives [Builder.Compile] a mistake to report. It is for functions that add nodes.
func (b *Builder) Fail(err error) { b.errs = append(b.errs, err) }

// Require makes it a mistake if the graph does not declare channels that a node uses.
func (b *Builder) Require(node string, channels ...state.Channel) {
	b.required = append(b.required, requirement{node: node, channels: channels})
}

// Edge runs to in the step after from. All of a node's edges fire. A node
// that several edges trigger in one step runs once.
func (b *Builder) Edge(from, to string) {
	b.spec.Edges = append(b.spec.Edges, program.EdgeSpec{From: from, To: to})
}

// Route runs the one of targets that fn picks, in the step after from. Fn is
// part of from's task: it sees that task's writes but not its siblings', and
// if it panics or picks something else, the task fails. It must not keep its
// argument.
func (b *Builder) Route(from string, fn func(state.Reader) string, targets ...string) {
	b.spec.Routes = append(b.spec.Routes, program.RouteSpec{From: from, Targets: slices.Clone(targets), One: fn})
}

// Fanout is like Route for any number of picks, each a [Goto] or a [Send].
func (b *Builder) Fanout(from string, fn func(state.Reader) []Target, targets ...string) {
	route := program.RouteSpec{From: from, Targets: slices.Clone(targets)}
	if fn != nil {
		route.Many = func(r state.Reader, pick func(program.Target)) {
			for _, to := range fn(r) {
				pick(to.spec)
			}
		}
	}
	b.spec.Routes = append(b.spec.Routes, route)
}

// Join runs to once every node of from has finished, in whatever steps, and
// then starts to wait again. A run that ends while it waits for some of them
// returns a [JoinError].
func (b *Builder) Join(from []string, to string) {
	b.spec.Joins = append(b.spec.Joins, program.JoinSpec{From: slices.Clone(from), To: to})
}

// A Target is somewhere to go next.
type Target struct{ spec program.Target }

// Goto triggers node as an edge would.
func Goto(node string) Target { return Target{program.Target{Node: node}} }

// Send makes a task of its own for node, however many others there are. The
// task sees the state, except that each channel that args write holds only
// what they wrote. Nothing else sees args.
func Send(node string, args ...state.Update) Target {
	return Target{program.Target{Node: node, Send: true, Args: args}}
}
