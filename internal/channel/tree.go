package channel

import (
	"hash/maphash"
	"iter"
)

// NewMap defines a channel of Vs by string key.
func NewMap[V any](name string) *Def {
	return newDef[V](name, Map, table[V]{})
}

// A Tree is an immutable sorted map, a treap. Nil is the empty one. A change
// copies only the path to its key.
type Tree[V any] struct {
	key         string
	val         *V
	rank        uint64 // rank is the key's hash. No node has a higher rank than its parent.
	size        int
	left, right *Tree[V]
}

// Entries returns what a map channel holds.
func Entries[V any](cur any) *Tree[V] {
	t, _ := cur.(*Tree[V])
	return t
}

// Len returns the number of keys.
func (t *Tree[V]) Len() int {
	if t == nil {
		return 0
	}
	return t.size
}

// Get returns the value under key.
func (t *Tree[V]) Get(key string) (v V, ok bool) {
	for t != nil {
		switch {
		case key < t.key:
			t = t.left
		case key > t.key:
			t = t.right
		default:
			return Scalar[V](t.val)
		}
	}
	return v, false
}

// From yields the entries whose key is at least from, in order.
func (t *Tree[V]) From(from string) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		t.walk(from, func(key string, val any) bool {
			v, _ := Scalar[V](val)
			return yield(key, v)
		})
	}
}

// walk yields the entries from a key onwards, and returns false once yield has.
func (t *Tree[V]) walk(from string, yield func(string, any) bool) bool {
	if t == nil {
		return true
	}
	if t.key >= from && (!t.left.walk(from, yield) || !yield(t.key, t.val)) {
		return false
	}
	return t.right.walk(from, yield)
}

// with returns a copy of the node t that has the given children.
func (t *Tree[V]) with(left, right *Tree[V]) *Tree[V] {
	return &Tree[V]{t.key, t.val, t.rank, left.Len() + right.Len() + 1, left, right}
}

// set returns t with val under key.
func (t *Tree[V]) set(key string, val *V) *Tree[V] {
	return t.put(&Tree[V]{key: key, val: val, rank: maphash.String(seed, key), size: 1})
}

// put returns t with the entry of leaf, which it rotates up as far as its rank requires.
func (t *Tree[V]) put(leaf *Tree[V]) *Tree[V] {
	switch {
	case t == nil:
		return leaf
	case leaf.key < t.key:
		l := t.left.put(leaf)
		if l.rank > t.rank {
			return l.with(l.left, t.with(l.right, t.right))
		}
		return t.with(l, t.right)
	case leaf.key > t.key:
		r := t.right.put(leaf)
		if r.rank > t.rank {
			return r.with(t.with(t.left, r.left), r.right)
		}
		return t.with(t.left, r)
	}
	return leaf.with(t.left, t.right)
}

func (t *Tree[V]) delete(key string) *Tree[V] {
	switch {
	case t == nil:
		return nil
	case key < t.key:
		return t.with(t.left.delete(key), t.right)
	case key > t.key:
		return t.with(t.left, t.right.delete(key))
	}
	return t.left.join(t.right)
}

// join merges t with a tree whose keys are all greater.
func (t *Tree[V]) join(after *Tree[V]) *Tree[V] {
	switch {
	case t == nil:
		return after
	case after == nil:
		return t
	case t.rank > after.rank:
		return t.with(t.left, t.right.join(after))
	}
	return after.with(t.join(after.left), after.right)
}

// A table is the merger of a map channel, whose value is a *Tree.
type table[V any] struct{}

func (table[V]) apply(cur any, op *Op) any {
	switch op.Verb {
	case Put:
		return Entries[V](cur).set(op.Key, op.Val.(*V))
	case Delete:
		return Entries[V](cur).delete(op.Key)
	}
	return (*Tree[V])(nil)
}

func (table[V]) items(cur any) iter.Seq2[string, any] {
	return func(yield func(string, any) bool) { Entries[V](cur).walk("", yield) }
}

func (table[V]) decode(data []byte) (any, error) { return decodeItem[V](data) }
