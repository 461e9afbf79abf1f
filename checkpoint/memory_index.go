package checkpoint

import (
	"cmp"
	"slices"
)

// A threadIndex lists threads by ascending time of creation, and then id.
type threadIndex []*memoryThread

// search returns the place that a thread with the given head has, or would have.
func (x threadIndex) search(head *Thread) (int, bool) {
	return slices.BinarySearchFunc(x, head, func(t *memoryThread, head *Thread) int {
		return cmp.Or(t.head.Created.Compare(head.Created), cmp.Compare(t.head.ID, head.ID))
	})
}

func (x threadIndex) with(t *memoryThread) threadIndex {
	i, _ := x.search(&t.head)
	return slices.Insert(x, i, t)
}

func (x threadIndex) without(t *memoryThread) threadIndex {
	i, _ := x.search(&t.head)
	return cut(x, i)
}

// A runIndex lists runs by ascending Seq.
type runIndex []*Run

// search returns the place that the run with the given Seq has, or would have.
func (x runIndex) search(seq uint64) int {
	i, _ := slices.BinarySearchFunc(x, seq, func(r *Run, seq uint64) int { return cmp.Compare(r.Seq, seq) })
	return i
}

func (x runIndex) with(r *Run) runIndex { return slices.Insert(x, x.search(r.Seq), r) }

func (x runIndex) without(r *Run) runIndex { return cut(x, x.search(r.Seq)) }

// cut removes an item. It moves the shorter side, since the oldest often go first.
func cut[T any](items []*T, i int) []*T {
	if i > len(items)/2 {
		return slices.Delete(items, i, i+1)
	}
	copy(items[1:], items[:i])
	items[0] = nil
	return items[1:]
}
