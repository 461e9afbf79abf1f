package editor

import (
	"context"
	"fmt"

	"github.com/deepgraph-go/deepgraph/graph/internal/program"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// CheckChildren returns why an unfinished child of r, at any depth, no longer
// fits its program, if one does not. It can check only the programs that nodes
// list. The error names the nodes that lead to the child.
func CheckChildren(ctx context.Context, t *recorder.Thread, r *recorder.Restored) error {
	c := checker{thread: t}
	return c.children(ctx, r)
}

// A checker checks the children of one thread.
type checker struct {
	thread *recorder.Thread
	values channel.Checker
}

func (c *checker) children(ctx context.Context, r *recorder.Restored) error {
	for i, task := range r.Log.Plan.Tasks {
		saved := &r.Point.Tasks[i]
		if r.Outcomes[i] != nil || len(task.Node.Calls) == 0 || saved.Wait != nil && saved.Wait.Fits.Load() {
			continue
		}
		for _, note := range saved.Children() {
			if err := c.child(ctx, r.Log, i, note); err != nil {
				return fmt.Errorf("node %q: %w", task.Node.Name, err)
			}
		}
	}
	return nil
}

func (c *checker) child(ctx context.Context, parent *recorder.Log, index int, note record.Note) error {
	saved, scope, err := loadChild(ctx, c.thread, parent, index, note.Key, note.ID)
	if scope == nil {
		return err
	}
	if err := c.values.Check(scope.Schema, saved.State.Values); err != nil {
		return err
	}
	child, err := c.thread.RestoreWork(parent.ChildNamespace(index, note.ID), scope, saved)
	if err != nil {
		return err
	}
	if child.Changed != nil {
		return child.Changed
	}
	return c.children(ctx, child)
}

// RestoreChild returns the newest checkpoint of the child, with the given key and
// id, of one of parent's tasks. It is nil if the task's node does not list the
// child's program.
func RestoreChild(ctx context.Context, t *recorder.Thread, parent *recorder.Log, index int, key, id string) (*recorder.Restored, error) {
	saved, scope, err := loadChild(ctx, t, parent, index, key, id)
	if scope == nil {
		return nil, err
	}
	return t.Restore(parent.ChildNamespace(index, id), scope, saved)
}

// loadChild is RestoreChild without the decoding. The scope is nil where that gives nil.
func loadChild(ctx context.Context, t *recorder.Thread, parent *recorder.Log, index int, key, id string) (*record.Loaded, *program.Scope, error) {
	saved, err := t.Load(ctx, id, 0)
	if saved == nil || saved.State.Base == nil {
		return nil, nil, err
	}
	callee := parent.Plan.Tasks[index].Node.Callee(key, saved.State.Base.Graph)
	if callee == nil {
		return nil, nil, nil
	}
	scope, err := recorder.ScopeOf(saved, callee, parent.Plan.Scope)
	return saved, scope, err
}
