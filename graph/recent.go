package graph

import (
	"context"
	"slices"
	"sync"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// States are kept from this size up, in stored bytes, until they add up to
// maxRecent. Smaller ones load in less time than a commit takes.
const (
	minRecent = 32 << 10
	maxRecent = 32 << 20
)

// recent holds the states that a graph's latest calls ended with, so that a
// short run on a long thread does not decode all of it again.
type recent struct {
	mu     sync.Mutex
	states []*keptState // oldest first
	size   int
}

type keptState struct {
	thread    string
	seq, salt uint64 // the salt tells a thread from an earlier one of its name
	values    []any
	foreign   channel.Stored

	replayCost, liveCost int
	grown                []int
}

func (c *recent) put(k *keptState) {
	c.take(k.thread)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.states, c.size = append(c.states, k), c.size+k.replayCost
	for c.size > maxRecent && len(c.states) > 1 {
		c.remove(0)
	}
}

func (c *recent) take(thread string) *keptState {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.states, func(k *keptState) bool { return k.thread == thread }); i >= 0 {
		return c.remove(i)
	}
	return nil
}

func (c *recent) remove(i int) *keptState {
	k := c.states[i]
	c.states, c.size = slices.Delete(c.states, i, i+1), c.size-k.replayCost
	return k
}

// keep offers the state of an outermost run, which is over and saved, to the
// next. It reports whether the state was kept.
func (r *run) keep() bool {
	cost := int(r.replayCost.Load())
	if cost < minRecent {
		return false
	}
	r.graph.recent.put(&keptState{r.session.thread.ID, r.seq, r.salt, r.values, r.foreign, cost, r.liveCost, r.grown})
	return true
}

// recall is load for a thread whose newest checkpoint has a kept state. For
// any other it returns nil. What it returns has no stored state.
func (r *run) recall(ctx context.Context) (*record.Loaded, error) {
	k := r.graph.recent.take(r.session.thread.ID)
	if k == nil {
		return nil, nil
	}
	head, err := r.session.thread.Head(ctx, r.log)
	if head == nil || head.Seq != k.seq || head.Salt != k.salt {
		return nil, err
	}
	r.values, r.foreign, r.liveCost, r.grown = k.values, k.foreign, k.liveCost, k.grown
	r.replayCost.Store(int64(k.replayCost))
	return &record.Loaded{Point: head}, r.restorePlan(ctx, head)
}
