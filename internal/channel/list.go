package channel

import (
	"iter"
	"slices"
	"sync/atomic"
)

// A seq is an immutable list that appends in amortised constant time. Versions
// share one array; the first to extend a given length takes the next cell, and
// any other copies.
type seq[T any] struct {
	items []T
	used  *atomic.Int64 // used counts the cells of the array that some version has taken.
}

// shortList is the room that a list gets with its second item. It spares a short
// conversation three copies.
const shortList = 16

// push returns s with v at its end.
func (s seq[T]) push(v *T) seq[T] {
	n := int64(len(s.items))
	tookCell := len(s.items) < cap(s.items) && s.used.CompareAndSwap(n, n+1)
	if tookCell {
		return seq[T]{append(s.items, *v), s.used}
	}
	items := slices.Clip(s.items)
	if len(items) > 0 {
		// Left to append, a long list would grow by a quarter, and be copied twice as often.
		items = slices.Grow(items, max(shortList-len(items), len(items)/2))
	}
	return own(append(items, *v))
}

// own makes a seq of an array that nothing else refers to.
func own[T any](items []T) seq[T] {
	s := seq[T]{items, new(atomic.Int64)}
	s.used.Store(int64(len(items)))
	return s
}

// Len returns the number of items.
func (s seq[T]) Len() int { return len(s.items) }

func (s seq[T]) item(i int) any { return &s.items[i] }

// clone returns s with an array of its own.
func (s seq[T]) clone() any { return own(slices.Clone(s.items)) }

// view returns the items in a form that append cannot extend in place.
func (s seq[T]) view() []T {
	if len(s.items) == 0 {
		return nil
	}
	return slices.Clip(s.items)
}

// NewList defines a channel that appends.
func NewList[T any](name string) *Def {
	return newDef[T](name, List, list[T]{})
}

// Items returns what a list channel holds.
func Items[T any](cur any) []T {
	s, _ := cur.(seq[T])
	return s.view()
}

// A list is the merger of a list channel, whose value is a seq.
type list[T any] struct{}

func (list[T]) apply(cur any, op *Op) any {
	if op.Verb == Clear {
		return seq[T]{}
	}
	s, _ := cur.(seq[T])
	return s.push(op.Val.(*T))
}

func (list[T]) items(cur any) iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		items := Items[T](cur)
		for i := range items {
			if !yield("", &items[i]) {
				return
			}
		}
	}
}

func (list[T]) decode(data []byte) (any, error) { return decodeItem[T](data) }
