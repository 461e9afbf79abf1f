package recorder

import (
	"context"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// Decoded is a checkpoint of an outermost run, decoded to be looked at. The writes
// of its point's tasks have no deltas.
type Decoded struct {
	Point   *record.Point
	Values  []any
	Foreign channel.Stored

	// Stored is the undecoded state. It is nil if the state came from the cache.
	Stored channel.Stored

	// Shared is set if the cache has the state too.
	Shared bool
}

// Read is like [Cache.Load] for a caller that runs nothing and holds no claim. If
// the cache has an earlier state of the thread, it decodes only the steps since.
func (c *Cache) Read(ctx context.Context, t *record.Thread, schema *channel.Schema, seq uint64) (*Decoded, error) {
	known := c.find(t.ID)
	if known != nil && seq == 0 {
		head, err := t.Head(ctx, record.RootLog)
		if head == nil {
			return nil, err
		}
		state := known.advance(ctx, t, schema, head)
		if state != nil && head.ExpandWrites(state.bases) == nil {
			c.replace(known, state)
			return &Decoded{Point: head, Values: state.values, Foreign: state.foreign, Shared: true}, nil
		}
	}

	at, err := t.Load(ctx, record.RootLog, seq)
	if at == nil {
		return nil, err
	}
	if err := at.ExpandWrites(at.State.Values); err != nil {
		return nil, err
	}
	d := &Decoded{Point: at.Point, Stored: at.State.Values}
	d.Values, d.Foreign, err = schema.Load(d.Stored)
	if err != nil {
		return nil, err
	}
	// A run of format 1 has its context in the stored state, which is not kept.
	d.Shared = seq == 0 && at.Run != 0 && at.Cost >= minCached
	if d.Shared {
		c.replace(known, &cachedState{
			thread: t.ID, head: CheckpointOf(at.Commit), readOnly: true,
			values: d.Values, bases: d.Stored.Bases(), foreign: d.Foreign, replay: at.Cost,
		})
	}
	return d, nil
}

// advance returns the state at head. It returns nil unless a few steps lead there
// from s and all goes well, which leaves any error to a load of the whole state.
func (s *cachedState) advance(ctx context.Context, t *record.Thread, schema *channel.Schema, head *record.Point) *cachedState {
	if s.isAt(head) {
		return s
	}
	steps, cost, ok := t.StepsBetween(ctx, s.head.Seq, s.head.Salt, head.Seq, s.replay)
	if !ok {
		return nil
	}
	next := &cachedState{
		thread: s.thread, head: CheckpointOf(head.Commit), readOnly: true,
		values: slices.Clone(s.values), bases: s.bases, foreign: s.foreign, replay: s.replay + cost,
	}
	for _, step := range steps {
		if err := next.apply(schema, step); err != nil {
			return nil
		}
	}
	return next
}

// apply changes s in place by one commit's lists of changes.
func (s *cachedState) apply(schema *channel.Schema, step [][]channel.Change) error {
	before := s.bases
	for _, stored := range step {
		changes, err := channel.Expand(stored, before)
		if err != nil {
			return err
		}
		// The commit also holds each reducer's result.
		changes = slices.DeleteFunc(slices.Clone(changes), func(c channel.Change) bool { return c.Verb == channel.Fold })
		ops, err := schema.Ops(changes)
		if err != nil {
			return err
		}
		schema.Apply(s.values, ops)
		s.bases = s.bases.With(changes, before)
	}
	return nil
}
