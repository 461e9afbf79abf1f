package channel

import (
	"maps"
	"reflect"
	"slices"
)

// SameType reports whether two channels are of one kind and hold one type.
func SameType(a, b Channel) bool { return a.def().sameType(b.def()) }

// Add writes what a channel holds in r to another of the same type, as a task would: it sets a
// value, and adds a reducer's result or the items of any other kind.
func Add(w Writer, to Channel, r Reader, from Channel) {
	d := from.def()
	verb := Put
	switch d.Kind {
	case Value:
		verb = Set
	case Reduce:
		verb = Fold
	}
	for _, e := range d.entries(r.read(d)) {
		e.write(w, to.def(), verb)
	}
}

// Replace makes a channel hold what another of the same type holds in r.
func Replace(w Writer, to Channel, r Reader, from Channel) {
	d := from.def()
	verb := Put
	if d.scalar() {
		verb = Set
	}
	w.write(to.def(), Clear, "", nil)
	for _, e := range d.entries(r.read(d)) {
		e.write(w, to.def(), verb)
	}
}

// AddChanges is [Replace] in as few writes as it can, so that those of other tasks stand. It
// does not take a reducer.
func AddChanges(w Writer, to Channel, r Reader, from Channel) {
	d := to.def()
	before, after := d.entries(w.read(d)), d.entries(r.read(from.def()))
	switch {
	case d.Kind == Map:
		changeMap(w, d, before, after)
	case len(before) <= len(after) && slices.EqualFunc(before, after[:len(before)], entry.equal) && d.Kind != Value:
		for _, e := range after[len(before):] {
			e.write(w, d, Put)
		}
	case d.Kind != Value:
		Replace(w, to, r, from)
	case !slices.EqualFunc(before, after, entry.equal):
		Add(w, to, r, from)
	}
}

func changeMap(w Writer, d *Def, before, after []entry) {
	left := map[string]entry{}
	for _, e := range before {
		left[e.key] = e
	}
	for _, e := range after {
		old, found := left[e.key]
		delete(left, e.key)
		if !found || !old.equal(e) {
			e.write(w, d, Put)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(left)) {
		w.write(d, Delete, key, nil)
	}
}

// An entry is a pointer to one item of a channel, with its key.
type entry struct {
	key  string
	item any
}

func (d *Def) entries(cur any) []entry {
	if cur == nil {
		return nil
	}
	var all []entry
	for key, item := range d.merger.items(cur) {
		all = append(all, entry{key: key, item: item})
	}
	return all
}

func (e entry) equal(other entry) bool { return e.key == other.key && SameItem(e.item, other.item) }

// write writes a copy, since a write changes its item, which others may be reading.
func (e entry) write(w Writer, d *Def, verb Verb) {
	clone := reflect.New(d.Type)
	clone.Elem().Set(reflect.ValueOf(e.item).Elem())
	w.write(d, verb, e.key, clone.Interface())
}

// SameItem reports whether two items of one channel are equal.
func SameItem(a, b any) bool { return reflect.DeepEqual(a, b) }

// Same reports whether two values of the channel have the same items.
func (d *Def) Same(a, b any) bool { return slices.EqualFunc(d.entries(a), d.entries(b), entry.equal) }

// Written returns the channels that an update writes, each once for every write.
func Written(update func(Writer)) []Handle {
	var w written
	update(&w)
	return w
}

type written []Handle

func (*written) read(*Def) any { return nil }

func (w *written) write(d *Def, _ Verb, _ string, _ any) { *w = append(*w, Handle{d}) }
