package channel

import (
	"fmt"
	"slices"
)

// This file lets what was stored under a channel's former names and versions load.

// ErrNewerBuild is wrapped by errors about a thread that a later build has upgraded.
var ErrNewerBuild = fmt.Errorf("%w, and a newer build saved it", ErrChanged)

// An Edition is a channel's version and former names. It is stored with the channel's
// writes, so that an older build can refuse them. It never changes, and nil stands
// for version 1 with no former name.
type Edition struct {
	Version  int      `json:"version"`
	Formerly []string `json:"formerly,omitempty"`
}

func (e *Edition) version() int {
	if e == nil {
		return 1
	}
	return e.Version
}

func (e *Edition) formerly() []string {
	if e == nil {
		return nil
	}
	return e.Formerly
}

// was reports whether name is one of the former names.
func (e *Edition) was(name string) bool { return slices.Contains(e.formerly(), name) }

// Equal reports whether two editions have the same version and former names.
func (e *Edition) Equal(o *Edition) bool {
	return e == o || e.version() == o.version() && slices.Equal(e.formerly(), o.formerly())
}

func (e *Edition) String() string {
	if len(e.formerly()) == 0 {
		return fmt.Sprintf("version %d", e.version())
	}
	return fmt.Sprintf("version %d, formerly %q", e.Version, e.Formerly)
}

// A Conversion makes an item of today's type from the JSON of an older version.
type Conversion struct {
	from    int
	convert func(data []byte) (any, error)
}

// NewConversion returns the conversion from a version whose items were Olds. The
// function may be nil, which [NewSchema] reports.
func NewConversion[Old, New any](from int, convert func(Old) (New, error)) Conversion {
	if convert == nil {
		return Conversion{from: from}
	}
	return Conversion{from, func(data []byte) (any, error) {
		old, err := Decode[Old](data)
		if err != nil {
			return nil, err
		}
		item, err := convert(old)
		return &item, err
	}}
}

// Renamed returns a copy of d with more former names.
func (d *Def) Renamed(formerly []string) *Def {
	renamed := *d
	renamed.Edition = &Edition{Version: d.Edition.version(), Formerly: slices.Concat(d.Edition.formerly(), formerly)}
	return &renamed
}

// Versioned returns a copy of d with a version, and the conversions to it.
func (d *Def) Versioned(version int, conversions []Conversion) *Def {
	versioned := *d
	versioned.Edition = &Edition{Version: version, Formerly: d.Edition.formerly()}
	versioned.conversions = conversions
	return &versioned
}

// checkEditions returns the mistakes in the channels' versions and former names.
func (s *Schema) checkEditions() []error {
	var errs []error
	owners := map[string]string{} // It has the channel of each former name.
	for _, d := range s.Defs {
		errs = append(errs, d.checkVersions()...)
		for _, name := range d.Edition.formerly() {
			_, declared := s.slots[name]
			switch {
			case declared:
				errs = append(errs, fmt.Errorf("channel %q was formerly %q, which is still declared: remove one of the two", d.Name, name))
			case owners[name] != "":
				errs = append(errs, fmt.Errorf("channels %q and %q were both formerly %q: remove one of the two", owners[name], d.Name, name))
			}
			owners[name] = d.Name
		}
	}
	return errs
}

func (d *Def) checkVersions() []error {
	version := d.Edition.version()
	if version < 1 {
		return []error{fmt.Errorf("channel %q has version %d: versions start at 1", d.Name, version)}
	}
	var errs []error
	for i, c := range d.conversions {
		switch {
		case c.convert == nil:
			errs = append(errs, fmt.Errorf("channel %q has a conversion with no function: make it with state.From", d.Name))
		case c.from < 1 || c.from >= version:
			errs = append(errs, fmt.Errorf("channel %q has version %d, so it cannot convert from version %d: give an earlier one, from 1 up", d.Name, version, c.from))
		case d.conversion(c.from) != i:
			errs = append(errs, fmt.Errorf("channel %q has two conversions from version %d: remove one", d.Name, c.from))
		}
	}
	return errs
}

// checkSharedEdition returns an error if d, a child's channel, and its counterpart
// in parent would read what is stored differently, or a rename has parted the two.
func (d *Def) checkSharedEdition(parent *Schema) error {
	for _, other := range parent.Defs {
		switch {
		case (d.Access|other.Access)&Private != 0:
		case d.Name == other.Name && !d.Edition.Equal(other.Edition):
			return fmt.Errorf("channel %q is at %s in the child and at %s in the parent: declare the same channel in both", d.Name, d.Edition, other.Edition)
		case d.Edition.was(other.Name), other.Edition.was(d.Name):
			return fmt.Errorf("channel %q of the child is %q in the parent: rename it in both, or make it private", d.Name, other.Name)
		}
	}
	return nil
}

// conversion returns the index of the conversion from a version, or -1.
func (d *Def) conversion(from int) int {
	return slices.IndexFunc(d.conversions, func(c Conversion) bool { return c.from == from })
}

