package recorder

import (
	"context"
	"slices"
	"sync"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/program"
	"github.com/deepgraph-go/deepgraph/graph/internal/recent"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// States are cached from minCached up, in stored bytes, until they add up to
// maxCached. Smaller ones load in less time than a commit takes.
const (
	minCached = 32 << 10
	maxCached = 32 << 20
)

// A Cache holds the states that a graph's latest calls ended with or read, so that
// a short run on a long thread, or a look at one, does not decode all of it again.
// The zero Cache is empty.
type Cache struct {
	mu     sync.Mutex
	states recent.Map[cachedState]
}

// A cachedState never changes once it is in a cache.
type cachedState struct {
	thread string
	head   Checkpoint // Its salt tells the thread from an earlier one of that name.

	values   []any
	bases    channel.Bases
	foreign  channel.Stored
	targets  []planner.Target
	outdated []int32

	replay, measured int
	grown            []int

	// readOnly is set if the state was only read, and so lacks what a run needs: the
	// targets, measured and grown.
	readOnly bool
}

func (s *cachedState) isAt(p *record.Point) bool { return p.Seq == s.head.Seq && p.Salt == s.head.Salt }

// Keep offers the cache the state of an outermost run that is over and stored.
// It reports whether the state was kept, and so may be used again.
func (c *Cache) Keep(l *Log) bool {
	state := &cachedState{
		thread:   l.thread.ID,
		head:     l.Head,
		values:   l.Plan.Values,
		bases:    l.Bases,
		foreign:  l.Foreign,
		targets:  slices.Clone(l.Plan.Tasks),
		outdated: l.Plan.Outdated,
		replay:   int(l.size.replay.Load()),
		measured: l.size.measured,
		grown:    l.size.grown,
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if state.replay < minCached {
		c.states.Remove(state.thread)
		return false
	}
	c.states.Put(state.thread, state, state.replay, maxCached)
	return true
}

// find returns a thread's state, or nil.
func (c *Cache) find(thread string) *cachedState {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.states.Get(thread)
}

// replace stores a thread's state, unless the cache has changed since find gave old.
func (c *Cache) replace(old, state *cachedState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.states.Get(state.thread) == old {
		c.states.Put(state.thread, state, state.replay, maxCached)
	}
}

// Load restores a checkpoint of a thread's outermost run, or the newest if seq
// is 0. It returns nil if the thread has none.
func (c *Cache) Load(ctx context.Context, t *Thread, p *program.Program, seq uint64) (*Restored, error) {
	if seq == 0 {
		restored, err := c.loadCached(ctx, t, p)
		if restored != nil || err != nil {
			return restored, err
		}
	}
	at, err := t.Load(ctx, record.RootLog, seq)
	if at == nil {
		return nil, err
	}
	return t.Restore("", p.Outermost(), at)
}

// loadCached returns nil unless the cache has the thread's newest state.
func (c *Cache) loadCached(ctx context.Context, t *Thread, p *program.Program) (*Restored, error) {
	state := c.find(t.ID)
	if state == nil || state.readOnly {
		return nil, nil
	}
	head, err := t.Head(ctx, record.RootLog)
	if head == nil || !state.isAt(head) {
		return nil, err
	}
	// A run reuses the memory of these slices.
	l := t.NewLog("", &planner.Plan{Scope: p.Outermost(), Seal: true, Values: slices.Clone(state.values), Tasks: slices.Clone(state.targets)})
	l.Shared = true
	l.Plan.Outdated = state.outdated
	l.Bases = state.bases
	l.Foreign = state.foreign
	l.size.replay.Store(int64(state.replay))
	l.size.measured = state.measured
	l.size.grown = slices.Clone(state.grown)
	return l.RestoreTasks(head)
}
