package recorder

import (
	"context"
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/program"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// Restored is a stored checkpoint, decoded for a program.
type Restored struct {
	Log   *Log
	Point *record.Point

	// Stored is the undecoded state. It is nil if the state came from a [Cache].
	Stored channel.Stored

	// Outcomes has that of each task, or nil if it has not finished.
	Outcomes []*planner.Outcome

	// Changed says why the unfinished work no longer fits the program, if so.
	// That work can still be read or abandoned.
	Changed error
}

// ScopeOf returns the scope of a stored run of p. Parent is nil for the outermost.
func ScopeOf(at *record.Loaded, p *program.Program, parent *program.Scope) (*program.Scope, error) {
	if parent == nil {
		return p.Outermost(), nil
	}
	base := at.State.Base
	if base == nil {
		return nil, errors.New("the run was not saved as a child")
	}
	scope, err := parent.Nest(p, base.Arguments, base.Carries)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", channel.ErrChanged, err)
	}
	return scope, nil
}

// Restore decodes a checkpoint of the run in the given namespace. It calls the
// unmarshalers of the program's types, which may panic.
func (t *Thread) Restore(namespace string, scope *program.Scope, at *record.Loaded) (*Restored, error) {
	values, foreign, err := scope.Schema.Load(at.State.Values)
	if err != nil {
		return nil, err
	}
	restored, err := t.RestoreWork(namespace, scope, at)
	if err != nil {
		return nil, err
	}
	copy(restored.Log.Plan.Values, values)
	restored.Log.Foreign = foreign
	return restored, nil
}

// RestoreWork is Restore without the state, which it leaves empty. The result can
// be examined, but not run.
func (t *Thread) RestoreWork(namespace string, scope *program.Scope, at *record.Loaded) (*Restored, error) {
	handback, err := scope.Schema.Ops(at.State.Handback)
	if err != nil {
		return nil, err
	}
	values := make([]any, len(scope.Schema.Defs))
	l := t.NewLog(namespace, &planner.Plan{Scope: scope, Seal: true, Values: values, Handback: handback})
	l.Plan.Outdated = scope.Schema.Outdated(at.State.Values)
	l.Bases = at.State.Values.Bases()
	l.base = at.State.Base
	l.size.replay.Store(int64(at.Cost))
	l.size.measured = wholeSize(at.State.Values.Size(), at.State.Handback, at.Targets())

	restored, err := l.RestoreTasks(at.Point)
	if err != nil {
		return nil, err
	}
	restored.Stored = at.State.Values
	return restored, nil
}

// RestoreTasks decodes what the log lacks of a checkpoint. The log must already
// hold the state, and may hold the targets. It expands the deltas of at's tasks in place.
func (l *Log) RestoreTasks(at *record.Point) (*Restored, error) {
	if err := at.ExpandWrites(l.Bases); err != nil {
		return nil, err
	}
	r := &Restored{Log: l, Point: at, Outcomes: make([]*planner.Outcome, len(at.Tasks))}
	plan := l.Plan
	l.Head = CheckpointOf(at.Commit)
	l.noteUpgrades(at)
	l.outcomes = make([]uint64, len(at.Tasks))

	for _, join := range at.Joins {
		if !plan.RestoreJoin(join.Node, join.N, join.Arrived) {
			r.noteChange(fmt.Errorf("%w: a join into %q is part-way, and the graph no longer has it", channel.ErrChanged, join.Node))
		}
	}
	plan.Deferred = nil
	for _, name := range at.Deferred {
		n := r.node(plan.Scope, name)
		if n.Index >= 0 {
			plan.Deferred = append(plan.Deferred, n)
		}
	}
	plan.Exit = r.exit(at.Exit)

	if len(plan.Tasks) != len(at.Tasks) {
		plan.Tasks = make([]planner.Target, len(at.Tasks))
		for i := range at.Tasks {
			plan.Tasks[i] = r.target(plan.Scope, at.Tasks[i].Target)
		}
	}
	for i := range at.Tasks {
		saved := &at.Tasks[i]
		if saved.Status != record.Done {
			continue
		}
		writes, err := plan.Scope.Schema.Ops(saved.Writes)
		if err != nil {
			return nil, err
		}
		o := new(planner.Outcome)
		plan.Begin(o, plan.Tasks[i])
		o.View.Restore(writes)
		o.Next = r.targets(plan.Scope, saved.Next)
		o.Exit = r.exit(saved.Exit)
		o.Handled = saved.Handled
		r.Outcomes[i] = o
		l.outcomes[i] = saved.Seq
	}
	return r, nil
}

// LoadChild restores the newest checkpoint of a child run of p. It returns nil
// if the child has none.
func (t *Thread) LoadChild(ctx context.Context, namespace string, p *program.Program, parent *program.Scope) (*Restored, error) {
	at, err := t.Load(ctx, record.LogOf(namespace), 0)
	if at == nil {
		return nil, err
	}
	scope, err := ScopeOf(at, p, parent)
	if err != nil {
		return nil, err
	}
	return t.Restore(namespace, scope, at)
}

func (r *Restored) exit(saved *record.Exit) *planner.Exit {
	parent := r.Log.Plan.Scope.Parent
	if saved == nil || parent == nil {
		return nil
	}
	return &planner.Exit{Targets: r.targets(parent, saved.Targets)}
}

// targets leaves out those whose node is gone.
func (r *Restored) targets(scope *program.Scope, saved []record.Target) []planner.Target {
	var targets []planner.Target
	for _, s := range saved {
		to := r.target(scope, s)
		if to.Node.Index >= 0 {
			targets = append(targets, to)
		}
	}
	return targets
}

func (r *Restored) target(scope *program.Scope, saved record.Target) planner.Target {
	args, err := scope.Schema.Ops(saved.Args)
	r.noteChange(err)
	return planner.Target{Node: r.node(scope, saved.Node), Send: saved.Send, Args: args}
}

// node returns the node with the given name, or a placeholder if it is gone.
func (r *Restored) node(scope *program.Scope, name string) *program.Node {
	n := scope.Program.Node(name)
	if n != nil {
		return n
	}
	r.noteChange(fmt.Errorf("%w: node %q has unfinished work, and graph %q no longer has it: add it back, list it in Formerly, or abandon the work",
		channel.ErrChanged, name, scope.Program.Name))
	return program.Placeholder(name)
}

func (r *Restored) noteChange(err error) {
	if r.Changed == nil {
		r.Changed = err
	}
}
