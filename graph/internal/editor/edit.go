package editor

import (
	"context"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/program"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/state"
)

// An Edit is writes and targets from outside a run.
type Edit struct {
	Updates []state.Update
	Targets []program.Target
}

// Empty reports whether the edit has neither.
func (e Edit) Empty() bool { return len(e.Updates)+len(e.Targets) == 0 }

// AddTo adds the edit to a draft, as if a task of node had made it, and checks
// the draft.
func (e Edit) AddTo(d *planner.Draft, node *program.Node) error {
	if err := d.Edit(node, e.Updates, e.Targets); err != nil {
		return err
	}
	return d.Check()
}

// Amend adds a checkpoint with an edit, whose tasks keep their ids and progress.
// The edit goes in before the writes of the finished ones.
func Amend(ctx context.Context, t *recorder.Thread, r *recorder.Restored, edit Edit) error {
	d := r.Log.Plan.Draft(nil)
	if err := edit.AddTo(d, program.Placeholder(program.End)); err != nil {
		return err
	}
	if err := checkNotUndone(r, d.Writes); err != nil {
		return err
	}
	if err := checkItems(ctx, t, r, d); err != nil {
		return err
	}
	r.Log.Branch(recorder.Branch{From: r.Point, Source: record.Update, Tasks: r.Point.Tasks}, d)
	return nil
}

// Fork adds a checkpoint with an edit, whose tasks start afresh.
func Fork(r *recorder.Restored, source record.Source, edit Edit) error {
	d := r.Log.Plan.Draft(nil)
	if err := edit.AddTo(d, program.Placeholder(program.End)); err != nil {
		return err
	}
	r.Log.Branch(recorder.Branch{From: r.Point, Source: source}, d)
	return nil
}

// checkNotUndone returns an error if a finished task's writes collide with an edit's.
func checkNotUndone(r *recorder.Restored, edit []channel.Op) error {
	for _, o := range r.Outcomes {
		if o == nil {
			continue
		}
		for _, op := range o.Writes() {
			def := r.Log.Plan.Scope.Schema.Defs[op.Slot]
			collides := func(other channel.Op) bool { return def.Collides(&op, &other) }
			if slices.ContainsFunc(edit, collides) {
				return fmt.Errorf("%w: node %q has written channel %q in the unfinished step, which would undo the edit: "+
					"make it after the step, or end the step with UpdateAs", planner.ErrConflict, o.Node.Name, def.Name)
			}
		}
	}
	return nil
}

// EndStep ends the current step with an edit that acts as the named node.
// Finished tasks keep their results, and the others are dropped.
func EndStep(r *recorder.Restored, as string, edit Edit, resolver planner.Resolver) error {
	plan := r.Log.Plan
	node := plan.Scope.Program.Node(as)
	switch {
	case as == program.Start:
		node = plan.Scope.Program.Start
	case as == program.End:
		node = program.Placeholder(program.End)
	case node == nil:
		return fmt.Errorf("graph %q has no node %q", plan.Scope.Program.Name, as)
	}
	if r.Changed != nil && as != program.End {
		return r.Changed
	}
	d := plan.MergeFinished(r.Outcomes, resolver)
	d.Restart = as == program.End
	if err := edit.AddTo(d, node); err != nil {
		return err
	}
	plan.Exit = nil
	r.Log.Commit(d, record.Update, nil)
	return nil
}
