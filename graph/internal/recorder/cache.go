package recorder

import (
	"context"
	"slices"
	"sync"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/program"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// States are cached from minCached up, in stored bytes, until they add up to
// maxCached. Smaller ones load in less time than a commit takes.
const (
	minCached = 32 << 10
	maxCached = 32 << 20
)

// A Cache holds the states that a graph's latest calls ended with, so that a
// short run on a long thread does not decode all of it again. The zero Cache is
// empty.
type Cache struct {
	mu     sync.Mutex
	states []*cachedState // states is ordered oldest first.
	size   int
}

type cachedState struct {
	thread string
	head   Checkpoint // Its salt tells the thread from an earlier one of that name.

	values  []any
	bases   channel.Bases
	foreign channel.Stored
	targets []planner.Target

	replay, measured int
	grown            []int
}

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
		replay:   int(l.size.replay.Load()),
		measured: l.size.measured,
		grown:    l.size.grown,
	}
	if state.replay < minCached {
		return false
	}
	c.take(state.thread)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.states = append(c.states, state)
	c.size += state.replay
	for c.size > maxCached && len(c.states) > 1 {
		c.remove(0)
	}
	return true
}

// take removes and returns a thread's state, or nil.
func (c *Cache) take(thread string) *cachedState {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.states, func(s *cachedState) bool { return s.thread == thread })
	if i < 0 {
		return nil
	}
	return c.remove(i)
}

func (c *Cache) remove(i int) *cachedState {
	state := c.states[i]
	c.states = slices.Delete(c.states, i, i+1)
	c.size -= state.replay
	return state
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
	state := c.take(t.ID)
	if state == nil {
		return nil, nil
	}
	head, err := t.Head(ctx, record.RootLog)
	if head == nil || head.Seq != state.head.Seq || head.Salt != state.head.Salt {
		return nil, err
	}
	l := t.NewLog("", &planner.Plan{Scope: p.Outermost(), Seal: true, Values: state.values, Tasks: state.targets})
	l.Bases = state.bases
	l.Foreign = state.foreign
	l.size.replay.Store(int64(state.replay))
	l.size.measured = state.measured
	l.size.grown = state.grown
	return l.RestoreTasks(head)
}
