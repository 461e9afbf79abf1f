package graph

import (
	"cmp"
	"context"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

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
	err = usable(t.node.OnAbandon(t.context(), t))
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
