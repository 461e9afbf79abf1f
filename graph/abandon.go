package graph

import (
	"cmp"
	"context"
	"errors"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/editor"
	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// abandon runs [NodeOptions.OnAbandon] for each task that a draft leaves out,
// and adds what the hooks write to it.
func (r *run) abandon(ctx context.Context, d *planner.Draft) error {
	for i, kept := range d.Outcomes {
		if kept != nil {
			continue
		}
		writes, err := r.abandonTask(ctx, i)
		if err != nil {
			return err
		}
		d.Write(writes)
	}
	return r.session.thread.Err() // A hook may have swallowed it.
}

// abandonTask runs the hooks of a task's unfinished children, and then its own,
// whose writes it returns.
func (r *run) abandonTask(ctx context.Context, i int) ([]channel.Op, error) {
	if k := &r.tasks[i]; k.stored != nil {
		k.memo = restoreMemo(k.stored)
	}
	o := new(planner.Outcome)
	r.plan.Begin(o, r.plan.Tasks[i])
	t := r.newTask(ctx, i, o)
	t.hook = true
	err := t.callAbandonHooks(ctx)
	t.close()
	if err := cmp.Or(err, o.View.Err()); err != nil {
		return nil, &NodeError{Node: t.code.name, Err: err}
	}
	return o.Writes(), nil
}

func (t *Task) callAbandonHooks(ctx context.Context) (err error) {
	defer catch(&err)
	if t.memo != nil && len(t.code.Calls) > 0 {
		for _, c := range t.memo.sortedChildren() {
			if err := t.abandonChild(ctx, c); err != nil {
				return err
			}
		}
	}
	if t.code.OnAbandon == nil {
		return nil
	}
	return usable(t.code.OnAbandon(t.context(), t))
}

// abandonChild runs the hooks of a child's unfinished tasks, and drops their
// writes. A child that can no longer be read is passed over, since abandoning is
// the way to be rid of one.
func (t *Task) abandonChild(ctx context.Context, c *child) error {
	parent := t.run
	restored, err := editor.RestoreChild(ctx, &parent.session.thread, parent.log, int(t.index), c.key, c.id)
	if errors.Is(err, ErrChanged) || errors.Is(err, checkpoint.ErrCorrupt) {
		return nil
	}
	if restored == nil {
		return err
	}
	r := &run{session: parent.session, graph: parent.graph.find(restored.Log.Plan.Scope.Program), caller: t}
	r.name = c.name
	r.labels = overlay(parent.labels, r.graph.config.Labels)
	if err := r.restore(ctx, restored); err != nil {
		return err
	}
	for i := range r.tasks {
		if r.tasks[i].status == done {
			continue
		}
		if _, err := r.abandonTask(ctx, i); err != nil {
			return err
		}
	}
	return nil
}
