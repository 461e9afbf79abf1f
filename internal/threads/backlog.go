package threads

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A Backlog lists what waits for people, across threads. No saver orders threads by when
// they asked, so it lists the heads of all that are unfinished and not asleep. It reads
// the questions only of those whose heads have changed since it last did.
//
// It is safe for concurrent use, and by different principals.
type Backlog struct {
	service *Service

	mu    sync.Mutex
	known map[string]*knownAsks // The keys are the ids of threads.
}

// An Ask is an interrupt that waits.
type Ask struct {
	Head     checkpoint.Thread
	ID       string
	Asked    time.Time
	Deadline time.Time
}

// knownAsks holds a thread's asks, which stay true while its head does.
type knownAsks struct {
	head checkpoint.Thread
	asks []Ask
	used time.Time
}

// A thread that no one has listed for this long is forgotten.
const backlogMemory = 10 * time.Minute

// NewBacklog returns one for the service's threads.
func (s *Service) NewBacklog() *Backlog {
	return &Backlog{service: s, known: map[string]*knownAsks{}}
}

// Asks returns those that the principal sees and that have not expired, longest-waiting
// first. Damaged counts the threads that could not be read, which hide no others.
func (b *Backlog) Asks(ctx context.Context) (asks []Ask, damaged int, err error) {
	b.forget()
	seen := map[string]bool{} // A thread's status may change between two listings.
	for i, status := range append(slices.Clip(unfinished), checkpoint.Running) {
		// The running ones are listed again only if one that asked may have been resumed meanwhile.
		if i == len(unfinished) && !b.misses(seen) {
			break
		}
		for head, err := range b.service.Heads(ctx, checkpoint.Query{Status: status, SkipAsleep: true}) {
			var own []Ask
			if err == nil && !seen[head.ID] {
				seen[head.ID] = true
				own, err = b.asksOf(ctx, head)
			}
			if IsDamage(err) {
				damaged++
			} else if err != nil {
				return nil, 0, err
			}
			asks = append(asks, own...)
		}
	}
	asks = slices.DeleteFunc(asks, func(a Ask) bool { return Overdue(a.Deadline) })
	slices.SortStableFunc(asks, func(a, b Ask) int { return cmp.Or(a.Asked.Compare(b.Asked), newestFirst(b.Head, a.Head)) })
	return asks, damaged, nil
}

// misses reports whether a thread that is known to have asked is not among those seen.
func (b *Backlog) misses(seen map[string]bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, k := range b.known {
		if len(k.asks) > 0 && !seen[id] {
			return true
		}
	}
	return false
}

func (b *Backlog) forget() {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.known, func(_ string, k *knownAsks) bool { return time.Since(k.used) > backlogMemory })
}

func (b *Backlog) asksOf(ctx context.Context, head checkpoint.Thread) ([]Ask, error) {
	asks, ok := b.recall(head)
	if ok {
		return asks, nil
	}
	asks, err := b.read(ctx, head)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.known[head.ID] = &knownAsks{head: head, asks: asks, used: time.Now()}
	return asks, nil
}

func (b *Backlog) recall(head checkpoint.Thread) ([]Ask, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	k := b.known[head.ID]
	if k == nil || k.head.Seq != head.Seq || k.head.Status != head.Status || !k.head.Updated.Equal(head.Updated) {
		return nil, false
	}
	k.used = time.Now()
	return k.asks, true
}

// read returns a thread's asks in the order of its interrupts. It reads no state.
func (b *Backlog) read(ctx context.Context, head checkpoint.Thread) ([]Ask, error) {
	interrupts, err := b.service.archive.Interrupts(ctx, head.ID, 0)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return nil, nil
	}
	if err != nil || len(interrupts) == 0 {
		return nil, err
	}
	asks := make([]Ask, len(interrupts))
	untimed := map[string]int{}
	for i, in := range interrupts {
		// Format 1 stored no times, and its threads have waited at least since their last write.
		asks[i] = Ask{Head: head, ID: in.ID, Asked: head.Updated, Deadline: in.Deadline}
		untimed[in.ID] = i
	}
	for d, err := range b.service.archive.RecentDecisions(ctx, head.ID) {
		if err != nil {
			return nil, err
		}
		i, waits := untimed[d.ID]
		if waits && !d.Asked.IsZero() {
			asks[i].Asked = d.Asked
		}
		delete(untimed, d.ID)
		if len(untimed) == 0 {
			break
		}
	}
	return asks, nil
}
