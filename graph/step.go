package graph

import (
	"context"
	"errors"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/program"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
)

// none stands for no task.
const none = -1

// step runs the current tasks and, if all finish, commits them.
//
// Each task is saved as it ends, except the last, which shares the commit's
// write. A step with one task therefore costs one write.
func (r *run) step(ctx context.Context) error {
	last, culprit := r.runTasks(ctx)
	if err := r.session.thread.Err(); err != nil {
		return err
	}
	outcomes := r.outcomes()
	if !slices.Contains(outcomes, nil) {
		d := r.plan.Draft(outcomes)
		err := r.merge(d)
		if err == nil {
			return r.commitStep(d, last)
		}
		culprit = d.Culprit
		r.tasks[culprit].moveTo(failed, err)
		if culprit != last {
			r.report(culprit)
		}
	}
	if last != none {
		r.report(last)
	}
	return r.whyUnfinished(ctx, culprit)
}

// runTasks runs each runnable task to its end. It returns the last to end, which
// has not been reported, and the one whose failure stopped the others. Either
// may be none.
func (r *run) runTasks(ctx context.Context) (last, culprit int) {
	if len(r.tasks) > 1 {
		return runParallel(ctx, r)
	}
	if !r.tasks[0].runnable() {
		return none, none
	}
	r.execute(ctx, 0)
	if r.tasks[0].status == failed {
		return 0, 0
	}
	return 0, none
}

// merge applies the writes of a step whose tasks have all finished to d.
func (r *run) merge(d *planner.Draft) (err error) {
	defer catch(&err) // Reducers and conflict hooks run here.
	if err := d.Merge(resolver{r}); err != nil {
		return err
	}
	return d.Check()
}

// commitStep stores a merged step, announces it, and readies the next.
func (r *run) commitStep(d *planner.Draft, last int) error {
	// The commit holds the outcome of a lone task, unless that has decisions to
	// close or steering to take.
	var holder recorder.Holder
	if last != none && (len(r.tasks) > 1 || r.tasks[last].memo.hasQuestions() || r.tasks[last].memo.hasSteering()) {
		holder = r.save(last)
	}
	before, bases := r.log.Head, r.log.Bases
	r.commit(d, record.Step)
	if holder.Seq == 0 {
		holder = r.log.HeadHolder
	}
	err := r.session.thread.Sync()
	if err == nil && last != none {
		r.events.taskEnded(&before, bases, &holder, last, &r.tasks[last], r.plan.Scope.Schema)
	}
	r.beginStep()
	if err == nil {
		r.emitValues()
	}
	return err
}

// commit makes a checked draft the run's checkpoint, and queues its record.
func (r *run) commit(d *planner.Draft, source record.Source) {
	r.held = r.log.Commit(d, source, func() bool { return r.atBreakpoint(d, source) })
}

// beginStep gives the run a pending task for each target of its plan.
func (r *run) beginStep() {
	n := len(r.plan.Tasks)
	if n > cap(r.tasks) {
		r.tasks = make([]task, n)
	}
	r.tasks = r.tasks[:n]
	for i := range r.tasks {
		r.tasks[i].reset()
	}
}

// atBreakpoint reports whether the run must pause between the draft that it has
// just committed and its next step.
func (r *run) atBreakpoint(d *planner.Draft, source record.Source) bool {
	if !r.hasBreakpoints() || len(r.plan.Tasks) == 0 {
		return false
	}
	listed := func(names []string, n *program.Node) bool {
		return slices.ContainsFunc(names, n.Called) || slices.Contains(names, "*")
	}
	before := func(to planner.Target) bool { return listed(r.pauseBefore, to.Node) }
	after := func(o *planner.Outcome) bool { return listed(r.pauseAfter, o.Node) }
	return slices.ContainsFunc(r.plan.Tasks, before) || source == record.Step && slices.ContainsFunc(d.Outcomes, after)
}

// report saves how a task has ended, and then announces it.
func (r *run) report(i int) {
	holder := r.save(i)
	if r.session.thread.Sync() == nil {
		r.events.taskEnded(&r.log.Head, r.log.Bases, &holder, i, &r.tasks[i], r.plan.Scope.Schema)
	}
}

// save queues the record of how a task has ended.
func (r *run) save(i int) recorder.Holder {
	if !r.session.thread.Saved() {
		return recorder.Holder{}
	}
	k := &r.tasks[i]
	end := recorder.TaskEnd{Status: storedStatuses[k.status], Err: k.err, Outcome: k.result()}
	if k.memo != nil {
		end.Asked = k.memo.takeUnsaved()
		for _, q := range k.memo.openQuestions() {
			end.Open = append(end.Open, q.ID)
		}
		if k.status == done {
			end.Answered = k.memo.answersGiven(k.memo.lastEnded)
			end.Steering = k.memo.takeSteering()
		}
	}
	return r.log.SaveTask(i, &end)
}

// whyUnfinished returns the error of a step that has not committed.
func (r *run) whyUnfinished(ctx context.Context, culprit int) error {
	if err := r.session.thread.Err(); err != nil {
		return err
	}
	if culprit == none && ctx.Err() == nil {
		culprit = r.resumableFailure()
	}
	switch {
	case culprit != none:
		return r.nodeError(culprit, r.tasks[culprit].err)
	case !slices.ContainsFunc(r.tasks, func(k task) bool { return k.runnable() }):
		return ErrPaused
	case ctx.Err() != nil:
		return cancelled(ctx)
	}
	return ErrDrained // Nothing else stops a task.
}

// resumableFailure returns a task that failed without stopping the others, or
// none. Changed code ranks first, and an outage last, since only that passes by itself.
func (r *run) resumableFailure() int {
	culprit := none
	for i := range r.tasks {
		k := &r.tasks[i]
		switch {
		case k.status != failed || !r.resumable(k.err):
		case errors.Is(k.err, ErrChanged):
			return i
		case culprit == none || IsOutage(r.tasks[culprit].err) && !IsOutage(k.err):
			culprit = i
		}
	}
	return culprit
}
