// Package graphtest tests workflows and their parts.
//
// [Node] and [Tool] run one function with no graph around it, and [Start] runs a whole
// graph. Each returns a [Run], which takes answers and signals. Inside [synctest.Test] the
// clock is fake, and [Run.Advance] moves it. [CheckCrashes] crashes a graph at every save,
// and reports the effects that repeat.
package graphtest

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/solo"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// A Run is a thread under test. Its fields say how the latest call ended.
type Run struct {
	// State has the channels, the status, and the questions and waits at any depth.
	State *graph.Snapshot

	// Err is why the run failed. A call that is refused fails the test instead.
	Err error

	// Writes has only what a [Node] or a [Tool] wrote, and Targets where it asked to go.
	// They are empty until it has finished.
	Writes  state.Reader
	Targets []Target

	// Result is what the model would read of a [Tool]'s call, once that has finished.
	Result model.Message

	t      testing.TB
	graph  *graph.Graph
	thread string

	// alone names the node that runs alone, if one does.
	alone string
}

// A Target is somewhere that a node asked to go.
type Target struct {
	Node string // Node is empty for an Exit that names none.
	Send bool
	Exit bool // Exit is set if the node ended its graph, to go there in the parent's.

	// Args has the arguments of a Send.
	Args state.Reader
}

// Start runs g until it ends or pauses. If g has a checkpointer, the thread is "test"
// unless opts names another.
func Start(t testing.TB, g *graph.Graph, in graph.Input, opts graph.Options) *Run {
	t.Helper()
	r := &Run{t: t, graph: g}
	r.start(in, opts)
	return r
}

func (r *Run) start(in graph.Input, opts graph.Options) {
	r.t.Helper()
	if r.graph.Checkpointer() != nil {
		opts.Thread = cmp.Or(opts.Thread, "test")
	}
	r.thread = opts.Thread
	r.call(in, opts)
}

// Resume gives answers, if there are any, and runs on.
func (r *Run) Resume(answers ...graph.Answer) {
	r.t.Helper()
	r.call(graph.Resume(answers...), graph.Options{Thread: r.thread})
}

// Signal sends a signal, and runs on if a task waits for it.
func (r *Run) Signal(d graph.Delivery) {
	r.t.Helper()
	if err := r.graph.Signal(r.t.Context(), r.thread, d); err != nil {
		r.t.Fatal(err)
	}
	if slices.ContainsFunc(r.State.Waits, func(w graph.Wait) bool { return w.Kind == graph.WaitSignal }) {
		r.wake()
	}
}

// Advance moves the fake clock of [synctest.Test] on by d. As a queue would, it runs on at
// each time on the way at which a sleep, a timeout or a deadline ends.
func (r *Run) Advance(d time.Duration) {
	r.t.Helper()
	requireFakeClock(r.t)
	end := time.Now().Add(d)
	for r.Err == nil {
		due := r.State.Due()
		if due.IsZero() || due.After(end) {
			break
		}
		time.Sleep(time.Until(due))
		seq := r.State.Seq
		r.wake()
		if r.State.Seq == seq {
			break // A breakpoint holds the run.
		}
	}
	time.Sleep(time.Until(end))
}

func (r *Run) wake() {
	r.t.Helper()
	r.call(graph.Wake(), graph.Options{Thread: r.thread})
}

// requireFakeClock ends a test that would otherwise wait in real time.
func requireFakeClock(t testing.TB) {
	t.Helper()
	if !onFakeClock() {
		t.Fatal("graphtest: waiting needs a fake clock: wrap the test in synctest.Test")
	}
}

func onFakeClock() (fake bool) {
	defer func() { _ = recover() }() // Wait panics outside a bubble.
	synctest.Wait()
	return true
}

// call makes one call of the graph, and notes how it ended.
func (r *Run) call(in graph.Input, opts graph.Options) {
	r.t.Helper()
	var targets targetList
	ctx := r.t.Context()
	if r.alone != "" {
		ctx = solo.With(ctx, targets.add)
	}
	if err := r.stream(ctx, in, opts, &targets); err != nil {
		r.t.Fatalf("graphtest: the call was refused: %v", err)
	}
}

// stream returns only an error that kept the run from going on at all.
func (r *Run) stream(ctx context.Context, in graph.Input, opts graph.Options, targets *targetList) error {
	opts.Events = graph.EventUpdate
	for e, err := range r.graph.Stream(ctx, in, opts) {
		switch {
		case e.Kind == graph.EventUpdate && e.Namespace == "" && e.Node == r.alone:
			r.finishAlone(e.Update, targets)
		case e.Kind != graph.EventEnd && err == nil:
		case e.State == nil:
			return err
		default:
			r.State = e.State
			r.Err = err
		}
	}
	return nil
}

// A targetList collects the targets of a node, whose goroutines may each add some.
type targetList struct {
	mu  sync.Mutex
	all []Target
}

func (l *targetList) add(to solo.Target) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = append(l.all, Target(to))
}
