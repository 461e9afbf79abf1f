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
)

// This file takes an edit to the child in which a map step runs its items.

// checkItems returns an error if a draft's edit changes items that a map step is part-way through.
func checkItems(ctx context.Context, t *recorder.Thread, r *recorder.Restored, d *planner.Draft) error {
	schema := r.Log.Plan.Scope.Schema
	for i, task := range r.Log.Plan.Tasks {
		slot, isMap := schema.Named(task.Node.Items)
		if !isMap || r.Outcomes[i] != nil || !channel.Touches(d.Writes, slot) || channel.Touches(task.Args, slot) {
			continue
		}
		for _, note := range r.Point.Tasks[i].Children() {
			child, err := RestoreChild(ctx, t, r.Log, i, note.Key, note.ID)
			if err == nil && child != nil {
				err = checkItemsOf(child, schema.Defs[slot], d.Values[slot])
			}
			if err != nil {
				return fmt.Errorf("node %q: %w", task.Node.Name, err)
			}
		}
	}
	return nil
}

func checkItemsOf(child *recorder.Restored, def *channel.Def, edited any) error {
	const advice = "replace only items that have failed or not begun, or start again with Options.Abandon"
	slot, _ := child.Log.Plan.Scope.Schema.Named(def.Name)
	begun := child.Log.Plan.Values[slot]
	if def.Len(begun) != def.Len(edited) {
		return fmt.Errorf("%w: it is at work on the %d items of channel %q: %s", planner.ErrConflict, def.Len(begun), def.Name, advice)
	}
	tasks := child.Point.Tasks
	for i := range def.Len(begun) {
		if !channel.SameItem(def.Item(begun, i), def.Item(edited, i)) && (i >= len(tasks) || hasProgress(&tasks[i])) {
			return fmt.Errorf("%w: it has saved work on %s[%d]: %s", planner.ErrConflict, def.Name, i, advice)
		}
	}
	return nil
}

// hasProgress reports whether a task has saved something that another item must not get.
// A child is no such thing, since it is found by its input.
func hasProgress(task *record.TaskState) bool {
	lasting := func(n record.Note) bool {
		return n.Kind != record.Child && n.Kind != record.ChildFailure && n.Kind != record.ChildDiscarded
	}
	return task.Status == record.Done || task.Status == record.Paused || slices.ContainsFunc(task.Notes, lasting)
}

// Refresh gives the child of a map step what its parent now lends it, by slot. If that changes
// anything, it adds a checkpoint whose tasks keep their progress, and reports so. None of it is
// handed back.
func Refresh(child *recorder.Restored, lent []any) (changed bool, err error) {
	plan := child.Log.Plan
	if len(plan.Tasks) == 0 {
		return false, nil
	}
	d := plan.Draft(nil)
	for i, def := range plan.Scope.Schema.Defs {
		slot := int32(i)
		if !plan.Scope.Shares(slot) || def.Same(plan.Values[slot], lent[slot]) {
			continue
		}
		changed = true
		d.Values[slot] = lent[slot]
		if !slices.Contains(plan.Outdated, slot) {
			plan.Outdated = append(plan.Outdated, slot)
		}
	}
	if !changed {
		return false, nil
	}
	if err := (Edit{}).AddTo(d, program.Placeholder(program.End)); err != nil {
		return false, err
	}
	child.Log.Branch(recorder.Branch{From: child.Point, Source: record.Update, Tasks: child.Point.Tasks}, d)
	return true, nil
}
