package channel

import (
	"maps"
	"slices"
	"sync"
)

// Frozen is a state that no longer changes. Part or all of it may still be in
// stored form; such a channel is decoded by whichever definition reads it.
type Frozen struct {
	schema *Schema // schema is nil if the graph is unknown.
	values []any
	stored func() (Stored, error) // stored loads the channels that values lacks. It may be nil.
	lent   bool                   // lent is set if a run still uses values, so that readers must get copies.

	mu      sync.Mutex
	decoded map[*Def]any
	err     error
}

// Init readies f. It calls stored at most once, when first needed.
func (f *Frozen) Init(schema *Schema, values []any, stored func() (Stored, error)) {
	f.schema = schema
	f.values = values
	if stored != nil {
		f.stored = sync.OnceValues(stored)
	}
}

// Protect makes f copy each channel when it is first read.
func (f *Frozen) Protect() { f.lent = true }

// Peek returns a handle of c whose reads are never copied. What they give may
// belong to a run, and must not be changed.
func Peek(c Channel) Handle {
	d := *DefOf(c)
	d.peeks = true
	return Handle{&d}
}

// read returns a declared channel from values, and any other from the stored
// form. It copies or decodes a channel at most once for each definition.
func (f *Frozen) read(d *Def) any {
	slot := int32(-1)
	var undeclared error
	if f.schema != nil {
		slot, undeclared = f.schema.Slot(d)
		if undeclared == nil && (!f.lent || d.peeks) {
			return f.values[slot]
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	cur, ok := f.decoded[d]
	var err error
	switch {
	case ok:
		return cur
	case d == nil:
		err = errNoConstructor
	case f.schema != nil && undeclared == nil:
		cur, err = d.Copy(f.values[slot])
	case f.wantsJSON(d):
		cur, err = f.asJSON(d)
	default:
		cur, ok, err = f.rest().read(d)
		if !ok {
			err = undeclared
		}
	}
	f.fail(err)
	if f.decoded == nil {
		f.decoded = map[*Def]any{}
	}
	f.decoded[d] = cur
	return cur
}

// wantsJSON reports whether d reads a declared channel's items as raw JSON, which
// it could do if the graph were unknown.
func (f *Frozen) wantsJSON(d *Def) bool {
	if f.schema == nil || !d.isRaw() {
		return false
	}
	slot, declared := f.schema.slots[d.Name]
	return declared && f.schema.Defs[slot].Kind == d.Kind
}

func (f *Frozen) asJSON(d *Def) (any, error) {
	slot := f.schema.slots[d.Name]
	if f.values[slot] == nil {
		return nil, nil
	}
	changes, err := f.schema.Defs[slot].Changes(nil, f.values[slot])
	if err != nil {
		return nil, err
	}
	dropEditions(changes)
	return d.build(changes)
}

// rest returns the channels that are in stored form. The caller holds mu.
func (f *Frozen) rest() Stored {
	if f.stored == nil {
		return nil
	}
	s, err := f.stored()
	f.fail(err)
	return s
}

func (f *Frozen) fail(err error) {
	if f.err == nil {
		f.err = err
	}
}

// Err returns why a read gave nothing, if one did.
func (f *Frozen) Err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.err
}

// Names returns the sorted names of the listed channels that have been written.
func (f *Frozen) Names() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	var names []string
	for name, raw := range f.rest() {
		if raw.Access.Listed() {
			names = append(names, name)
		}
	}
	for slot, cur := range f.values {
		if cur != nil && f.schema.Defs[slot].Access.Listed() {
			names = append(names, f.schema.Defs[slot].Name)
		}
	}
	slices.Sort(names)
	return names
}

// Stored returns the whole state in stored form.
func (f *Frozen) Stored() (Stored, error) {
	all := Stored{}
	if f.stored != nil {
		rest, err := f.stored()
		if err != nil {
			return nil, err
		}
		maps.Copy(all, rest)
	}
	if f.schema == nil {
		return all, nil
	}
	changes, err := f.schema.Snapshot(f.values)
	for i := 0; err == nil && i < len(changes); i++ {
		err = all.Apply(&changes[i], nil)
	}
	return all, err
}

// Snapshot returns the changes that build values from nothing.
func (s *Schema) Snapshot(values []any) (changes []Change, err error) {
	for slot, cur := range values {
		if cur == nil {
			continue
		}
		changes, err = s.Defs[slot].Changes(changes, cur)
		if err != nil {
			return nil, err
		}
	}
	return changes, nil
}
