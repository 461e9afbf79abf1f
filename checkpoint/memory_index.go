package checkpoint

import (
	"cmp"
	"slices"
)

// A threadList names one of the lists of threads. The zero value lists them all.
type threadList struct {
	status Status
	awake  bool // awake is set for the paused threads that are not asleep.
	owner  string
}

// listFor returns a short list that has all the threads which q selects.
func listFor(q Query) threadList {
	owner := q.Metadata[OwnerKey]
	if owner != "" {
		return threadList{owner: owner}
	}
	return threadList{status: q.Status, awake: q.SkipAsleep && q.Status == Paused}
}

// threadLists holds the lists that a thread is in, apart from that of all threads.
// A place that is not used has the zero value.
type threadLists [3]threadList

func listsOf(head *Thread) threadLists {
	lists := threadLists{{status: head.Status}, {owner: head.Metadata[OwnerKey]}}
	if head.Status == Paused && !head.Asleep {
		lists[2] = threadList{status: Paused, awake: true}
	}
	return lists
}

// relist moves t between lists. A thread that does not exist is in none.
func (m *Memory) relist(t *memoryThread, was, now threadLists) {
	var all threadList
	switch (threadLists{}) {
	case was:
		m.lists[all] = m.lists[all].with(t)
	case now:
		m.lists[all] = m.lists[all].without(t)
	}
	for i, from := range was {
		to := now[i]
		if from != to && from != all {
			m.lists[from] = m.lists[from].without(t)
			if len(m.lists[from]) == 0 {
				delete(m.lists, from)
			}
		}
		if from != to && to != all {
			m.lists[to] = m.lists[to].with(t)
		}
	}
}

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
