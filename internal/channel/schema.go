package channel

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// ErrChanged is wrapped by errors about a thread that the program no longer fits.
var ErrChanged = errors.New("the graph has changed since the thread was saved")

var errNoConstructor = errors.New("a channel was not made with a constructor of package state")

// A Channel is a typed channel of package state.
type Channel interface{ def() *Def }

// A Handle makes the struct that embeds it a [Channel].
type Handle struct{ d *Def }

// NewHandle returns the handle of d.
func NewHandle(d *Def) Handle { return Handle{d} }

func (h Handle) def() *Def { return h.d }

// Name returns the channel's name.
func (h Handle) Name() string { return h.d.Name }

// DefOf returns c's definition, or nil if it was not made by a constructor.
func DefOf(c Channel) *Def {
	if c == nil {
		return nil
	}
	return c.def()
}

// A Schema gives each of a graph's channels a slot. A state is a slice with
// one value per slot.
type Schema struct {
	// Defs has the declared channels, and then those that a child run only
	// carries; see [Schema.Carrying].
	Defs []*Def

	// Inline is set if the graph is a part of its parent, and so shares private channels too.
	Inline bool

	slots map[string]int32 // slots has only the declared channels.
	empty []any
}

// NewSchema returns the schema of channels, and an error for each that is
// declared wrongly.
func NewSchema(channels []Channel) (*Schema, []error) {
	s := &Schema{slots: map[string]int32{}}
	var errs []error
	for i, c := range channels {
		d := DefOf(c)
		if d == nil || d.Name == "" {
			errs = append(errs, fmt.Errorf("channel %d has no name: make it with a constructor of package state", i+1))
			continue
		}
		slot, ok := s.slots[d.Name]
		if !ok {
			s.slots[d.Name] = int32(len(s.Defs))
			s.Defs = append(s.Defs, d)
			continue
		}
		first := s.Defs[slot]
		switch {
		case !first.sameType(d) || first.Access != d.Access:
			errs = append(errs, fmt.Errorf("channel %q is declared as a %s and as a %s: rename one", d.Name, first, d))
		case first.PerRun != d.PerRun:
			errs = append(errs, fmt.Errorf("channel %q is declared with PerRun and without: share one channel", d.Name))
		case !first.Edition.Equal(d.Edition):
			errs = append(errs, fmt.Errorf("channel %q is declared at %s and at %s: share one channel", d.Name, first.Edition, d.Edition))
		case d.Kind == Reduce && first.merger != d.merger:
			errs = append(errs, fmt.Errorf("channel %q is declared with two reducers: share one channel or rename one", d.Name))
		}
	}
	s.empty = make([]any, len(s.Defs))
	return s, append(errs, s.checkEditions()...)
}

// Empty returns the state in which nothing is written. Do not change it.
func (s *Schema) Empty() []any { return s.empty }

// Named returns the slot of the channel called name, declared or carried.
func (s *Schema) Named(name string) (int32, bool) {
	if slot, ok := s.slots[name]; ok {
		return slot, true
	}
	for slot := len(s.slots); slot < len(s.Defs); slot++ {
		if s.Defs[slot].Name == name {
			return int32(slot), true
		}
	}
	return 0, false
}

// Carrying returns s with a slot for each channel that parent shares and s does
// not declare. A child run cannot use those, but its own children can.
func (s *Schema) Carrying(parent *Schema) *Schema {
	defs := slices.Clip(s.Defs)
	for _, d := range parent.Defs {
		_, declared := s.slots[d.Name]
		if !declared && d.Access&Private == 0 {
			defs = append(defs, d.Restrict(Carried))
		}
	}
	if len(defs) == len(s.Defs) {
		return s
	}
	return &Schema{Defs: defs, Inline: s.Inline, slots: s.slots, empty: make([]any, len(defs))}
}

