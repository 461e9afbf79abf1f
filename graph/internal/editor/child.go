package editor

import (
	"context"
	"fmt"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
)

// CheckChildren returns why an unfinished child of r, at any depth, no longer
// fits its program, if one does not. It can check only the programs that nodes
// list. The error names the nodes that lead to the child.
func CheckChildren(ctx context.Context, t *recorder.Thread, r *recorder.Restored) error {
	for i, task := range r.Log.Plan.Tasks {
		if r.Outcomes[i] != nil || len(task.Node.Calls) == 0 {
			continue
		}
		for _, note := range r.Point.Tasks[i].Children() {
			if err := checkChild(ctx, t, r.Log, i, note); err != nil {
				return fmt.Errorf("node %q: %w", task.Node.Name, err)
			}
		}
	}
	return nil
}

func checkChild(ctx context.Context, t *recorder.Thread, parent *recorder.Log, index int, note record.Note) error {
	child, err := RestoreChild(ctx, t, parent, index, note.Key, note.ID)
	if child == nil {
		return err
	}
	if child.Changed != nil {
		return child.Changed
	}
	return CheckChildren(ctx, t, child)
}

// RestoreChild returns the newest checkpoint of the child, with the given key and
// id, of one of parent's tasks. It is nil if the task's node does not list the
// child's program.
func RestoreChild(ctx context.Context, t *recorder.Thread, parent *recorder.Log, index int, key, id string) (*recorder.Restored, error) {
	saved, err := t.Load(ctx, id, 0)
	if saved == nil || saved.State.Base == nil {
		return nil, err
	}
	node := parent.Plan.Tasks[index].Node
	callee := node.Callee(key, saved.State.Base.Graph)
	if callee == nil {
		return nil, nil
	}
	scope, err := recorder.ScopeOf(saved, callee, parent.Plan.Scope)
	if err != nil {
		return nil, err
	}
	return t.Restore(record.ChildNamespace(parent.Namespace, node.Name, id), scope, saved)
}
