package graph

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

const defaultStepLimit = 10_000

// A run is one graph at work: the outermost, or a child. Between steps only
// the goroutine in loop touches it; during one, tasks read it.
type run struct {
	graph   *Graph
	session *session

	// Its place in the thread.
	namespace string
	log       string
	outer     *run         // the parent; nil for the outermost
	base      *record.Base // likewise
	up        []int32      // for each slot, the parent's that it shares, or -1
	depth     int

	// Its settings for this call.
	name                    string
	stepLimit, concurrency  int
	budget                  Budget
	pauseBefore, pauseAfter []string
	labels                  map[string]string
	streams                 []*stream
	wanted                  EventKind // by any of streams

	// Its newest checkpoint.
	stamp
	values   []any          // constant during a step, and then reused
	foreign  channel.Stored // saved channels that the graph no longer declares
	owed     []channel.Op   // a child's writes to shared channels
	tasks    []pending
	joins    []joinProgress
	deferred []int
	exit     *exit
	held     bool  // at a breakpoint
	changed  error // why tasks that were loaded cannot run

	// What it would cost to load the checkpoint, and what its state takes.
	replayCost atomic.Int64
	liveCost   int   // when last measured
	grown      []int // by slot, since then, for as long as items were only added

	compactAt int // len(owed) at which to compact it

	// Memory that one step leaves for the next.
	spareValues []any
	spare       []pending
	due         []int
	outcomes    []outcome // for each of tasks
	blanks      []Task
	batch       int // how many blanks were last made

	mu     sync.Mutex
	locals []local
}

// A stamp identifies a checkpoint.
type stamp struct {
	seq, parent uint64
	salt        uint64
	step        int
	source      record.Source
	time        int64
}

// A target is a resolved [Target].
type target struct {
	node *node
	send bool
	args []channel.Op
}

// A pending is a task of the current step, across its attempts.
type pending struct {
	target
	status record.Status
	err    error    // why it failed or stopped
	result *outcome // its successful attempt, once Done
	seq    uint64   // of the record that holds result, or 0
	memo   *memo
}

// An exit ends a child run. Its targets are in the parent's graph.
type exit struct{ targets []target }

func (s *session) newRun(g *Graph) *run {
	return &run{graph: g, session: s, values: make([]any, len(g.schema.Defs)), stamp: stamp{step: -1}}
}

// configure settles the run's settings for one call. Caller is the task of which
// it is a child, if any.
func (r *run) configure(caller *Task, opts *Options, events *stream) error {
	c := &r.graph.config
	r.name = cmp.Or(opts.Name, r.graph.name)
	r.stepLimit, r.labels, r.streams, r.wanted = defaultStepLimit, nil, nil, 0
	if o := r.outer; o != nil {
		r.stepLimit, r.streams, r.wanted = o.stepLimit, o.streams, o.wanted
		r.labels, _ = caller.labels()
	}
	r.stepLimit = cmp.Or(opts.StepLimit, c.StepLimit, r.stepLimit)
	r.concurrency = cmp.Or(opts.Concurrency, c.Concurrency)
	r.budget = cmp.Or(opts.Budget, c.Budget)
	r.labels = overlay(overlay(r.labels, c.Labels), opts.Labels)
	if events != nil {
		r.streams, r.wanted = append(slices.Clip(r.streams), events), r.wanted|events.kinds
		events.labels = r.labels
	}
	r.pauseBefore, r.pauseAfter = c.PauseBefore, c.PauseAfter
	if opts.PauseBefore != nil {
		r.pauseBefore = opts.PauseBefore
	}
	if opts.PauseAfter != nil {
		r.pauseAfter = opts.PauseAfter
	}
	switch {
	case r.session.saved() && r.graph.unstorable != nil:
		return fmt.Errorf("graph %q: %w", r.name, r.graph.unstorable)
	case !r.session.saved() && (c.NeedsCheckpointer || len(r.pauseBefore)+len(r.pauseAfter) > 0):
		return fmt.Errorf("graph %q can pause, and a pause must be saved: %w", r.name, ErrNoCheckpointer)
	}
	return nil
}

// overlay returns under with over on top, changing neither.
func overlay(under, over map[string]string) map[string]string {
	if len(over) == 0 {
		return under
	}
	if len(under) == 0 {
		return over
	}
	merged := maps.Clone(under)
	maps.Copy(merged, over)
	return merged
}

// loop runs steps until none is left or the run must stop.
func (r *run) loop(ctx context.Context) (err error) {
	if r.session.tracer != nil {
		var end func(error)
		ctx, end = r.traceWork(ctx, SpanRun, r.name)
		defer func() { end(err) }()
	}
	r.emitValues()
	for steps := 0; len(r.tasks) > 0; steps++ {
		switch {
		case r.held:
			return ErrPaused
		case ctx.Err() != nil:
			return cancelled(ctx)
		case r.session.draining():
			return ErrDrained
		case steps == r.stepLimit:
			return r.outOfSteps()
		}
		if err := r.superstep(ctx); err != nil {
			return err
		}
	}
	r.retire()
	if open := r.openJoins(); open != nil {
		return &JoinError{open}
	}
	return nil
}

func (r *run) outOfSteps() error {
	return fmt.Errorf("graph %q: %w: %d steps ran and %q is next: raise StepLimit if this is no endless loop", r.name, ErrStepLimit, r.stepLimit, r.next())
}

// next returns the distinct nodes of the unfinished tasks.
func (r *run) next() []string {
	var names []string
	for i := range r.tasks {
		if p := &r.tasks[i]; p.status != record.Done && !slices.Contains(names, p.node.name) {
			names = append(names, p.node.name)
		}
	}
	return names
}
