package record

import (
	"context"
	"fmt"
	"iter"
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
// each followed by those of its children. It notes in the point which of them wait,
// so the point must be the caller's own.
func (t *Thread) Unfinished(ctx context.Context, namespace string, at *Point) ([]*Unfinished, error) {
	all, err := t.unfinished(ctx, make([]*Unfinished, 0, len(at.Tasks)), namespace, at, nil, 0)
	if err != nil {
		return nil, err
	}
	t.remember(LogOf(namespace), at)
	return all, nil
}

// Below returns the unfinished tasks of the child run with the given id, and of
// the runs below it. Their namespaces are relative to the child's caller.
func (t *Thread) Below(ctx context.Context, id string) ([]*Unfinished, error) {
	return t.belowSince(ctx, id, nil)
}

// belowSince is Below for a caller that may have read the child before, as known.
func (t *Thread) belowSince(ctx context.Context, id string, known *Point) ([]*Unfinished, error) {
	head, err := t.headSince(ctx, id, known)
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
		if at.Tasks[i].Status == Done {
			continue
		}
		task := &Unfinished{TaskState: &at.Tasks[i], Namespace: namespace, At: at, Index: i, Caller: caller}
		all = append(all, task)
		children := task.Children()
		stale := task.Wait == nil && len(children) > 0
		if stale {
			if err := t.readHeads(ctx, task.TaskState, children); err != nil {
				return nil, err
			}
		}
		for j, head := range task.heads {
			if head == nil {
				continue
			}
			var err error
			all, err = t.unfinished(ctx, all, ChildNamespace(namespace, task.Target.Node, children[j].ID), head, task, depth+1)
			if err != nil {
				return nil, err
			}
			if stale {
				t.remember(children[j].ID, head)
			}
		}
		if stale {
			task.beginWait()
		}
	}
	return all, nil
}

// readHeads brings the heads of a task's children up to date.
func (t *Thread) readHeads(ctx context.Context, task *TaskState, children []Note) (err error) {
	heads := make([]*Point, len(children))
	for i, child := range children {
		heads[i], err = t.headSince(ctx, child.ID, task.knownHead(i))
		if err != nil {
			return err
		}
	}
	task.heads = heads
	return nil
}

// knownHead returns the head of the task's ith child as it was last read, or nil.
func (s *TaskState) knownHead(i int) *Point {
	if i >= len(s.heads) {
		return nil
	}
	return s.heads[i]
}

// childHeads yields the newest point of each child of the listed tasks.
func childHeads(tasks []*Unfinished) iter.Seq[*Point] {
	return func(yield func(*Point) bool) {
		for _, task := range tasks {
			for _, head := range task.heads {
				if head != nil && !yield(head) {
					return
				}
			}
		}
	}
}

// Newest returns the Seq of the newest record behind a point and its listed tasks.
func Newest(at *Point, tasks []*Unfinished) uint64 {
	seq := at.Newest()
	for head := range childHeads(tasks) {
		seq = max(seq, head.Newest())
	}
	return seq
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
