package record

import (
	"context"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// MaxDepth is how deep child runs may nest.
const MaxDepth = 32

// An Unfinished is a task, at any depth, that has yet to finish.
type Unfinished struct {
	*TaskState
	Namespace string
	At        *Point
	Index     int

	// Caller is the task that started this one's run, if that was listed too.
	Caller *Unfinished
}

// Log returns the log of the task's run.
func (u *Unfinished) Log() string { return LogOf(u.Namespace) }

// Unfinished returns the unfinished tasks of a point in the given namespace,
// each followed by those of its children.
func (t *Thread) Unfinished(ctx context.Context, namespace string, at *Point) ([]*Unfinished, error) {
	return t.unfinished(ctx, nil, namespace, at, nil, 0)
}

// Below returns the unfinished tasks of the child run with the given id, and of
// the runs below it. Their namespaces are relative to the child's caller.
func (t *Thread) Below(ctx context.Context, id string) ([]*Unfinished, error) {
	head, err := t.Head(ctx, id)
	if head == nil {
		return nil, err
	}
	return t.Unfinished(ctx, id, head)
}

func (t *Thread) unfinished(ctx context.Context, all []*Unfinished, namespace string, at *Point, caller *Unfinished, depth int) ([]*Unfinished, error) {
	if depth > MaxDepth {
		return nil, fmt.Errorf("%w: child runs contain each other", checkpoint.ErrCorrupt)
	}
	for i := range at.Tasks {
		task := &Unfinished{TaskState: &at.Tasks[i], Namespace: namespace, At: at, Index: i, Caller: caller}
		if task.Status == Done {
			continue
		}
		all = append(all, task)
		for _, child := range task.Children() {
			head, err := t.Head(ctx, child.ID)
			if err != nil {
				return nil, err
			}
			if head == nil {
				continue
			}
			all, err = t.unfinished(ctx, all, ChildNamespace(namespace, task.Target.Node, child.ID), head, task, depth+1)
			if err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// Waiting reports whether running a paused task again would only bring it back
// to the same questions. A task that is paused with no question at or below it
// is not waiting, since a child of it is at a breakpoint.
func (t *Thread) Waiting(ctx context.Context, task *TaskState) (bool, error) {
	asks := len(task.Questions()) > 0
	for _, child := range task.Children() {
		below, err := t.Below(ctx, child.ID)
		if err != nil {
			return false, err
		}
		for _, u := range below {
			if u.Status != Paused {
				return false, nil
			}
			asks = asks || len(u.Questions()) > 0
		}
	}
	return asks, nil
}

// Walk visits every task that the thread holds, finished or not, on all
// branches and at all depths, oldest first. It calls task for each, and child
// once for each child run, just before that run's tasks. Either may be nil.
func (t *Thread) Walk(ctx context.Context, task func(namespace string, t *TaskState), child func(namespace string, n Note)) error {
	logs, err := t.Saver.Logs(ctx, t.ID)
	if err != nil {
		return err
	}
	unvisited := map[string]bool{} // A pruned child has no log, and so is left out.
	for _, log := range logs {
		unvisited[log] = true
	}

	var walk func(namespace string) error
	walk = func(namespace string) error {
		delete(unvisited, LogOf(namespace))
		points, err := t.points(ctx, LogOf(namespace))
		if err != nil {
			return err
		}
		for _, at := range slices.Backward(points) {
			for i := range at.Tasks {
				if task != nil {
					task(namespace, &at.Tasks[i])
				}
				for _, n := range at.Tasks[i].Notes {
					if n.Kind != Child || !unvisited[n.ID] {
						continue
					}
					below := ChildNamespace(namespace, at.Tasks[i].Target.Node, n.ID)
					if child != nil {
						child(below, n)
					}
					if err := walk(below); err != nil {
						return err
					}
				}
			}
		}
		return nil
	}
	return walk("")
}

// points returns all of a log's commits, newest first, without their states.
func (t *Thread) points(ctx context.Context, log string) ([]*Point, error) {
	l := t.Read(ctx, log, 0)
	defer l.Close()
	var points []*Point
	for {
		p, err := l.Next()
		if p == nil {
			return points, err
		}
		points = append(points, p)
	}
}