// convert gives op, whose Data is of an older version, the value and JSON of d's.
func (d *Def) convert(op *Op, from int) (err error) {
	i := d.conversion(from)
	if i < 0 || d.conversions[i].convert == nil {
		return fmt.Errorf("%w: channel %q was saved at version %d, and version %d has no conversion from that: add one with state.From",
			ErrChanged, d.Name, from, d.Edition.version())
	}
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("panic: %v", v)
		}
		if err != nil {
			err = fmt.Errorf("%w: channel %q cannot be converted from version %d to %d: %w", ErrChanged, d.Name, from, d.Edition.version(), err)
		}
	}()
	op.Val, err = d.conversions[i].convert(op.Data)
	if err != nil {
		return err
	}
	return d.Seal(op)
}

// checkNotNewer refuses what a later version of the channel wrote.
func (d *Def) checkNotNewer(saved *Edition) error {
	if saved.version() <= d.Edition.version() {
		return nil
	}
	return fmt.Errorf("%w: channel %q is at version %d there, and at version %d here: use the newer build",
		ErrNewerBuild, d.Name, saved.version(), d.Edition.version())
}

// HasEditions reports whether any channel has a version or a former name.
func (s *Schema) HasEditions() bool {
	return slices.ContainsFunc(s.Defs, func(d *Def) bool { return d.Edition != nil })
}

// Current returns the slot of the channel that is or was called name.
func (s *Schema) Current(name string) (int32, bool) {
	if slot, ok := s.Named(name); ok {
		return slot, true
	}
	slot := slices.IndexFunc(s.Defs, func(d *Def) bool { return d.Edition.was(name) })
	return int32(slot), slot >= 0
}

// checkNotRenamed refuses a saved channel that s does not know, if s still has it under
// a former name. It would otherwise seem to be empty.
func (s *Schema) checkNotRenamed(name string, saved *Edition) error {
	for _, former := range saved.formerly() {
		if _, ok := s.Named(former); ok {
			return fmt.Errorf("%w: channel %q is called %q there: use the newer build", ErrNewerBuild, former, name)
		}
	}
	return nil
}

// place returns the slot that a channel of a stored state loads into, if it has one.
func (s *Schema) place(stored Stored, name string) (slot int32, ok bool, err error) {
	slot, ok = s.Current(name)
	if !ok {
		return 0, false, s.checkNotRenamed(name, stored[name].edition)
	}
	return slot, stored.nameOf(s.Defs[slot]) == name, nil
}

// nameOf returns the name under which s has d: its own, or else its first former one.
func (s Stored) nameOf(d *Def) string {
	if s[d.Name] != nil {
		return d.Name
	}
	for _, name := range d.Edition.formerly() {
		if s[name] != nil {
			return name
		}
	}
	return d.Name
}

// Outdated returns the slots that a state has under another name or edition.
func (s *Schema) Outdated(stored Stored) (slots []int32) {
	for slot, d := range s.Defs {
		name := stored.nameOf(d)
		if raw := stored[name]; raw != nil && (name != d.Name || !raw.edition.Equal(d.Edition)) {
			slots = append(slots, int32(slot))
		}
	}
	return slots
}

// AddOutdated adds to a set of slots those that changes write under another name or edition.
func (s *Schema) AddOutdated(slots []int32, changes []Change) []int32 {
	for i := range changes {
		c := &changes[i]
		slot, ok := s.Current(c.Channel)
		if !ok || slices.Contains(slots, slot) {
			continue
		}
		if d := s.Defs[slot]; c.Channel != d.Name || !c.Edition.Equal(d.Edition) {
			slots = append(slices.Clip(slots), slot)
		}
	}
	return slots
}

// dropFormer removes the former names of a channel that c replaces whole.
func (s Stored) dropFormer(c *Change) {
	if c.Verb == Set || c.Verb == Clear {
		for _, name := range c.Edition.formerly() {
			delete(s, name)
		}
	}
}

// ApplyPending is [Stored.Apply] for a write of a step that has not committed. Only
// there can one channel have two names, if a deploy came between the step's tasks.
func (s Stored) ApplyPending(c Change) error {
	if s[c.Channel] != nil || c.Verb == Fold {
		return s.Apply(&c, nil)
	}
	if former := s.nameOf(&Def{Name: c.Channel, Edition: c.Edition}); former != c.Channel {
		s[c.Channel] = s[former]
		delete(s, former)
		return s.Apply(&c, nil)
	}
	for name, raw := range s {
		if raw.edition.was(c.Channel) {
			c.Channel = name
			c.Edition = &Edition{Version: c.Edition.version(), Formerly: raw.edition.Formerly}
			break
		}
	}
	return s.Apply(&c, nil)
}

// read decodes the channel that d reads in s, if there is one. A reader of raw JSON
// that has no version of its own takes every version as it is.
func (s Stored) read(d *Def) (cur any, found bool, err error) {
	raw := s[s.nameOf(d)]
	if raw == nil {
		return nil, false, nil
	}
	changes := raw.changes(nil, d.Name)
	if d.isRaw() && d.Edition == nil {
		dropEditions(changes)
	}
	cur, err = d.build(changes)
	return cur, true, err
}

func dropEditions(changes []Change) {
	for i := range changes {
		changes[i].Edition = nil
	}
}
