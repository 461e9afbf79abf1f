package channel

import (
	"context"
	"fmt"
	"slices"
)

// A Reader gives channels their values.
type Reader interface{ read(*Def) any }

// A Writer also takes writes.
type Writer interface {
	Reader
	write(d *Def, verb Verb, key string, val any)
}

// Read returns the value of c in r, or nil.
func Read(r Reader, c Handle) any { return r.read(c.d) }

// Write writes to c in w.
func Write(w Writer, c Handle, verb Verb, key string, val any) {
	w.write(c.d, verb, key, val)
}

// A View is a state plus one writer's writes.
//
// The typed accessors cannot return an error, such as one about an undeclared
// channel, so the view remembers the first. A read that fails also stops its
// caller. A View is not safe for concurrent use; see [Guard].
type View struct {
	// Cancel, if set, cancels the work of the view's writer.
	Cancel context.CancelCauseFunc

	schema *Schema
	base   []any // base is the state, which the view never changes.
	args   []Op  // args replace their channels, for reading only.
	ops    []Op  // ops are the writes.
	cache  []cached
	err    error

	seal bool // seal is set if writes are encoded as they are made.

	// arguments is set if the writes are the arguments of a Send or a child,
	// where even a write of no items makes a channel an argument.
	arguments bool
}

// A cached value is a channel's value after the view's first n writes.
type cached struct {
	slot, n int32
	val     any
}

// Init readies v, and reuses its memory if it has been used before. With seal,
// writes are encoded as they are made.
func (v *View) Init(schema *Schema, base []any, args []Op, seal bool) {
	v.schema = schema
	v.base = base
	v.args = args
	v.seal = seal
	v.ops = v.ops[:0]
	v.cache = v.cache[:0]
	v.err = nil
}

// Restore gives a new view the writes that a task made earlier.
func (v *View) Restore(ops []Op) { v.ops = slices.Clip(ops) }

// Arguments returns what write does to an empty state.
func (s *Schema) Arguments(seal bool, write func(Writer)) ([]Op, error) {
	v := &View{arguments: true}
	v.Init(s, s.empty, nil, seal)
	write(v)
	return v.ops, v.err
}

func (v *View) read(d *Def) any {
	slot, err := v.schema.Slot(d)
	if err != nil {
		v.Fail(err)
		v.stop(err)
	}
	return v.load(slot)
}

// load returns a channel's value with the arguments and writes applied.
func (v *View) load(slot int32) any {
	if len(v.ops) == 0 && len(v.args) == 0 {
		return v.base[slot]
	}
	if n := len(v.ops); n > 0 && v.ops[n-1].Slot == slot && v.ops[n-1].Verb == Set {
		return v.ops[n-1].Val
	}
	d := v.schema.Defs[slot]
	c := v.cached(slot)
	for ; int(c.n) < len(v.ops); c.n++ {
		op := &v.ops[c.n]
		if op.Slot == slot {
			c.val = d.Apply(c.val, op)
		}
	}
	return c.val
}

// cached returns the cache's entry for a slot, which it adds if need be.
func (v *View) cached(slot int32) *cached {
	for i := range v.cache {
		if v.cache[i].slot == slot {
			return &v.cache[i]
		}
	}
	val := v.base[slot]
	if Touches(v.args, slot) {
		val = nil
		for i := range v.args {
			if v.args[i].Slot == slot {
				val = v.schema.Defs[slot].Apply(val, &v.args[i])
			}
		}
	}
	v.cache = append(v.cache, cached{slot: slot, val: val})
	return &v.cache[len(v.cache)-1]
}

// Touches reports whether any of ops writes slot.
func Touches(ops []Op, slot int32) bool {
	for i := range ops {
		if ops[i].Slot == slot {
			return true
		}
	}
	return false
}

func (v *View) write(d *Def, verb Verb, key string, val any) {
	slot, err := v.schema.Slot(d)
	switch {
	case err != nil:
		v.Fail(err)
		return
	case verb == Touch && (!v.arguments || Touches(v.ops, slot)):
		return
	case verb == Touch:
		verb = Clear
	case verb == Delete && d.Kind == Messages && !v.hasMessage(slot, key):
		v.Fail(fmt.Errorf("channel %q has no message with id %q to remove", d.Name, key))
		return
	}
	v.ops = append(v.ops, Op{Slot: slot, Verb: verb, Key: key, Val: val})
	if d.isSlice && val != nil {
		clip(val)
	}
	if !v.seal {
		return
	}
	last := len(v.ops) - 1
	if err := d.Seal(&v.ops[last]); err != nil {
		v.ops = v.ops[:last]
		v.Fail(err)
	}
}

// hasMessage reports whether the view knows a message's id. That includes the
// messages that it has removed, so that removing one twice is harmless.
func (v *View) hasMessage(slot int32, id string) bool {
	c, _ := v.base[slot].(conversation)
	wrote := func(op Op) bool { return op.Slot == slot && op.Key == id }
	return c.index(id) >= 0 || slices.ContainsFunc(v.ops, wrote) || slices.ContainsFunc(v.args, wrote)
}

// Fail makes err the view's error, unless it has one.
func (v *View) Fail(err error) {
	if v.err == nil {
		v.err = err
	}
}

// Err returns the view's first error.
func (v *View) Err() error { return v.err }

// Ops returns the writes.
func (v *View) Ops() []Op { return v.ops }

// Commit applies the view's writes to values, a copy of its base. It reuses
// what reads have worked out, since appending the same items to a list a
// second time would copy it.
func (v *View) Commit(values []any) {
	for i := range v.ops {
		op := &v.ops[i]
		switch {
		case len(v.cache) > 0 && !Touches(v.args, op.Slot):
			values[op.Slot] = v.load(op.Slot)
		case op.Verb == Set:
			values[op.Slot] = op.Val
		default:
			values[op.Slot] = v.schema.Defs[op.Slot].Apply(values[op.Slot], op)
		}
	}
}

// Lend fills a child's state with the channels that it shares with the view. Up
// has the view's slot for each of the child's, or -1; see [Schema.Shared]. Lend
// returns the arguments and writes that the view has on top of its base.
func (v *View) Lend(child []any, up []int32) (args, ops []Op) {
	for i, slot := range up {
		if slot >= 0 {
			child[i] = v.load(slot)
		}
	}
	return v.args, slices.Clip(v.ops)
}

// Absorb adds a child's writes, which are given in the child's slots. Since is
// the number of writes that the view had when the child started, and Absorb
// fails if a later one conflicts with the child's.
//
// If child is not nil, it is the state that the child reached from what Lend
// gave it. The view caches those values instead of working them out again.
func (v *View) Absorb(ops []Op, up []int32, since int, child []any) error {
	meanwhile := v.ops[since:]
	for _, op := range ops {
		d := v.schema.Defs[up[op.Slot]]
		for _, other := range meanwhile {
			if other.Slot == up[op.Slot] && (d.Exclusive() && other.Key == op.Key || d.Overwrites(op.Verb)) {
				return fmt.Errorf("channel %q was also written by the calling task while the child ran: use Send for parallel work that writes", d.Name)
			}
		}
	}
	for _, op := range ops {
		op.Slot = up[op.Slot]
		v.ops = append(v.ops, op)
	}
	if child == nil || len(meanwhile) > 0 {
		return nil
	}
	for i, slot := range up {
		// The two graphs may fold with different reducers.
		if slot >= 0 && v.schema.Defs[slot].Kind != Reduce && Touches(ops, int32(i)) {
			*v.cached(slot) = cached{slot, int32(len(v.ops)), child[i]}
		}
	}
	return nil
}
