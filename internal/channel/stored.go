package channel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// A Change is the stored form of an [Op]. It names its channel and kind, so a
// state can be rebuilt without the program that wrote it.
type Change struct {
	Channel string
	Kind    Kind
	Access  Access
	Verb    Verb
	Up      bool // Up is set if a child run must also hand the write to its parent.
	Delta   bool // Delta is set if Data is a delta against earlier JSON; see [Bases].
	Key     string
	Data    []byte
	Edition *Edition

	linked *version // linked is what a delta stands for, once its base is known.
}

// Change returns the stored form of a sealed op.
func (d *Def) Change(op *Op) Change {
	return Change{Channel: d.Name, Kind: d.Kind, Access: d.Access, Edition: d.Edition, Verb: op.Verb, Key: op.Key, Data: op.Data}
}

// Valid reports whether the verb is one that the kind has, and may be a delta if it is.
func (c *Change) Valid() bool {
	if c.Delta && !c.replaces() {
		return false
	}
	switch c.Verb {
	case Set:
		return c.Kind == Value || c.Kind == Reduce
	case Fold:
		return c.Kind == Reduce
	case Put:
		return c.Kind == List || c.Kind == Map || c.Kind == Messages
	case Delete:
		return c.Kind == Map || c.Kind == Messages
	}
	return (c.Verb == Clear || c.Verb == Inherit) && c.Kind >= Value && c.Kind <= Messages
}

// op decodes a stored change. It fails with ErrChanged if that no longer fits d.
func (d *Def) op(c Change) (op Op, err error) {
	if c.Kind != d.Kind {
		return op, fmt.Errorf("%w: channel %q was saved as a %s and is now a %s: restore its type, or use a new name", ErrChanged, d.Name, c.Kind, d)
	}
	if err := d.checkNotNewer(c.Edition); err != nil {
		return op, err
	}
	op = Op{Verb: c.Verb, Key: c.Key, Data: c.Data}
	if c.Verb == Delete || c.Verb == Clear {
		return op, nil
	}
	if from := c.Edition.version(); from != d.Edition.version() {
		err = d.convert(&op, from)
		return op, err
	}
	op.Val, err = d.merger.decode(c.Data)
	if err != nil {
		return op, fmt.Errorf("%w: what channel %q holds does not fit a %s (%w): restore its type, or give it a new Version with a conversion", ErrChanged, d.Name, d, err)
	}
	return op, nil
}

func (d *Def) load(raw *Raw) (any, error) { return d.build(raw.changes(nil, d.Name)) }

// build returns the value that changes make from nothing.
func (d *Def) build(changes []Change) (cur any, err error) {
	for _, c := range changes {
		op, err := d.op(c)
		if err != nil {
			return nil, err
		}
		cur = d.Apply(cur, &op)
	}
	return cur, nil
}

// Stored is a state that has been replayed but not decoded.
type Stored map[string]*Raw

// Raw is one channel of a stored state.
type Raw struct {
	// Access is that of the channel's latest write.
	Access Access

	edition *Edition // edition is that of the latest write too.
	kind    Kind
	items   []rawItem      // A scalar has one item. A deleted item stays in place, with nil data.
	index   map[string]int // index locates the live items of a map or conversation by key.
}

type rawItem struct {
	key     string
	data    []byte
	edition *Edition

	linked *version // linked is set while data is a delta.
}

