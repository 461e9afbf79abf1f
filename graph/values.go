package graph

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// Values is a state that no longer changes. It is a [state.Reader], and safe
// for concurrent use.
type Values struct {
	reader
	frozen *channel.Frozen
}

func (v *Values) init(schema *channel.Schema, values []any, stored func() (channel.Stored, error)) {
	v.frozen = new(channel.Frozen)
	v.frozen.Init(schema, values, stored)
	v.reader = v.frozen
}

// Err returns why a channel that was read gave its zero value: the graph does
// not declare it, or what is stored does not fit its type.
func (v *Values) Err() error { return v.frozen.Err() }

// Channels returns the sorted names of the channels that have been written,
// except internal ones.
func (v *Values) Channels() []string { return v.frozen.Names() }

// JSON returns each of [Values.Channels] by name: a map channel as an object, a
// list or conversation as an array.
func (v *Values) JSON() (map[string]json.RawMessage, error) {
	stored, err := v.frozen.Stored()
	if err != nil {
		return nil, err
	}
	all := make(map[string]json.RawMessage, len(stored))
	for name, raw := range stored {
		if !raw.Access.Listed() {
			continue
		}
		all[name], err = raw.MarshalJSON()
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// load gives v the state of a log's checkpoint, or with 0 its newest, with the writes
// of the finished tasks. It returns the checkpoint, or nil, and its stored state.
func (v *Values) load(ctx context.Context, thread *record.Thread, log string, seq uint64) (*record.Point, channel.Stored, error) {
	at, err := thread.Load(ctx, log, seq)
	if at == nil {
		return nil, nil, err
	}
	if err := at.ExpandWrites(at.State.Values); err != nil {
		return nil, nil, err
	}
	for i := range at.Tasks {
		if err := applyStored(at.State.Values, at.Tasks[i].Writes); err != nil {
			return nil, nil, err
		}
	}
	v.init(nil, nil, fixed(at.State.Values))
	return at.Point, at.State.Values, nil
}

// decode is load for an outermost run with a known schema, whose reducers it can also
// apply. The stored state is nil if the cache had the state already.
func (v *Values) decode(ctx context.Context, thread *record.Thread, schema *channel.Schema, cache *recorder.Cache, seq uint64) (*record.Point, channel.Stored, error) {
	at, err := cache.Read(ctx, thread, schema, seq)
	if at == nil {
		return nil, nil, err
	}
	var declared, undeclared []channel.Change
	for i := range at.Point.Tasks {
		for _, c := range at.Point.Tasks[i].Writes {
			if _, ok := schema.Current(c.Channel); ok || c.Kind == channel.Reduce {
				declared = append(declared, c)
			} else {
				undeclared = append(undeclared, c)
			}
		}
	}
	ops, err := schema.Ops(declared)
	if err != nil {
		return nil, nil, err
	}
	foreign := at.Foreign
	if len(undeclared) > 0 {
		foreign = channel.Stored{} // The cache may have the original.
		if err := applyStored(foreign, append(at.Foreign.Changes(nil), undeclared...)); err != nil {
			return nil, nil, err
		}
	}
	v.init(schema, preview(schema, at.Values, ops), fixed(foreign))
	if at.Shared {
		v.frozen.Protect()
	}
	return at.Point, at.Stored, nil
}

func applyStored(state channel.Stored, changes []channel.Change) error {
	for i := range changes {
		if err := state.ApplyPending(changes[i]); err != nil {
			return fmt.Errorf("%w: %w", checkpoint.ErrCorrupt, err)
		}
	}
	return nil
}

// preview returns a copy of values with the writes of a step that has not committed.
func preview(schema *channel.Schema, values []any, ops []channel.Op) (shown []any) {
	defer catch(new(error)) // A reducer that panics fails the commit instead.
	shown = slices.Clone(values)
	schema.Apply(shown, ops)
	return shown
}

// fixed returns a function that gives s, or nil if s is.
func fixed(s channel.Stored) func() (channel.Stored, error) {
	if s == nil {
		return nil
	}
	return func() (channel.Stored, error) { return s, nil }
}
