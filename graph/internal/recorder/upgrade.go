package recorder

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/program"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// This file has what a log does about a checkpoint that an earlier build saved under
// other names or versions. The checkpoint stays as it is. The next one is stored whole,
// so that no chain of commits mixes the two.

// noteUpgrades compares the tasks of a restored point with the program.
func (l *Log) noteUpgrades(at *record.Point) {
	p := l.Plan.Scope.Program
	renamed := func(to record.Target) bool { return p.CurrentName(to.Node) != to.Node }
	l.storedNodes = nil
	for i := range at.Tasks {
		task := &at.Tasks[i]
		if renamed(task.Target) {
			if l.storedNodes == nil {
				l.storedNodes = map[int]string{}
			}
			l.storedNodes[i] = task.Target.Node
		}
		if l.Plan.Scope.Schema.OutdatedChanges(task.Writes) || slices.ContainsFunc(task.Next, renamed) {
			l.Plan.Outdated = true
		}
	}
}

// ChildNamespace returns the namespace of a child of one of the step's tasks. It has
// the name that the task was stored under, which is what every reader goes by.
func (l *Log) ChildNamespace(index int, id string) string {
	node, renamed := l.storedNodes[index]
	if !renamed {
		node = l.Plan.Tasks[index].Node.Name
	}
	return record.ChildNamespace(l.Namespace, node, id)
}

// SameInputUpgraded reports whether a child whose [Digest] differs from that of an input
// was started with that input all the same, under former names or versions. It fails
// with [channel.ErrChanged] if the stored input cannot be converted.
func (t *Thread) SameInputUpgraded(ctx context.Context, id string, p *program.Program, input []channel.Op, targets []planner.Target) (bool, error) {
	first, arguments, err := t.firstCheckpoint(ctx, id)
	if first == nil {
		return false, err
	}
	outdated := p.Schema.Outdated(arguments) || slices.ContainsFunc(first.Next, func(to record.Target) bool {
		return p.CurrentName(to.Node) != to.Node || p.Schema.OutdatedChanges(to.Args)
	})
	before, foreign, err := p.Schema.Load(arguments)
	switch {
	case errors.Is(err, channel.ErrNewerBuild), err != nil && outdated:
		return false, err
	case !outdated || len(foreign) > 0:
		return false, nil
	}

	now := slices.Clone(p.Schema.Empty())
	p.Schema.Apply(now, input)
	same, err := sameState(p.Schema, before, now)
	if !same {
		return false, err
	}
	return hasTargets(p, first, targets)
}

// firstCheckpoint returns a child's first commit, if it has one, and what that holds of
// the channels that were its arguments.
func (t *Thread) firstCheckpoint(ctx context.Context, id string) (*record.Commit, channel.Stored, error) {
	reader := t.Read(ctx, id, 0)
	defer reader.Close()
	at, err := reader.Next()
	for at != nil && at.Parent != 0 {
		at, err = reader.Next()
	}
	if at == nil || at.Base == nil {
		return nil, nil, err
	}
	state, err := at.Replay(ctx)
	if err != nil {
		return nil, nil, err
	}
	arguments := channel.Stored{}
	for _, name := range at.Base.Arguments {
		if raw := state.Values[name]; raw != nil {
			arguments[name] = raw
		}
	}
	return at.Commit, arguments, nil
}

func sameState(schema *channel.Schema, a, b []any) (bool, error) {
	first, firstErr := digestState(schema, a)
	second, secondErr := digestState(schema, b)
	err := errors.Join(firstErr, secondErr)
	return err == nil && bytes.Equal(first, second), err
}

func digestState(schema *channel.Schema, values []any) ([]byte, error) {
	changes, err := schema.Snapshot(values)
	if err != nil {
		return nil, err
	}
	ops, err := schema.Ops(changes)
	if err != nil {
		return nil, err
	}
	return Digest(schema, ops, nil)
}

// hasTargets reports whether a first commit has each of an input's targets. It has
// others too, from the graph's entry.
func hasTargets(p *program.Program, first *record.Commit, targets []planner.Target) (bool, error) {
	stored := map[string]int{} // It counts the targets by their digests.
	next := slices.Clone(first.Next)
	for _, name := range first.Deferred {
		next = append(next, record.Target{Node: name})
	}
	for _, to := range next {
		node := p.Node(to.Node)
		if node == nil {
			continue
		}
		args, err := p.Schema.Ops(to.Args)
		if err != nil {
			return false, err
		}
		digest, err := Digest(p.Schema, nil, []planner.Target{{Node: node, Send: to.Send, Args: args}})
		if err != nil {
			return false, err
		}
		stored[string(digest)]++
	}

	for _, to := range targets {
		digest, err := Digest(p.Schema, nil, []planner.Target{to})
		if err != nil || stored[string(digest)] == 0 {
			return false, err
		}
		if to.Send {
			stored[string(digest)]--
		}
	}
	return true, nil
}
