package graph

import (
	"context"
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// load gives the run the checkpoint seq of its log, or the newest if seq is 0.
// It returns nil if the log is empty.
func (r *run) load(ctx context.Context, seq uint64) (*record.Loaded, error) {
	if r.outer == nil && seq == 0 {
		if at, err := r.recall(ctx); at != nil || err != nil {
			return at, err
		}
	}
	at, err := r.session.thread.Load(ctx, r.log, seq)
	if at == nil {
		return nil, err
	}
	return at, r.restore(ctx, at)
}

// restore decodes a checkpoint. What only its unfinished work needs may be
// missing from the graph; that is noted in r.changed, so that the work can
// still be read or abandoned.
func (r *run) restore(ctx context.Context, at *record.Loaded) (err error) {
	defer catch(&err) // types may unmarshal themselves
	schema := r.graph.schema
	if r.values, r.foreign, err = schema.Load(at.State.Values); err != nil {
		return err
	}
	if r.base = at.State.Base; r.outer != nil {
		if r.base == nil {
			return errors.New("the run was not saved as a child")
		}
		if err := r.share(r.base.Shadowed); err != nil {
			return err
		}
	}
	if r.owed, err = schema.Ops(at.State.Owed); err != nil {
		return err
	}
	r.replayCost.Store(int64(at.Cost))
	r.liveCost, r.grown = liveCost(at.State.Values.Size(), at.State.Owed, at.Targets()), nil
	return r.restorePlan(ctx, at.Point)
}

// restorePlan restores everything of a checkpoint but its state.
func (r *run) restorePlan(ctx context.Context, at *record.Point) (err error) {
	defer catch(&err)
	r.stamp = stampOf(at.Commit)
	r.changed, r.joins, r.deferred = nil, nil, nil
	r.restoreJoins(at.Joins)
	for _, name := range at.Deferred {
		if n := r.node(name); r.graph.named[name] != nil {
			r.deferred = append(r.deferred, n.index)
		}
	}
	r.exit = r.restoreExit(at.Exit)
	return r.restoreTasks(ctx, at)
}

func stampOf(c *record.Commit) stamp {
	return stamp{seq: c.Seq, parent: c.Parent, salt: c.Salt, step: c.Step, source: c.Source, time: c.Time}
}

func (r *run) restoreTasks(ctx context.Context, at *record.Point) (err error) {
	defer catch(&err)
	// Only a run that someone saw paused has been let past its breakpoint.
	r.held = at.Break && r.session.found != editedStatus
	r.tasks = make([]pending, len(at.Tasks))
	for i := range at.Tasks {
		saved, p := &at.Tasks[i], &r.tasks[i]
		r.held = r.held && !saved.Touched()
		*p = pending{target: r.restoreTarget(saved.Target), status: saved.Status, memo: restoreMemo(saved.Notes)}
		switch saved.Status {
		case record.Failed:
			p.err = errors.New(saved.Error)
		case record.Done:
			p.seq = saved.Seq
			p.result, err = r.restoreResult(i, &saved.Task)
		case record.Paused:
			var waits bool
			if waits, err = waiting(ctx, r.session.thread, saved); !waits {
				p.status = record.Pending
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) restoreResult(i int, saved *record.Task) (*outcome, error) {
	ops, err := r.graph.schema.Ops(saved.Writes)
	if err != nil {
		return nil, err
	}
	out := new(outcome)
	r.reset(out, r.tasks[i].node, r.values, r.tasks[i].args)
	out.view.Restore(ops)
	out.next, out.exit, out.handled = r.restoreTargets(saved.Next), r.restoreExit(saved.Exit), saved.Handled
	return out, nil
}

func (r *run) restoreExit(saved *record.Exit) *exit {
	if saved == nil || r.outer == nil {
		return nil
	}
	parent := &run{graph: r.outer.graph} // the real one is in use
	e := &exit{parent.restoreTargets(saved.Targets)}
	r.misfit(parent.changed)
	return e
}

func (r *run) restoreTargets(saved []record.Target) (targets []target) {
	for _, s := range saved {
		if to := r.restoreTarget(s); r.graph.named[s.Node] != nil {
			targets = append(targets, to)
		}
	}
	return targets
}

func (r *run) restoreTarget(saved record.Target) target {
	args, err := r.graph.schema.Ops(saved.Args)
	r.misfit(err)
	return target{r.node(saved.Node), saved.Send, args}
}

// node returns the node called name, or a stand-in if it is gone.
func (r *run) node(name string) *node {
	if n := r.graph.named[name]; n != nil {
		return n
	}
	r.misfit(fmt.Errorf("%w: node %q has unfinished work, and graph %q no longer has it: add it back, or abandon the work", ErrChanged, name, r.graph.name))
	return &node{name: name}
}

func (r *run) misfit(err error) {
	if r.changed == nil {
		r.changed = err
	}
}

func restoreMemo(notes []record.Note) *memo {
	if len(notes) == 0 {
		return nil
	}
	m := &memo{results: map[string]result{}, children: map[string]*child{}}
	for _, n := range notes {
		switch n.Kind {
		case record.Question:
			m.questions = append(m.questions, &question{Note: n})
		case record.Answer:
			for _, q := range m.questions {
				if q.ID == n.ID {
					q.answer = n.Data
				}
			}
		case record.Result:
			m.results[n.Key] = result{data: n.Data, done: true}
		case record.Child:
			m.children[n.Key] = &child{id: n.ID, noted: true}
		case record.Failure:
			m.failure = errors.New(string(n.Data))
		}
	}
	return m
}
