package channel

import (
	"slices"

	"github.com/deepgraph-go/deepgraph/internal/delta"
)

// minBase is the size from which an item's JSON can be the base of a delta. It
// is part of the stored format, and must not be raised.
const minBase = 256

// Bases has the JSON of a state's large values, map items and messages, exactly
// as it is stored. Encoding an item again might not give the same bytes.
//
// It is immutable, and the zero Bases is empty. It must never hold an old version
// of an item. It lacks only the messages that a child has just borrowed, so an
// outermost run's can also expand what another process has written.
type Bases struct {
	channels *Tree[*Tree[[]byte]]
}

// Bases returns those of a state that has been expanded.
func (s Stored) Bases() (b Bases) {
	for name, r := range s {
		if r.kind == List {
			continue
		}
		for _, item := range r.items {
			b = b.withItem(place{name, item.key}, item.data)
		}
	}
	return b
}

// With returns the bases after some changes, none of which is a delta. Parent
// has those of the state that [Inherit] refers to.
func (b Bases) With(changes []Change, parent Bases) Bases {
	for i := range changes {
		c := &changes[i]
		switch {
		case c.Kind == List || c.Verb == Fold:
		case c.Verb == Inherit && len(c.Data) == 0:
			b = b.withChannel(c.Channel, parent.items(c.Channel))
		case c.Verb == Inherit || c.Verb == Clear: // It is not known which items a range has.
			b = b.withChannel(c.Channel, nil)
		default:
			b = b.withItem(place{c.Channel, c.Key}, c.Data)
		}
	}
	return b
}

func (b Bases) items(channel string) *Tree[[]byte] {
	items, _ := b.channels.Get(channel)
	return items
}

func (b Bases) item(at place) []byte {
	data, _ := b.items(at.channel).Get(at.key)
	return data
}

func (b Bases) withChannel(name string, items *Tree[[]byte]) Bases {
	if items == b.items(name) {
		return b
	}
	return Bases{b.channels.set(name, new(items))}
}

func (b Bases) withItem(at place, data []byte) Bases {
	switch {
	case len(data) >= minBase:
		return b.withChannel(at.channel, b.items(at.channel).set(at.key, new(data)))
	case b.item(at) != nil:
		return b.withChannel(at.channel, b.items(at.channel).delete(at.key))
	}
	return b
}

// Shrink returns changes with a delta in place of any JSON that is over twice
// its size. The base of a delta is the last change before it in the same
// [series] or, if there is none, the item in b.
func (b Bases) Shrink(changes []Change) []Change {
	if !slices.ContainsFunc(changes, func(c Change) bool { return len(c.Data) >= minBase }) {
		return changes
	}
	var shrunk []Change
	latest := map[series][]byte{}
	for i := range changes {
		c := &changes[i]
		if !c.replaces() {
			continue
		}
		base, repeated := latest[c.series()]
		if !repeated {
			base = b.item(place{c.Channel, c.Key})
		}
		latest[c.series()] = c.Data
		if min(len(base), len(c.Data)) < minBase {
			continue
		}
		d := delta.Make(base, c.Data)
		if 2*len(d) >= len(c.Data) {
			continue
		}
		if shrunk == nil {
			shrunk = slices.Clone(changes)
		}
		shrunk[i].Delta = true
		shrunk[i].Data = d
	}
	if shrunk == nil {
		return changes
	}
	return shrunk
}

// A series is the changes of one list that write the same place. The inputs of a
// reducer are a series apart from its results.
type series struct {
	place
	inputs bool
}

func (c *Change) series() series { return series{place{c.Channel, c.Key}, c.Verb == Fold} }

// replaces reports whether c has JSON for a place that may have held some before.
func (c *Change) replaces() bool {
	return c.Kind != List && (c.Verb == Set || c.Verb == Put || c.Verb == Fold)
}
