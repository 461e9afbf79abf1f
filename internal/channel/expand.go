package channel

import (
	"errors"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/internal/delta"
)

// This file undoes [Bases.Shrink], in two steps. Linking finds the base of each
// delta, and costs little. Expanding builds the JSON.

// A version is an item's JSON or, if it has a base, a delta against that.
type version struct {
	data []byte
	base *version
}

var errEmpty = errors.New("a delta's result is empty")

// expand returns the JSON, and keeps it for the versions that are based on v.
func (v *version) expand() ([]byte, error) {
	if v.base == nil {
		return v.data, nil
	}
	var deltas [][]byte
	first := v
	for ; first.base != nil; first = first.base {
		deltas = append(deltas, first.data)
	}
	slices.Reverse(deltas)
	data, err := delta.Apply(first.data, deltas, MaxWrite)
	switch {
	case err != nil:
		return nil, err
	case len(data) == 0:
		return nil, errEmpty
	}
	*v = version{data: data}
	return data, nil
}

// A Source is a state in which deltas find their bases: a [Stored] or a [Bases].
type Source interface {
	// version returns nil if the place is empty.
	version(place) *version
}

func (b Bases) version(at place) *version {
	data := b.item(at)
	if data == nil {
		return nil
	}
	return &version{data: data}
}

func (s Stored) version(at place) *version {
	r := s[at.channel]
	if r == nil {
		return nil
	}
	i, found := r.index[at.key]
	if r.kind == Value || r.kind == Reduce {
		found = at.key == "" && len(r.items) > 0
	}
	if !found {
		return nil
	}
	return versionOf(r.items[i].data, r.items[i].linked)
}

func versionOf(data []byte, linked *version) *version {
	if linked != nil {
		return linked
	}
	return &version{data: data}
}

// HasDelta reports whether any of changes is a delta.
func HasDelta(changes []Change) bool {
	return slices.ContainsFunc(changes, func(c Change) bool { return c.Delta })
}

// Link appends changes to dst, with each delta tied to its base. They must be
// one list that was shrunk against the state before.
func Link(dst, changes []Change, before Source) ([]Change, error) {
	dst = append(dst, changes...)
	if !HasDelta(changes) {
		return dst, nil
	}
	latest := map[series]*version{}
	for i := len(dst) - len(changes); i < len(dst); i++ {
		c := &dst[i]
		if c.Delta {
			base := latest[c.series()]
			if base == nil {
				base = before.version(place{c.Channel, c.Key})
			}
			if base == nil {
				return nil, fmt.Errorf("channel %q: a delta has no base", c.Channel)
			}
			c.linked = &version{data: c.Data, base: base}
		}
		if c.replaces() {
			latest[c.series()] = versionOf(c.Data, c.linked)
		}
	}
	return dst, nil
}

// ExpandLinked replaces the deltas among linked changes with their JSON, in place.
func ExpandLinked(changes []Change) (err error) {
	for i := range changes {
		c := &changes[i]
		if c.linked == nil {
			continue
		}
		c.Data, err = c.linked.expand()
		if err != nil {
			return fmt.Errorf("channel %q: %w", c.Channel, err)
		}
		c.Delta = false
		c.linked = nil
	}
	return nil
}

// Expand is the inverse of [Bases.Shrink].
func Expand(changes []Change, before Source) ([]Change, error) {
	if !HasDelta(changes) {
		return changes, nil
	}
	linked, err := Link(nil, changes, before)
	if err != nil {
		return nil, err
	}
	return linked, ExpandLinked(linked)
}

// Expand replaces the deltas that s has been given with their JSON.
func (s Stored) Expand() (err error) {
	for name, r := range s {
		for i := range r.items {
			item := &r.items[i]
			if item.linked == nil {
				continue
			}
			item.data, err = item.linked.expand()
			if err != nil {
				return fmt.Errorf("channel %q: %w", name, err)
			}
			item.linked = nil
		}
	}
	return nil
}
