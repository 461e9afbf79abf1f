package recorder

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/program"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// An OldInput is the input of a child that was started under former names or versions,
// as a program reads it today. The child's [Digest] is then of no use.
type OldInput struct {
	program *program.Program
	state   []byte         // state is the digest of what the input wrote.
	targets map[string]int // targets counts those of the first commit, by their digests.
}

// OldInput reads the input of the child with the given id from its first checkpoint. It
// returns nil if p has no upgrade for it, and fails with [channel.ErrChanged] if p cannot
// convert it.
func (t *Thread) OldInput(ctx context.Context, id string, p *program.Program) (*OldInput, error) {
	first, arguments, err := t.firstCheckpoint(ctx, id)
	if first == nil {
		return nil, err
	}
	targets := slices.Clone(first.Next)
	for _, name := range first.Deferred {
		targets = append(targets, record.Target{Node: name})
	}
	outdated := len(p.Schema.Outdated(arguments)) > 0 || slices.ContainsFunc(targets, func(to record.Target) bool {
		return p.CurrentName(to.Node) != to.Node || len(p.Schema.AddOutdated(nil, to.Args)) > 0
	})
	values, foreign, err := p.Schema.Load(arguments)
	switch {
	case errors.Is(err, channel.ErrNewerBuild), err != nil && outdated:
		return nil, err
	case !outdated || len(foreign) > 0:
		return nil, nil
	}

	in := &OldInput{program: p, targets: map[string]int{}}
	in.state, err = digestState(p.Schema, values)
	if err != nil {
		return nil, err
	}
	for _, to := range targets {
		if err := in.addTarget(to); err != nil {
			return nil, err
		}
	}
	return in, nil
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

func (in *OldInput) addTarget(to record.Target) error {
	node := in.program.Node(to.Node)
	if node == nil {
		return nil
	}
	args, err := in.program.Schema.Ops(to.Args)
	if err != nil {
		return err
	}
	digest, err := Digest(in.program.Schema, nil, []planner.Target{{Node: node, Send: to.Send, Args: args}})
	in.targets[string(digest)]++
	return err
}

// Matches reports whether in, which may be nil, makes the same state as some writes and
// has the given targets. It may have others, which could have come from the graph's entry.
func (in *OldInput) Matches(writes []channel.Op, targets []planner.Target) (bool, error) {
	if in == nil {
		return false, nil
	}
	schema := in.program.Schema
	values := slices.Clone(schema.Empty())
	schema.Apply(values, writes)
	state, err := digestState(schema, values)
	if err != nil || !bytes.Equal(state, in.state) {
		return false, err
	}

	left := maps.Clone(in.targets)
	for _, to := range targets {
		digest, err := Digest(schema, nil, []planner.Target{to})
		if err != nil || left[string(digest)] == 0 {
			return false, err
		}
		if to.Send {
			left[string(digest)]--
		}
	}
	return true, nil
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