// Slot returns the slot of the declared channel that is d or its equal.
func (s *Schema) Slot(d *Def) (int32, error) {
	// Comparing a few pointers is quicker than hashing the name.
	for slot, def := range s.Defs[:min(len(s.slots), 16)] {
		if def == d {
			return int32(slot), nil
		}
	}
	if d == nil {
		return 0, errNoConstructor
	}
	slot, ok := s.slots[d.Name]
	if !ok {
		return 0, fmt.Errorf("channel %q is not declared: pass it to graph.New", d.Name)
	}
	if !s.Defs[slot].sameType(d) {
		return 0, fmt.Errorf("channel %q is declared as a %s but used as a %s", d.Name, s.Defs[slot], d)
	}
	return slot, nil
}

// Shared returns, for each slot of s, the slot of parent that it shares, or -1. The
// channels named in own are not shared.
func (s *Schema) Shared(parent *Schema, own []string) ([]int32, []error) {
	up := make([]int32, len(s.Defs))
	for _, name := range own {
		if slot, ok := s.Current(name); ok {
			up[slot] = -1
		}
	}
	var errs []error
	for i, d := range s.Defs {
		if up[i] < 0 {
			continue
		}
		up[i] = -1
		slot, ok := parent.Named(d.Name)
		switch {
		case !ok || !s.Inline && (d.Access|parent.Defs[slot].Access)&Private != 0:
		case !d.sameType(parent.Defs[slot]):
			errs = append(errs, fmt.Errorf("channel %q is a %s in the child and a %s in the parent: rename one or make it private", d.Name, d, parent.Defs[slot]))
		case d.PerRun && !parent.Defs[slot].PerRun:
			errs = append(errs, fmt.Errorf("channel %q is PerRun in the child and not in the parent: share one channel or make it private", d.Name))
		default:
			up[i] = slot
		}
		if err := d.checkSharedEdition(parent); err != nil {
			errs = append(errs, err)
		}
	}
	return up, errs
}

// Storable returns why channels of s cannot be saved faithfully.
func (s *Schema) Storable() []error {
	var errs []error
	for _, d := range s.Defs {
		if err := Storable(d.Type); err != nil {
			errs = append(errs, fmt.Errorf("channel %q cannot be saved: %w", d.Name, err))
		}
	}
	return errs
}

// Changes returns the stored form of sealed ops.
func (s *Schema) Changes(ops []Op) []Change {
	changes := make([]Change, len(ops))
	for i := range ops {
		changes[i] = s.Defs[ops[i].Slot].Change(&ops[i])
	}
	return changes
}

// Ops is the inverse of Changes.
func (s *Schema) Ops(changes []Change) ([]Op, error) {
	ops := make([]Op, len(changes))
	for i, c := range changes {
		slot, ok := s.Current(c.Channel)
		if !ok {
			undeclared := fmt.Errorf("%w: unfinished work uses channel %q, which is no longer declared: declare it again, or list it in Formerly", ErrChanged, c.Channel)
			return nil, cmp.Or(s.checkNotRenamed(c.Channel, c.Edition), undeclared)
		}
		var err error
		ops[i], err = s.Defs[slot].op(c)
		if err != nil {
			return nil, err
		}
		ops[i].Slot = slot
	}
	return ops, nil
}

// Load decodes a stored state. Channels that s does not declare are returned
// as they were, so that saving the state again loses nothing.
func (s *Schema) Load(stored Stored) (values []any, foreign Stored, err error) {
	values = make([]any, len(s.Defs))
	for name, raw := range stored {
		slot, ok, err := s.place(stored, name)
		if err != nil {
			return nil, nil, err
		}
		if !ok {
			if foreign == nil {
				foreign = Stored{}
			}
			foreign[name] = raw
			continue
		}
		values[slot], err = s.Defs[slot].load(raw)
		if err != nil {
			return nil, nil, err
		}
	}
	return values, foreign, nil
}

// Apply changes a state in place.
func (s *Schema) Apply(values []any, ops []Op) {
	for i := range ops {
		op := &ops[i]
		values[op.Slot] = s.Defs[op.Slot].Apply(values[op.Slot], op)
	}
}
