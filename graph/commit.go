package graph

import (
	"math/rand/v2"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// commit turns a step whose tasks have all finished into the next checkpoint.
// Last is the task that is not yet concluded, or -1. If the step cannot
// commit, commit changes nothing and returns the task at fault; else -1.
func (r *run) commit(last int) (blamed int, err error) {
	d := draft{source: record.Step}
	if blamed, err = r.merge(&d); err == nil {
		blamed, err = r.check(&d)
	}
	if err != nil {
		return blamed, err
	}
	if last >= 0 && len(r.tasks) > 1 && r.session.saved() {
		r.saveTask(last)
	}
	before, finished := r.stamp, r.tasks
	r.advance(&d)
	if err := r.session.sync(); err != nil {
		return -1, err
	}
	if r.wanted != 0 {
		if last >= 0 {
			r.emitOutcome(&finished[last], last, &before)
		}
		r.emitValues()
	}
	return -1, nil
}

// stride commits the commonest step in place: one task that leads to one more,
// in a run that nothing records or watches. It reports whether this is such a
// step. Commit would come to the same checkpoint.
func (r *run) stride() bool {
	p := &r.tasks[0]
	out, n := p.result, p.node
	if out == nil || r.wanted != 0 || r.session.saved() || out.view.Folds() ||
		out.handled || out.exit != nil || len(n.arrivals) > 0 || len(n.edges)+len(out.next) != 1 {
		return false
	}
	var to target
	if len(n.edges) == 1 {
		to.node = n.edges[0]
	} else {
		to = out.next[0]
	}
	if to.node.Defer {
		return false
	}
	out.view.Commit(r.values)
	if r.outer != nil {
		r.owe(new(draft), r.tasks)
	}
	// Task ids must differ from step to step, and nothing saved can meet these.
	r.salt, r.step, r.source = r.salt+1, r.step+1, record.Step
	p.target, p.status, p.result, p.memo = to, record.Pending, nil, nil
	return true
}

// check is the last thing that can refuse a draft.
func (r *run) check(d *draft) (blamed int, err error) {
	if r.session.saved() {
		if blamed, err = r.sealFolds(d); err != nil {
			return blamed, err
		}
	}
	sends := 0
	for i := range r.tasks {
		if t := r.tasks[i].result; t != nil && !d.clean {
			for j := range t.next {
				if t.next[j].send {
					sends++
				}
			}
			if sends > maxTasks {
				return i, errTooManyTasks
			}
		}
	}
	return 0, nil
}

// advance makes d the run's checkpoint, and adds it to the journal.
func (r *run) advance(d *draft) {
	finished := r.tasks
	r.stamp = stamp{parent: r.seq, salt: rand.Uint64(), step: r.step + 1, source: d.source}
	r.values, r.spareValues = d.values, r.values // saveCommit compares the two
	r.plan(d, finished)
	if r.outer != nil {
		r.owe(d, finished)
	}
	r.held = len(r.pauseBefore)+len(r.pauseAfter) > 0 && r.atBreakpoint(d, finished)
	if r.session.saved() {
		r.saveCommit(d, finished)
	}
}

// plan works out the next step's tasks.
func (r *run) plan(d *draft, finished []pending) {
	r.tasks, r.spare, r.due = r.spare[:0], finished, r.due[:0]
	if d.clean {
		r.joins, r.deferred, r.exit, finished = nil, nil, nil, nil
	}
	if d.edit != nil {
		r.follow(d.edit)
	}
	for i := range finished {
		if t := finished[i].result; t != nil {
			r.follow(t)
		}
	}
	if r.joins != nil {
		r.fireJoins()
	}
	if len(r.due) == 0 && len(r.tasks) == 0 {
		r.due, r.deferred = append(r.due, r.deferred...), nil
	}
	if r.exit != nil {
		r.tasks, r.joins, r.deferred = r.tasks[:0], nil, nil
		return
	}
	if len(r.due) > 1 {
		slices.Sort(r.due)
		r.due = slices.Compact(r.due)
	}
	sends := len(r.tasks) // they are already there, and go last
	r.tasks = slices.Grow(r.tasks, len(r.due))
	for _, index := range r.due {
		r.tasks = append(r.tasks, pending{})
		r.tasks[len(r.tasks)-1].node = r.graph.nodes[index]
	}
	if sends > 0 && len(r.due) > 0 {
		r.tasks = slices.Concat(r.tasks[sends:], r.tasks[:sends])
	}
}

// follow takes the edges and routing of a finished task.
func (r *run) follow(t *outcome) {
	if !t.handled {
		for _, to := range t.node.edges {
			r.trigger(to)
		}
		for _, a := range t.node.arrivals {
			r.arrive(a)
		}
	}
	for i := range t.next {
		if to := &t.next[i]; to.send {
			r.tasks = append(r.tasks, pending{target: *to})
		} else {
			r.trigger(to.node)
		}
	}
	if t.exit != nil {
		r.exit = r.exit.with(t.exit.targets)
	}
}

func (r *run) trigger(n *node) {
	switch {
	case !n.Defer:
		r.due = append(r.due, n.index)
	case !slices.Contains(r.deferred, n.index):
		r.deferred = append(r.deferred, n.index)
	}
}

func (r *run) atBreakpoint(d *draft, finished []pending) bool {
	lists := func(names []string) func(pending) bool {
		return func(p pending) bool { return slices.Contains(names, p.node.name) || slices.Contains(names, "*") }
	}
	return len(r.tasks) > 0 && (slices.ContainsFunc(r.tasks, lists(r.pauseBefore)) ||
		d.source == record.Step && slices.ContainsFunc(finished, lists(r.pauseAfter)))
}

// owe collects what a child run will hand back.
func (r *run) owe(d *draft, finished []pending) {
	add := func(ops []channel.Op) {
		for _, op := range ops {
			if r.up[op.Slot] >= 0 {
				r.owed = append(r.owed, op)
			}
		}
	}
	for i := range finished {
		if t := finished[i].result; t != nil {
			add(t.writes())
		}
	}
	add(d.own)
	if len(r.owed) > r.compactAt+64 {
		r.owed = r.graph.schema.Compact(r.owed)
		r.compactAt = 2 * len(r.owed)
	}
}

// status returns the thread's status as of the run's checkpoint.
func (r *run) status() checkpoint.Status {
	switch {
	case r.outer != nil:
		return ""
	case len(r.tasks) == 0 && r.openJoins() != nil:
		return checkpoint.Failed
	case len(r.tasks) == 0:
		return checkpoint.Done
	case r.held:
		return checkpoint.Paused
	}
	return checkpoint.Running
}
