// Package channel is the untyped machinery between package state, where
// channels get their Go types, and package graph, which runs on them.
//
// A channel's value is immutable: applying an [Op] gives a new value that
// shares most of its memory with the old one. That is what lets tasks,
// children, events and results hold a state without copying it.
package channel

import (
	"encoding/json"
	"fmt"
	"iter"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/deepgraph-go/deepgraph/model"
)

// Kind says how a channel merges writes. The numbers are stored.
type Kind uint8

// The kinds of channel.
const (
	Value Kind = iota + 1
	List
	Map
	Reduce
	Messages
)

func (k Kind) String() string {
	if k < Value || k > Messages {
		return fmt.Sprintf("kind %d", uint8(k))
	}
	return [...]string{"value", "list", "map", "reducer", "messages"}[k-1]
}

// Verb says what an [Op] does. The numbers are stored.
type Verb uint8

// The verbs.
const (
	Set     Verb = iota + 1 // Set replaces a value, or a reducer's result.
	Put                     // Put adds an item, or replaces the one with its key.
	Delete                  // Delete removes the item with a key.
	Clear                   // Clear empties a list, map or conversation, and leaves any other channel unwritten.
	Fold                    // Fold passes an input to a reducer.
	Inherit                 // Inherit takes items from the parent graph's channel. It occurs only in storage.
	Touch                   // Touch makes a list an argument although it has no items. It is never in a log.
)

// An Op is one write to the channel in a slot.
type Op struct {
	Slot int32
	Verb Verb
	Key  string
	Val  any
	Data []byte // Data is Val as JSON, once the op is sealed; see [Def.Seal].
}

// A Def is a channel's name, type and behaviour.
type Def struct {
	Name    string
	Kind    Kind
	Access  Access
	PerRun  bool         // PerRun is set if new input clears the channel.
	Type    reflect.Type // Type is that of one item.
	isSlice bool         // isSlice is set if Type is a slice.
	merger  merger

	Edition     *Edition
	conversions []Conversion

	// peeks is set for a reader that changes nothing, and so needs no copy; see [Peek].
	peeks bool
}

func newDef[T any](name string, kind Kind, m merger) *Def {
	t := reflect.TypeFor[T]()
	return &Def{Name: name, Kind: kind, Type: t, isSlice: t.Kind() == reflect.Slice, merger: m}
}

// A merger is the typed part of a Def. A nil cur is a channel never written.
type merger interface {
	apply(cur any, op *Op) any
	items(cur any) iter.Seq2[string, any]
	decode(data []byte) (any, error)
}

func (d *Def) String() string {
	return strings.TrimSpace(fmt.Sprintf("%s %s of %s", d.Access, d.Kind, d.Type))
}

// Apply returns cur after op.
func (d *Def) Apply(cur any, op *Op) any { return d.merger.apply(cur, op) }

// Len returns how many items a list, map or conversation holds, and otherwise 0.
func (d *Def) Len(cur any) int {
	if cur == nil || d.scalar() {
		return 0
	}
	return cur.(interface{ Len() int }).Len()
}

// Item returns a pointer to item i of a list.
func (d *Def) Item(cur any, i int) any { return cur.(interface{ item(int) any }).item(i) }

// IsEmpty reports whether clearing cur would change nothing.
func (d *Def) IsEmpty(cur any) bool { return cur == nil || !d.scalar() && d.Len(cur) == 0 }

// Copy returns cur with nothing changeable in common with it.
func (d *Def) Copy(cur any) (any, error) {
	switch {
	case cur == nil:
		return nil, nil
	case d.Kind == Messages:
		return cur.(conversation).copy(), nil
	case flat(d.Type) && d.Kind == List:
		return cur.(interface{ clone() any }).clone(), nil
	case flat(d.Type):
		return cur, nil // Readers get its items by value.
	}
	changes, err := d.Changes(nil, cur)
	if err != nil {
		return nil, err
	}
	return d.build(changes)
}

// flat reports whether assigning a t copies all that can be changed in it.
func flat(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
		return false
	case reflect.Array:
		return flat(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if !flat(f.Type) {
				return false
			}
		}
	}
	return true
}

// Overwrites reports whether v discards what other tasks of the step wrote.
func (d *Def) Overwrites(v Verb) bool { return v == Clear || v == Set && d.Kind == Reduce }

// Exclusive reports whether only one task of a step may write a given key.
func (d *Def) Exclusive() bool { return d.Kind == Value || d.Kind == Map }

// Collides reports whether one of two writes, the first of them to d, would
// wipe out the other.
func (d *Def) Collides(a, b *Op) bool {
	keyed := d.Exclusive() || d.Kind == Messages
	return a.Slot == b.Slot && (d.Overwrites(a.Verb) || d.Overwrites(b.Verb) || keyed && a.Key == b.Key)
}

func (d *Def) sameType(o *Def) bool { return d.Kind == o.Kind && d.Type == o.Type }

func (d *Def) isRaw() bool { return d.Type == reflect.TypeFor[json.RawMessage]() }

func (d *Def) scalar() bool { return d.Kind == Value || d.Kind == Reduce }

// Seal fills in op.Data and replaces op.Val with what Data decodes to. The
// run then holds exactly what another process would load, and shares no
// memory with the writer.
func (d *Def) Seal(op *Op) (err error) {
	if op.Val == nil {
		return nil
	}
	op.Data, err = Encode(op.Val)
	if err == nil {
		m, isMessage := op.Val.(*model.Message)
		if isMessage && d.Kind == Messages && survives(m, op.Data) {
			m.Parts = cloneParts(m.Parts)
			return nil
		}
		text, isText := op.Val.(*string)
		if isText && utf8.ValidString(*text) {
			op.Val = new(*text)
			return nil
		}
		op.Val, err = d.merger.decode(op.Data)
	}
	if err != nil {
		return fmt.Errorf("write to channel %q cannot be saved: %w", d.Name, err)
	}
	return nil
}

// Changes returns the stored changes that build cur from nothing.
func (d *Def) Changes(dst []Change, cur any) ([]Change, error) {
	c := Change{Channel: d.Name, Kind: d.Kind, Access: d.Access, Edition: d.Edition, Verb: Set}
	if !d.scalar() {
		c.Verb = Clear
		dst = append(dst, c)
		c.Verb = Put
	}
	for key, item := range d.merger.items(cur) {
		var err error
		c.Data, err = Encode(item)
		if err != nil {
			return nil, fmt.Errorf("channel %q cannot be saved: %w", d.Name, err)
		}
		c.Key = key
		dst = append(dst, c)
	}
	return dst, nil
}
