package channel

import "reflect"

// SameType reports whether two channels are of one kind and hold one type.
func SameType(a, b Channel) bool { return a.def().sameType(b.def()) }

// Empty clears a channel.
func Empty(w Writer, c Channel) { w.write(c.def(), Clear, "", nil) }

// Transfer writes what a channel holds in r to another of the same type: it sets a value,
// adds a reducer's result, and adds the items of any other kind. With replace, a list, map
// or conversation is emptied first, and a reducer is set.
func Transfer(w Writer, to Channel, r Reader, from Channel, replace bool) {
	d := from.def()
	verb := Put
	switch {
	case d.Kind == Reduce && !replace:
		verb = Fold
	case d.scalar():
		verb = Set
	case replace:
		Empty(w, to)
	}

	cur := r.read(d)
	if cur == nil {
		return
	}
	for key, item := range d.merger.items(cur) {
		// A write changes its item, which others may be reading.
		clone := reflect.New(d.Type)
		clone.Elem().Set(reflect.ValueOf(item).Elem())
		w.write(to.def(), verb, key, clone.Interface())
	}
}

// Written returns the channels that an update writes, each once for every write.
func Written(update func(Writer)) []Handle {
	var w written
	update(&w)
	return w
}

type written []Handle

func (*written) read(*Def) any { return nil }

func (w *written) write(d *Def, _ Verb, _ string, _ any) { *w = append(*w, Handle{d}) }
