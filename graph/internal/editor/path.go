// Package editor changes stored threads without running them: it edits, forks,
// answers, prunes and rolls back. It starts no goroutine and calls no node.
//
// Except for [Prune] and [Rollback], it only queues records on a
// [recorder.Thread], so that its caller can store several changes in one write.
package editor

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/program"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
)

// Origin stands for a checkpoint before the first, which has an empty state.
const Origin = math.MaxUint64

// A Path is a checkpoint of any run in a thread, with the tasks that lead to it.
type Path struct {
	// At is the checkpoint, or nil at the origin and in an empty thread.
	At *record.Loaded

	// Newest is set if At is the newest of its log.
	Newest bool

	thread    *recorder.Thread
	namespace string
	scope     *program.Scope // scope is nil if the run's program is unknown.
	callers   []caller       // callers is ordered innermost first.
}

// A caller is a task that a run is nested in.
type caller struct {
	log   string
	at    *record.Point
	index int
	key   string // key is that of the run.

	// active is set if the task is unfinished work of its log's newest commit.
	active bool
}

// BranchPoint returns seq, or 0 if that is the log's newest commit anyway. A
// newest commit that can never be read is no obstacle to going back.
func BranchPoint(ctx context.Context, t *recorder.Thread, log string, seq uint64) (uint64, error) {
	if seq == 0 {
		return 0, nil
	}
	head, err := t.Head(ctx, log)
	switch {
	case head != nil && head.Seq == seq:
		return 0, nil
	case errors.Is(err, checkpoint.ErrCorrupt), errors.Is(err, checkpoint.ErrNewerFormat):
		return seq, nil
	}
	return seq, err
}

// Locate finds a checkpoint, or the newest if seq is 0, of the run with the
// given namespace. Root is the program of the outermost run.
func Locate(ctx context.Context, t *recorder.Thread, root *program.Program, namespace string, seq uint64) (*Path, error) {
	if seq == Origin && namespace == "" {
		return &Path{thread: t, scope: root.Outermost()}, nil
	}
	log := record.LogOf(namespace)
	seq, err := BranchPoint(ctx, t, log, seq)
	if err != nil {
		return nil, err
	}
	at, err := t.Load(ctx, log, seq)
	if err != nil {
		return nil, err
	}
	p := &Path{At: at, Newest: seq == 0, thread: t, namespace: namespace, scope: root.Outermost()}
	if namespace == "" {
		return p, nil
	}
	parent := record.RootLog
	for segment := range strings.SplitSeq(namespace, "|") {
		node, child, _ := strings.Cut(segment, ":")
		if err := p.descend(ctx, parent, node, child); err != nil {
			return nil, fmt.Errorf("namespace %q: %w", namespace, err)
		}
		parent = child
	}
	return p, nil
}

// descend extends the path from the log parent to a child that node started.
func (p *Path) descend(ctx context.Context, parent, node, child string) (err error) {
	saved := p.At
	if child != record.LogOf(p.namespace) {
		saved, err = p.thread.Load(ctx, child, 0)
		if err != nil {
			return err
		}
	}
	if saved == nil || saved.State.Base == nil || saved.State.Base.Log != parent {
		return checkpoint.ErrNotFound
	}
	c, err := p.findCaller(ctx, saved.State.Base, node, child)
	if err != nil {
		return err
	}
	p.callers = slices.Insert(p.callers, 0, c)

	var callee *program.Program
	if p.scope != nil && p.scope.Program.Node(node) != nil {
		callee = p.scope.Program.Node(node).Callee(c.key, saved.State.Base.Graph)
	}
	if callee == nil {
		p.scope = nil
		return nil
	}
	p.scope, err = recorder.ScopeOf(saved, callee, p.scope)
	return err
}

// findCaller returns the latest that is known of the task of node that started
// the child with the given id. A fork may have kept the task and forgotten the child.
func (p *Path) findCaller(ctx context.Context, base *record.Base, node, child string) (caller, error) {
	reader := p.thread.Read(ctx, base.Log, 0)
	defer reader.Close()
	for newest := true; ; newest = false {
		at, err := reader.Next()
		switch {
		case err != nil:
			return caller{}, err
		case at == nil:
			return caller{}, fmt.Errorf("the task that started it: %w", checkpoint.ErrNotFound)
		case at.Salt != base.Salt || base.Index >= len(at.Tasks):
			continue
		}
		task := &at.Tasks[base.Index]
		for _, n := range task.Notes {
			if n.Kind == record.Child && n.ID == child && task.Target.Node == node {
				return caller{log: base.Log, at: at, index: base.Index, key: n.Key, active: newest && task.Status != record.Done}, nil
			}
		}
	}
}

// Restore decodes the path's checkpoint. For an empty thread it returns a run
// that has none, with no Point.
func (p *Path) Restore() (*recorder.Restored, error) {
	switch {
	case p.scope == nil:
		return nil, fmt.Errorf("the graph that ran in namespace %q is unknown: list it in the calling node's NodeOptions.Calls, under a name of its own", p.namespace)
	case p.At == nil:
		return &recorder.Restored{Log: p.thread.NewLog("", planner.New(p.scope, true))}, nil
	}
	return p.thread.Restore(p.namespace, p.scope, p.At)
}

// Reopen makes the tasks above the path unfinished again, each as it was when
// the path's checkpoint was made. Their siblings keep their results. A task that
// is unfinished anyway stays as it is, unless this is a step back in time.
func (p *Path) Reopen(back bool) {
	later := func(n record.Note) bool { return n.Seq > p.At.Seq }
	for _, c := range p.callers {
		notes := c.at.Tasks[c.index].Notes
		forgets := back && slices.ContainsFunc(notes, later)
		if c.active && !forgets {
			p.thread.Add(record.Touch(c.log, c.at.Seq, c.index))
			continue
		}
		tasks := slices.Clone(c.at.Tasks)
		tasks[c.index].Task = record.Task{Notes: slices.DeleteFunc(slices.Clone(notes), later)}
		p.thread.Branch(c.log, recorder.Branch{From: c.at, Source: record.Fork, Tasks: tasks})
	}
}

// Replay forks the thread at the path, with the edit if that is not empty. It
// returns the id of the run that the fork belongs to.
func (p *Path) Replay(edit Edit) (run uint64, err error) {
	if p.At == nil {
		return 0, fmt.Errorf("nothing to replay: %w", checkpoint.ErrNotFound)
	}
	if p.scope == nil && edit.Empty() {
		p.thread.Branch(record.LogOf(p.namespace), recorder.Branch{From: p.At.Point, Source: record.Fork})
	} else {
		run, err = p.fork(edit)
		if err != nil {
			return 0, err
		}
	}
	p.Reopen(true)
	if len(p.callers) > 0 {
		run = p.callers[len(p.callers)-1].at.Run
	}
	return run, nil
}

func (p *Path) fork(edit Edit) (run uint64, err error) {
	restored, err := p.Restore()
	if err != nil {
		return 0, err
	}
	if restored.Changed != nil {
		return 0, restored.Changed
	}
	err = Fork(restored, record.Fork, edit)
	return restored.Log.Head.Run, err
}
