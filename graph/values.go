package graph

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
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

// setValues gives v a stored state, with the writes of its finished tasks.
// Schema is nil if the graph is unknown.
func (v *Values) setValues(schema *channel.Schema, at *record.Loaded) error {
	if err := at.ExpandWrites(at.State.Values); err != nil {
		return err
	}
	var folds []channel.Change // Only a reducer can apply these.
	for i := range at.Tasks {
		for _, c := range at.Tasks[i].Writes {
			if schema != nil && c.Kind == channel.Reduce {
				folds = append(folds, c)
			} else if err := at.State.Values.Apply(&c, nil); err != nil {
				return fmt.Errorf("%w: %w", checkpoint.ErrCorrupt, err)
			}
		}
	}
	if schema == nil {
		v.init(nil, nil, fixed(at.State.Values))
		return nil
	}
	values, foreign, err := schema.Load(at.State.Values)
	if err != nil {
		return err
	}
	ops, err := schema.Ops(folds)
	v.init(schema, preview(schema, values, ops), fixed(foreign))
	return err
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
