package graph

import (
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/state"
)

// Options say where and how one call runs.
type Options struct {
	// Thread is where the run is saved: up to 256 bytes of text. It is
	// required with a checkpointer. Inside a node, leave it empty to run as a
	// child; setting it starts an independent run.
	Thread string

	// Namespace and Checkpoint address a point in the thread's history; see
	// [Snapshot.At]. Empty means the outermost graph, and 0 its newest. See also [Origin].
	Namespace  string
	Checkpoint uint64

	// Abandon lets new input drop the thread's unfinished work. The writes of
	// finished tasks are kept.
	Abandon bool

	// Key tells apart the child runs of one task, so that each finds its own
	// checkpoints when the task restarts. The default is the graph's name. A
	// child that has started continues, if it is given the same input. With
	// another it starts afresh, unless it waits for an answer or has started an
	// effect, which is [ErrChanged].
	Key string

	// Name replaces the graph's name for this run, in [Task.Graph],
	// [Snapshot.Usage] and traces.
	Name string

	// Formerly lists the keys and names that earlier builds gave this child run.
	Formerly []string

	// Private lists channels that this child run, and those below it, do not share with
	// its parent. They start empty and are not handed back. The child need not declare them.
	Private []state.Channel

	// FromState says that a child run's input is made from its task's state alone. Unless
	// that is edited, the child then goes on even if a new build would make other input.
	FromState bool

	// These are stored with a new run, and restored when it is continued. Each
	// that is set replaces the stored one, or else the graph's [Config]. That
	// goes for each field of Budget, and for each label, on its own.
	StepLimit, Concurrency  int
	Budget                  Budget
	PauseBefore, PauseAfter []string
	Labels                  map[string]string

	// Events selects what [Graph.Stream] yields. Zero means everything.
	Events EventKind

	// The rest apply to the outermost run, and children follow it.

	// Principal says who makes this call. With new input that is who the run
	// acts for, to its end; see [Task.Principal]. With [Resume] it is who gives
	// the answers; see [Decision].
	Principal string

	// Context is stored with a new run, and cannot change afterwards. See [Context].
	Context ContextValue

	// KeepUsage makes new input go on from the usage of the thread's latest run, so
	// that it gets only what is left of its budget. If nothing is, the input is refused
	// with [ErrBudget].
	KeepUsage bool

	// Durability says when the run waits for the checkpointer.
	Durability Durability

	// Drain, once closed, stops the run and its children at their next step
	// boundary with [ErrDrained]. It cancels nothing.
	Drain <-chan struct{}

	// Metadata is merged into the thread's; see [checkpoint.Query].
	Metadata map[string]string

	// Claim, if set, is a claim on Thread that the caller holds and will
	// release, such as a takeover. Otherwise the call takes a plain one.
	Claim checkpoint.Claim

	// Tracer, if set, is told of each run, task and model call.
	Tracer Tracer
}

// Durability says when a run waits for its checkpointer. Every mode stores
// the same history, and stores it all before the call returns.
type Durability uint8

const (
	// Sync saves each result before anything depends on it or hears of it.
	Sync Durability = iota
	// Async saves in the background. A kill may lose the latest steps, which
	// then run again.
	Async
	// Exit saves when the call ends. A kill loses the call.
	Exit
)
