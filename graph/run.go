package graph

import (
	"context"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
)

// A run schedules one graph's work in one call: the outermost graph's, or a
// child's. Between steps only the goroutine in loop touches it. During a step
// each task writes only its own entry of tasks.
//
// The exported [Run] is something else: the settings that a thread stores.
type run struct {
	session *session
	graph   *Graph

	// caller is the attempt that is running this run as its child, if any.
	caller *Task
	depth  int

	limits
	events emitter

	plan  *planner.Plan // plan has the state, and the targets of the next step.
	log   *recorder.Log
	tasks []task // tasks has the progress of each of those targets.

	// restoredAt is the moment that the run was restored at, if tasks had finished by then.
	restoredAt uint64

	// held is set while a breakpoint keeps the next step from starting.
	held bool

	// cancel cancels the tasks of the loop that is under way.
	cancel context.CancelCauseFunc

	finished []*planner.Outcome // finished is memory for [run.outcomes] to reuse.
	locals   locals
}

// setLog puts the run at the newest checkpoint of log, with no tasks.
func (r *run) setLog(log *recorder.Log) {
	r.log = log
	r.plan = log.Plan
	r.events.namespace = log.Namespace
}

// restore puts the run at a stored checkpoint, with the progress of its tasks.
func (r *run) restore(ctx context.Context, from *recorder.Restored) error {
	r.setLog(from.Log)
	r.held = from.Point.Held()
	r.tasks = make([]task, len(from.Outcomes))
	for i := range r.tasks {
		saved := &from.Point.Tasks[i]
		if saved.Status == record.Done {
			r.restoredAt = from.Point.Newest()
		}
		waiting := false
		if saved.Status == record.Paused {
			var err error
			waiting, err = r.session.thread.Waiting(ctx, saved)
			if err != nil {
				return err
			}
		}
		r.tasks[i] = restoredTask(saved, from.Outcomes[i], waiting)
	}
	return nil
}

// loop runs steps until none is left or the run must stop. It returns
// [ErrPaused] itself for a pause.
func (r *run) loop(ctx context.Context) error {
	if r.session.tracer != nil {
		return r.traceWork(ctx, SpanRun, r.name, r.runSteps)
	}
	return r.runSteps(ctx)
}

func (r *run) runSteps(ctx context.Context) error {
	ctx, r.cancel = context.WithCancelCause(ctx)
	defer r.cancel(nil)
	ctx = r.withMeter(ctx)
	r.emitValues()
	for steps := 0; len(r.tasks) > 0; steps++ {
		if err := r.checkNextStep(ctx, steps); err != nil {
			return err
		}
		if err := r.step(ctx); err != nil {
			return err
		}
	}
	return joinError(r.plan)
}

// checkNextStep returns why the run must stop after so many steps, if it must.
func (r *run) checkNextStep(ctx context.Context, steps int) error {
	switch {
	case r.held:
		return ErrPaused
	case ctx.Err() != nil:
		return cancelled(ctx)
	case r.session.draining():
		return ErrDrained
	case steps == r.stepLimit:
		return fmt.Errorf("graph %q: %w: %d steps ran and %q is next: raise StepLimit if this is no endless loop", r.name, ErrStepLimit, r.stepLimit, r.next())
	}
	return nil
}

// next returns the distinct nodes of the unfinished tasks.
func (r *run) next() []string {
	var names []string
	for i := range r.tasks {
		name := r.plan.Tasks[i].Node.Name
		if r.tasks[i].status != done && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// outcomes returns that of each task, or nil for one that is not done. The
// result is valid until the next call.
func (r *run) outcomes() []*planner.Outcome {
	r.finished = slices.Grow(r.finished[:0], len(r.tasks))
	for i := range r.tasks {
		r.finished = append(r.finished, r.tasks[i].result())
	}
	return r.finished
}

// code returns the node of task i.
func (r *run) code(i int) *node { return r.graph.code(r.plan.Tasks[i].Node) }

// parent returns the run that r is a child of, or nil.
func (r *run) parent() *run {
	if r.caller == nil {
		return nil
	}
	return r.caller.run
}
