package record

import (
	"sync"

	"github.com/deepgraph-go/deepgraph/graph/internal/recent"
)

// A step is cached if it has minTasks at all depths, or its children inherit from
// states that take minInherited bytes to read. All add up to maxCached bytes at most.
const (
	minTasks     = 8
	minInherited = 32 << 10
	maxCached    = 16 << 20
)

// A Cache holds the unfinished steps that were read last, each with the child runs
// that it waits for. With those, reading a wide step again costs only the records
// that are new. Nothing in it is used unless a stamp or a salt in the saver vouches
// for it, so any process may change a thread meanwhile. The zero Cache is empty.
type Cache struct {
	mu    sync.Mutex
	steps recent.Map[cachedStep] // The keys are the threads' ids.
}

// A cachedStep never changes once it is in a cache.
type cachedStep struct {
	at      *Point // at is nil if the step is narrow.
	size    int    // size is that of at, with its children's points.
	parents []*parent
}

// Prime tells t what the cache knows of its thread.
func (c *Cache) Prime(t *Thread) {
	c.mu.Lock()
	defer c.mu.Unlock()
	step := c.steps.Get(t.ID)
	if step == nil {
		return
	}
	t.cachedParents = step.parents
	if step.at != nil {
		t.remember(RootLog, step.at)
	}
}

// Keep offers the cache the newest point of t's outermost run, whose tasks
// [Thread.Unfinished] has listed. Neither may be changed afterwards.
func (c *Cache) Keep(t *Thread, at *Point, tasks []*Unfinished) {
	if len(tasks) == 0 {
		c.Forget(t)
		return
	}
	width := len(at.Tasks)
	size := at.size
	for child := range childHeads(tasks) {
		width += len(child.Tasks)
		size += child.size
	}
	c.update(t, func(step *cachedStep) {
		// Reading cannot go on from a point with no stamp, but can from an older one.
		if width >= minTasks && at.last.stamp != 0 {
			step.at = at.detached()
			step.size = size
		}
	})
}

// KeepParents offers the cache only the states that t has read for children to inherit.
func (c *Cache) KeepParents(t *Thread) { c.update(t, func(*cachedStep) {}) }

// update changes a copy of what the cache has of t, and adds the parents that t has used.
func (c *Cache) update(t *Thread, change func(*cachedStep)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var step cachedStep
	if old := c.steps.Get(t.ID); old != nil {
		step = *old
	}
	change(&step)
	if used := t.usedParents(); len(used) > 0 {
		step.parents = used
	}
	inherited := 0
	for _, p := range step.parents {
		inherited += p.size
	}
	if step.at != nil || inherited >= minInherited {
		c.steps.Put(t.ID, &step, step.size+inherited, maxCached)
	}
}

// Forget drops what the cache has of a thread that has no unfinished step.
func (c *Cache) Forget(t *Thread) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.steps.Remove(t.ID)
}
