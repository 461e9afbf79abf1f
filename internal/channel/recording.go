package channel

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
)

// A Recorded write is kept to be made later, such as the input of a queued run.
// Its JSON is stored.
type Recorded struct {
	Channel string          `json:"channel"`
	Kind    Kind            `json:"kind"`
	Verb    Verb            `json:"verb"`
	Key     string          `json:"key,omitempty"`
	Value   json.RawMessage `json:"value,omitempty"`
	Edition *Edition        `json:"edition,omitempty"`
}

// A recorder is a Writer with no state, which only collects writes. It ignores
// everything after its first error.
type recorder struct {
	schema *Schema
	writes []Recorded
	err    error
}

// Record returns the writes that update makes.
func (s *Schema) Record(update func(Writer)) ([]Recorded, error) {
	r := &recorder{schema: s}
	update(r)
	return r.writes, r.err
}

func (r *recorder) read(d *Def) any {
	r.checkDeclared(d)
	if r.err == nil {
		r.err = fmt.Errorf("an input that is kept for later cannot read channel %q: read it in a node instead", d.Name)
	}
	return nil
}

func (r *recorder) write(d *Def, verb Verb, key string, val any) {
	op := Op{Verb: verb, Key: key, Val: val}
	declared := r.checkDeclared(d)
	if r.err == nil {
		r.err = d.Seal(&op)
		r.writes = append(r.writes, Recorded{d.Name, d.Kind, verb, key, op.Data, declared.Edition})
	}
}

// checkDeclared returns d as the schema declares it. If that lacks d, it sets r.err,
// unless that is already set.
func (r *recorder) checkDeclared(d *Def) *Def {
	slot, err := r.schema.Slot(d)
	if err != nil {
		r.err = cmp.Or(r.err, err)
		return nil
	}
	return r.schema.Defs[slot]
}

// Playback returns a function that makes the writes. It may be called any
// number of times, also at once: what is written becomes the channel's, so
// each call has values of its own.
func (s *Schema) Playback(writes []Recorded) (func(Writer), error) {
	defs, checked, err := s.decodeWrites(writes)
	if err != nil {
		return nil, err
	}
	// The first call takes the values that were decoded for the check above.
	var unused atomic.Pointer[[]Op]
	unused.Store(new(checked))
	return func(w Writer) {
		ops := unused.Swap(nil)
		if ops == nil {
			_, again, err := s.decodeWrites(writes)
			if err != nil {
				panic(err) // A type's UnmarshalJSON has refused what it accepted before.
			}
			ops = &again
		}
		for i, op := range *ops {
			w.write(defs[i], op.Verb, op.Key, op.Val)
		}
	}, nil
}

// decodeWrites returns the channel and a newly decoded op for each write.
func (s *Schema) decodeWrites(writes []Recorded) ([]*Def, []Op, error) {
	defs := make([]*Def, len(writes))
	ops := make([]Op, len(writes))
	for i, w := range writes {
		d, err := s.findRecorded(&w)
		if err != nil {
			return nil, nil, err
		}
		c := Change{Kind: d.Kind, Verb: w.Verb}
		if w.Kind != d.Kind || w.Verb == Inherit || !c.Valid() && w.Verb != Touch {
			return nil, nil, fmt.Errorf("channel %q is a %s, and the write is for a %s", d.Name, d, w.Kind)
		}
		defs[i] = d
		ops[i] = Op{Verb: w.Verb, Key: w.Key}
		if w.Verb == Set || w.Verb == Put || w.Verb == Fold {
			ops[i].Val, err = d.decodeRecorded(&w)
			if err != nil {
				return nil, nil, err
			}
		}
	}
	return defs, ops, nil
}

// decodeRecorded returns the item that a write holds, at d's version.
func (d *Def) decodeRecorded(w *Recorded) (any, error) {
	if from := w.Edition.version(); from != d.Edition.version() {
		op := Op{Data: w.Value}
		err := d.convert(&op, from)
		return op.Val, err
	}
	item, err := d.merger.decode(w.Value)
	if err != nil {
		return nil, fmt.Errorf("channel %q is a %s: %w", d.Name, d, err)
	}
	return item, nil
}

// findRecorded returns the channel that a write is for, which may have been renamed since.
func (s *Schema) findRecorded(w *Recorded) (*Def, error) {
	if slot, ok := s.Current(w.Channel); ok {
		return s.Defs[slot], s.Defs[slot].checkNotNewer(w.Edition)
	}
	if err := s.checkNotRenamed(w.Channel, w.Edition); err != nil {
		return nil, err
	}
	return s.find(w.Channel)
}

// find returns a declared channel. Its error lists those that clients may write.
func (s *Schema) find(name string) (*Def, error) {
	if slot, ok := s.slots[name]; ok {
		return s.Defs[slot], nil
	}
	var writable []string
	for _, d := range s.Defs {
		if d.Access.Writable() {
			writable = append(writable, d.Name)
		}
	}
	slices.Sort(writable)
	return nil, fmt.Errorf("%w %.64q; there are %q", ErrUnknown, name, writable)
}

// ErrUnknown means that a graph has no channel by some name.
var ErrUnknown = errors.New("there is no channel")

// Parse returns the writes that a JSON value from outside the program stands
// for in the named channel. It leaves the keys of messages to the caller.
func (s *Schema) Parse(name string, value json.RawMessage) (writes []Recorded, err error) {
	d, err := s.find(name)
	if err != nil {
		return nil, err
	}
	if !d.Access.Writable() {
		return nil, fmt.Errorf("channel %q is %s, so only the program can write it: leave it out", name, d.Access)
	}
	add := func(verb Verb, key string, v json.RawMessage) {
		writes = append(writes, Recorded{name, d.Kind, verb, key, v, d.Edition})
	}
	switch d.Kind {
	case Value:
		add(Set, "", slices.Clone(value))
	case Reduce:
		add(Fold, "", slices.Clone(value))
	case Map:
		var entries map[string]json.RawMessage
		if err := json.Unmarshal(value, &entries); err != nil {
			return nil, fmt.Errorf("channel %q is a map, so give it an object", name)
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if string(entries[key]) == "null" {
				add(Delete, key, nil)
			} else {
				add(Put, key, entries[key])
			}
		}
	default:
		var items []json.RawMessage
		if err := json.Unmarshal(value, &items); err != nil {
			return nil, fmt.Errorf("channel %q is a list, so give it an array", name)
		}
		add(Touch, "", nil)
		for _, item := range items {
			add(Put, "", item)
		}
	}
	return writes, nil
}
