package graph

import (
	"cmp"
	"context"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/state"
)

// A Conflict is a write that collides with one by an earlier task of the step.
// See [NodeOptions.OnConflict].
type Conflict struct {
	Channel string
	Key     string // for a map

	// Earlier is the state as the previous writer left it, after its own
	// conflicts were settled. It is valid only during the call.
	Earlier state.Reader
}

// A resolver runs [NodeOptions.OnConflict] for the planner.
type resolver struct{ run *run }

func (v resolver) Resolves(task int) bool {
	return v.run.graph.code(v.run.plan.Tasks[task].Node).OnConflict != nil
}

func (v resolver) Resolve(task int, o *planner.Outcome, c planner.Conflict) error {
	t := v.run.newTask(context.Background(), task, o)
	t.hook = true
	defer t.close()
	return usable(t.code.OnConflict(t, Conflict(c)))
}

// abandon runs [NodeOptions.OnAbandon] for each task that a draft leaves out,
// and adds what the hooks write to it.
func (r *run) abandon(ctx context.Context, d *planner.Draft) error {
	for i, kept := range d.Outcomes {
		code := r.graph.code(r.plan.Tasks[i].Node)
		if kept != nil || code.OnAbandon == nil {
			continue
		}
		if err := r.abandonTask(ctx, d, i); err != nil {
			return &NodeError{Node: code.name, Err: err}
		}
	}
	return r.session.thread.Err() // A hook may have swallowed it.
}

func (r *run) abandonTask(ctx context.Context, d *planner.Draft, i int) (err error) {
	defer catch(&err)
	o := new(planner.Outcome)
	r.plan.Begin(o, r.plan.Tasks[i])
	t := r.newTask(ctx, i, o)
	t.hook = true
	err = usable(t.code.OnAbandon(t.context(), t))
	t.close()
	if err := cmp.Or(err, o.View.Err()); err != nil {
		return err
	}
	d.Write(o.Writes())
	return nil
}
