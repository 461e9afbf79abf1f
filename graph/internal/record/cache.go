package record

import (
	lists "container/list"
	"sync"
)

// A step is cached if it has minCached tasks at all depths, until the records
// of all such steps add up to maxCached bytes.
const (
	minCached = 8
	maxCached = 16 << 20
)

// A Cache holds the unfinished steps that were read last, each with the child runs
// that it waits for. With those, reading a wide step again costs only the records
// that are new. Nothing in it is used unless a record's stamp in the saver vouches
// for it, so any process may change a thread meanwhile. The zero Cache is empty.
type Cache struct {
	mu    sync.Mutex
	steps map[string]*lists.Element // The keys are the threads' ids.
	order lists.List                // order has each *cachedStep, oldest first.
	size  int
}

type cachedStep struct {
	thread string
	at     *Point
	size   int
}

// newCachedStep returns nil if the step is not worth keeping.
func newCachedStep(thread string, at *Point, tasks []*Unfinished) *cachedStep {
	if at == nil {
		return nil
	}
	width := len(at.Tasks)
	size := at.size
	for child := range childHeads(tasks) {
		width += len(child.Tasks)
		size += child.size
	}
	if width < minCached {
		return nil
	}
	return &cachedStep{thread: thread, at: at.detached(), size: size}
}

// Prime tells t what the cache knows of its thread.
func (c *Cache) Prime(t *Thread) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.steps[t.ID]; e != nil {
		t.known.Store(RootLog, e.Value.(*cachedStep).at)
	}
}

// Keep replaces what the cache knows of a thread with the newest point of its
// outermost run, whose tasks [Thread.Unfinished] has listed. Neither may be changed
// afterwards. The point may be nil.
func (c *Cache) Keep(thread string, at *Point, tasks []*Unfinished) {
	step := newCachedStep(thread, at, tasks)
	if step != nil && at.last.stamp == 0 {
		return // Reading can go on from the point that is here, but not from this one.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(thread)
	if step == nil {
		return
	}
	if c.steps == nil {
		c.steps = map[string]*lists.Element{}
	}
	c.steps[thread] = c.order.PushBack(step)
	c.size += step.size
	for c.size > maxCached && len(c.steps) > 1 {
		c.remove(c.order.Front().Value.(*cachedStep).thread)
	}
}

func (c *Cache) remove(thread string) {
	if e := c.steps[thread]; e != nil {
		c.size -= c.order.Remove(e).(*cachedStep).size
		delete(c.steps, thread)
	}
}
