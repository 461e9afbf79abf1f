package graph

import (
	"cmp"
	"context"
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

// start begins a run from Start, after whatever the thread held.
func (r *run) start(ctx context.Context, in *Input) error {
	d := draft{source: record.Input, clean: true}
	r.keepFinished(&d)
	if err := r.abandon(ctx, &d); err != nil {
		return err
	}
	if err := r.edit(&d, r.graph.start, in); err != nil {
		return err
	}
	r.session.ledger.newRun()
	r.advance(&d)
	return r.session.sync()
}

// keepFinished merges the finished tasks of a step that will not complete. One
// whose writes cannot be merged counts as unfinished.
func (r *run) keepFinished(d *draft) {
	for {
		blamed, err := r.merge(d)
		if err == nil {
			return
		}
		p := &r.tasks[blamed]
		p.status, p.result, p.seq = record.Failed, nil, 0
	}
}

func (r *run) abandon(ctx context.Context, d *draft) error {
	for i := range r.tasks {
		if p := &r.tasks[i]; p.status != record.Done && p.node.OnAbandon != nil {
			if err := r.abandonTask(ctx, d, i); err != nil {
				return &NodeError{p.node.name, err}
			}
		}
	}
	return r.session.err() // which a hook may have swallowed
}

func (r *run) abandonTask(ctx context.Context, d *draft, i int) (err error) {
	defer catch(&err)
	out := new(outcome)
	t := r.hookTask(i, out)
	t.ctx = ctx
	err = t.node.OnAbandon(t.context(), t)
	if t.close(); cmp.Or(err, out.view.Err()) != nil {
		return cmp.Or(err, out.view.Err())
	}
	d.add(r.graph.schema, out.writes())
	return nil
}

// edit adds the input's writes and targets to d, as if as had made them, and
// checks the result.
func (r *run) edit(d *draft, as *node, in *Input) (err error) {
	defer catch(&err)
	out := new(outcome)
	r.reset(out, as, d.values, nil)
	write(&out.view, in.updates)
	for _, to := range in.targets {
		resolved, err := r.resolve(to)
		out.choose(to.node, nil, resolved, err)
	}
	if out.view.Err() == nil {
		r.route(out)
	}
	if err := out.view.Err(); err != nil {
		return err
	}
	d.values = slices.Clone(d.values)
	out.view.Commit(d.values)
	d.own, d.edit = append(d.own, out.writes()...), out
	_, err = r.check(d)
	return err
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