// Apply changes s in place. Parent is the state that [Inherit] refers to. A delta
// must have come through [Link], and stays one until [Stored.Expand].
func (s Stored) Apply(c *Change, parent Stored) error {
	if c.Verb == Fold {
		return nil // The commit also holds the reducer's result, as a Set.
	}
	s.dropFormer(c)
	if c.Verb == Clear && (c.Kind == Value || c.Kind == Reduce) {
		delete(s, c.Channel)
		return nil
	}
	r := s[c.Channel]
	if r == nil || c.Verb == Clear {
		r = &Raw{kind: c.Kind}
		s[c.Channel] = r
	}
	if r.kind != c.Kind {
		return fmt.Errorf("channel %q is written as a %s and as a %s", c.Channel, r.kind, c.Kind)
	}
	r.Access = c.Access
	r.edition = c.Edition
	switch c.Verb {
	case Set, Put:
		r.put(rawItem{c.Key, c.Data, c.Edition, c.linked})
	case Delete:
		if i, ok := r.index[c.Key]; ok {
			r.items[i] = rawItem{}
			delete(r.index, c.Key)
		}
	case Inherit:
		items, err := parent[cmp.Or(c.Key, c.Channel)].span(c) // The key names a channel of another name.
		if err != nil {
			return err
		}
		for _, item := range items {
			r.put(item)
		}
	}
	return nil
}

func (r *Raw) put(item rawItem) {
	switch r.kind {
	case Value, Reduce:
		r.items = r.items[:0]
	case Map, Messages:
		if i, ok := r.index[item.key]; ok {
			r.items[i] = item
			return
		}
		if r.index == nil {
			r.index = map[string]int{}
		}
		r.index[item.key] = len(r.items)
	}
	r.items = append(r.items, item)
}

func (r *Raw) live() []rawItem {
	return slices.DeleteFunc(slices.Clone(r.items), func(item rawItem) bool { return item.data == nil })
}

func encodeSpan(from, to int) []byte { return fmt.Appendf(nil, "[%d,%d]", from, to) }

// span returns the items that an Inherit change asks for: all, or a range.
func (r *Raw) span(c *Change) ([]rawItem, error) {
	if r == nil || r.kind != c.Kind {
		return nil, fmt.Errorf("the parent has no %s channel %q to inherit", c.Kind, c.Channel)
	}
	items := r.live()
	if len(c.Data) == 0 {
		return items, nil
	}
	var span [2]int
	err := json.Unmarshal(c.Data, &span)
	if err != nil || span[0] < 0 || span[0] > span[1] || span[1] > len(items) {
		return nil, fmt.Errorf("the parent's channel %q has no items %q", c.Channel, c.Data)
	}
	return items[span[0]:span[1]], nil
}

func (r *Raw) changes(dst []Change, name string) []Change {
	c := Change{Channel: name, Kind: r.kind, Access: r.Access, Edition: r.edition, Verb: Set}
	if r.kind != Value && r.kind != Reduce {
		c.Verb = Clear
		dst = append(dst, c)
		c.Verb = Put
	}
	for _, item := range r.items {
		if item.data != nil {
			c.Key = item.key
			c.Data = item.data
			c.Edition = item.edition
			dst = append(dst, c)
		}
	}
	return dst
}

// Changes appends the changes that build s from nothing.
func (s Stored) Changes(dst []Change) []Change {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		dst = s[name].changes(dst, name)
	}
	return dst
}

// Size returns about how many bytes the changes of s would take.
func (s Stored) Size() (n int) {
	for name, r := range s {
		n += len(name)
		for _, item := range r.items {
			if item.data != nil {
				n += changeOverhead + len(item.key) + len(item.data)
			}
		}
	}
	return n
}

// changeOverhead is about how many bytes a stored change takes, besides its key and data.
const changeOverhead = 8

// SizeOf returns about how many bytes changes take.
func SizeOf(changes []Change) (n int) {
	for i := range changes {
		n += changeOverhead + len(changes[i].Key) + len(changes[i].Data)
	}
	return n
}

// MarshalJSON returns a scalar as it is, a map as an object and the rest as arrays.
func (r *Raw) MarshalJSON() ([]byte, error) {
	items := r.live()
	switch r.kind {
	case List, Messages:
		array := make([]json.RawMessage, len(items))
		for i, item := range items {
			array[i] = item.data
		}
		return json.Marshal(array)
	case Map:
		object := make(map[string]json.RawMessage, len(items))
		for _, item := range items {
			object[item.key] = item.data
		}
		return json.Marshal(object)
	}
	if len(items) == 0 {
		return []byte("null"), nil
	}
	return slices.Clone(items[0].data), nil
}
