package postgres

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// This file implements group commit. A transaction costs the server far more than
// a row does, so changes that wait at the same time share one.
//
// A writer that finds a lane free commits at once, alone. Otherwise it queues, and
// when a lane's transaction ends, that lane takes all that is queued as its next
// group. If the server refuses a group, each of its writers tries again alone, so
// no change fails, or waits long for a lock, because of another.

const (
	// lanes is how many groups may be under way at once. With two, the server can
	// work on one while the other waits for the disk or the network.
	lanes = 2

	maxGroup = 128

	// A change with more bytes than maxShared would hold others up, and goes alone.
	maxShared = 256 << 10
)

// A change is one writer's request to commit.
type change struct {
	thread string
	claim  *claim // claim is nil for an amendment that has none.
	takes  bool   // takes is set if the claim has yet to be taken.

	// plan makes the Amendment. A write has no plan, and only a Batch.
	plan func(checkpoint.Agenda) (checkpoint.Amendment, error)
	checkpoint.Amendment

	// inbox is set if the plan is also shown the thread's inbox.
	inbox *inboxRead

	// planErr is the plan's error, which is returned as it is. Err is any other.
	planErr, err error
	panicked     bool

	// alone is set if the writer must commit the change again, by itself.
	alone bool

	// These are for a change that was queued. Done is closed once the fields above
	// are final. Until then they belong to the lane.
	group *group
	done  chan struct{}

	// mu guards abandoned, and is held while the plan runs.
	mu        sync.Mutex
	abandoned bool
}

func (c *change) claimNumber() *int64 {
	if c.claim == nil {
		return nil
	}
	return &c.claim.number
}

func (c *change) releases() bool { return c.claim != nil && c.Release && c.Changes() }

// A group is the changes that share a transaction.
type group struct {
	changes []*change

	// cancel ends the transaction, once none of its writers is waiting.
	cancel  context.CancelFunc
	waiting int
}

// A commitQueue holds the changes that wait for a lane.
type commitQueue struct {
	mu     sync.Mutex
	queued []*change
	lanes  int             // lanes counts those in use.
	busy   map[string]bool // busy has the threads that the lanes are changing.
}

// commit applies a change, and sets its errors. If ctx ends, it returns that error
// instead, and the caller must not look at the change.
func (db *DB) commit(ctx context.Context, c *change) error {
	switch {
	case batchSize(c.Batch) > maxShared:
		c.alone = true
	case db.commits.join(c):
		changes := []*change{c}
		db.transact(ctx, changes, false)
		db.passLane(changes)
	default:
		if err := db.commits.await(ctx, c); err != nil {
			return err
		}
	}
	if c.alone {
		db.transact(ctx, []*change{c}, true)
	}
	return nil
}

// join gives c a lane, or else queues it and reports false.
func (q *commitQueue) join(c *change) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.lanes == lanes || q.busy[c.thread] {
		c.done = make(chan struct{})
		q.queued = append(q.queued, c)
		return false
	}
	if q.busy == nil {
		q.busy = map[string]bool{}
	}
	q.lanes++
	q.busy[c.thread] = true
	return true
}

// await waits until a queued change is done. If ctx ends first, a change that is
// under way gets the same grace as any other write.
func (q *commitQueue) await(ctx context.Context, c *change) error {
	select {
	case <-c.done:
		return nil
	case <-ctx.Done():
	}
	if q.withdraw(c) {
		return ctx.Err()
	}
	select {
	case <-c.done:
		return nil
	case <-time.After(writeGrace):
	}

	c.mu.Lock()
	c.abandoned = true
	c.mu.Unlock()
	q.mu.Lock()
	defer q.mu.Unlock()
	c.group.waiting--
	if c.group.waiting == 0 {
		c.group.cancel()
	}
	return ctx.Err()
}

// withdraw takes c out of the queue, and reports whether it was still there.
func (q *commitQueue) withdraw(c *change) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.queued = slices.DeleteFunc(q.queued, func(other *change) bool { return other == c })
	return c.group == nil
}

// passLane hands the lane that has just committed some changes to the next group,
// if there is one.
func (db *DB) passLane(ended []*change) {
	ctx, g := db.commits.next(ended)
	if g == nil {
		return
	}
	go func() {
		for g != nil {
			db.transact(ctx, g.changes, false)
			g.cancel()
			for _, c := range g.changes {
				close(c.done)
			}
			ctx, g = db.commits.next(g.changes)
		}
	}()
}

// next frees the threads of the changes that have ended, and returns their lane's
// next group, with its context. If there is none, it frees the lane too. A group
// has at most one change of a thread.
func (q *commitQueue) next(ended []*change) (context.Context, *group) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, c := range ended {
		delete(q.busy, c.thread)
	}
	g := new(group)
	var rest []*change
	for _, c := range q.queued {
		if q.busy[c.thread] || len(g.changes) == maxGroup {
			rest = append(rest, c)
			continue
		}
		q.busy[c.thread] = true
		c.group = g
		g.changes = append(g.changes, c)
	}
	q.queued = rest
	if len(g.changes) == 0 {
		q.lanes--
		return nil, nil
	}
	g.waiting = len(g.changes)
	var ctx context.Context
	ctx, g.cancel = context.WithCancel(context.Background())
	return ctx, g
}
