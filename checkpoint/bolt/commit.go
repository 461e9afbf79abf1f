package bolt

import (
	"errors"
	"slices"
	"sync"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// This file implements group commit. Syncing the file costs far more than
// applying a change, so changes that overlap in time share one transaction.
//
// Each writer puts its change in a queue. The writer at the front becomes the
// leader: it takes the queued changes as its group, commits them on its own
// goroutine, wakes the other writers of the group (its followers), and passes
// the lead to whoever has queued meanwhile.
//
// bbolt's DB.Batch solves the same problem with a timer, which delays every
// write of a lone writer. Here a lone writer commits at once, and groups grow
// only because changes arrive while the disk is busy.

// fullGroup is the size at which a leader stops looking for more changes. Each
// change's share of the sync is small by then, and a larger group would only
// keep its writers waiting. It is not a maximum, since the leader always takes
// the whole queue.
const fullGroup = 128

// An applyFunc makes a change in tx. It may be called again in a new
// transaction, so any effect outside tx belongs in tx.OnCommit.
//
// It reports whether it may have written to tx, even if it fails. bbolt cannot
// undo part of a transaction, so a failure after a write makes the rest of the
// group start again. A failure before any write costs the group nothing.
type applyFunc func(tx *bbolt.Tx) (wrote bool, err error)

// A change is one writer's request to commit.
type change struct {
	apply applyFunc

	// err is the result. The leader sets it before it wakes the writer.
	err error

	// wake receives at most one value, and has room for it, so a send never
	// blocks. A writer that finds no leader needs none.
	wake chan role
}

// A role is what a waiting writer is woken to do.
type role int

const (
	follower role = iota // The change is done, and its err is set.
	leader               // The change is first in the queue, and its writer must commit it.
)

// A commitQueue holds the changes that wait for a transaction, and chooses the
// leader. There is at most one leader, and there is one whenever the queue is
// not empty.
type commitQueue struct {
	mu        sync.Mutex
	queued    []*change
	hasLeader bool

	// waking counts the followers that have been woken but have not yet run.
	waking int

	// ready is signalled when a change is queued and when waking reaches zero.
	// Only the leader waits for it.
	ready sync.Cond
}

// commit applies a change, and returns once it is on disk or has failed.
func (db *DB) commit(apply applyFunc) error {
	c := &change{apply: apply, wake: make(chan role, 1)}
	role := db.commits.join(c)
	if role == leader {
		db.lead()
	}
	return c.err
}

// lead commits one group, whose first change is the caller's own.
func (db *DB) lead() {
	var members []*change
	takeMore := func() []*change {
		if len(members) >= fullGroup {
			return nil
		}
		taken := db.commits.take()
		members = append(members, taken...)
		return taken
	}
	first := takeMore()
	db.commitGroup(first, takeMore)
	db.commits.wakeFollowers(members[1:])
	db.commits.passLead()
}

// join queues c, and waits until c is done or its writer must lead.
func (q *commitQueue) join(c *change) role {
	q.mu.Lock()
	q.queued = append(q.queued, c)
	hadLeader := q.hasLeader
	q.hasLeader = true
	q.mu.Unlock()
	if !hadLeader {
		return leader
	}
	q.ready.Signal()

	role := <-c.wake
	if role == follower {
		q.woke()
	}
	return role
}

// woke records that a follower is running again.
func (q *commitQueue) woke() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waking--
	if q.waking == 0 {
		q.ready.Signal()
	}
}

// take removes and returns all the queued changes.
//
// If there are none, it first waits for the previous group's followers to be
// scheduled. A busy writer queues its next change as soon as it runs. Without
// the wait it would just miss this commit, and busy writers would split into
// groups that take turns, each with a sync of its own. The followers are
// already runnable, so the wait depends only on the Go scheduler, and never on
// what their callers do next.
func (q *commitQueue) take() []*change {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.queued) == 0 && q.waking > 0 {
		q.ready.Wait()
	}
	taken := q.queued
	q.queued = nil
	return taken
}

// wakeFollowers tells writers that their changes are done.
func (q *commitQueue) wakeFollowers(followers []*change) {
	q.mu.Lock()
	q.waking += len(followers)
	q.mu.Unlock()
	for _, c := range followers {
		c.wake <- follower
	}
}

// passLead makes the first queued writer the leader, if there is one.
func (q *commitQueue) passLead() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.queued) == 0 {
		q.hasLeader = false
		return
	}
	q.queued[0].wake <- leader
}

// A group is the changes that are to share a transaction.
type group struct {
	changes []*change

	// takeMore returns the changes that have been queued since it was last
	// called. It is nil if the group may not grow.
	takeMore func() []*change

	// applying is the change being applied, or nil. If the transaction ends
	// while it is set, by an error or by a panic, that change is to blame.
	applying *change
}

// errUnchanged rolls back a transaction that has nothing to sync.
var errUnchanged = errors.New("nothing was written")

// apply applies the changes in order, and sets the err of each. Whenever it
// reaches the end of the group, it adds those that have arrived meanwhile. It
// returns nil if tx should be committed.
func (g *group) apply(tx *bbolt.Tx) error {
	dirty := false
	for i := 0; i < len(g.changes); i++ {
		c := g.changes[i]
		g.applying = c
		wrote, err := c.apply(tx)
		if wrote && err != nil {
			return err
		}
		g.applying = nil
		c.err = err
		dirty = dirty || wrote

		if i == len(g.changes)-1 && g.takeMore != nil {
			g.changes = append(g.changes, g.takeMore()...)
		}
	}
	if !dirty {
		return errUnchanged
	}
	return nil
}

// commitGroup commits the changes, and any that takeMore adds, and sets the err
// of each. No change fails because of another: one that spoils the transaction
// is left out, and the rest are applied again.
func (db *DB) commitGroup(changes []*change, takeMore func() []*change) {
	for len(changes) > 0 {
		g := group{changes: changes, takeMore: takeMore}
		err := db.update(g.apply)
		changes = g.changes

		switch {
		case g.applying != nil:
			g.applying.err = err
			changes = slices.DeleteFunc(changes, func(c *change) bool { return c == g.applying })
		case err == nil || errors.Is(err, errUnchanged):
			return
		case errors.Is(err, checkpoint.ErrFull) && len(changes) > 1:
			// The disk may still have room for the smaller changes.
			half := len(changes) / 2
			db.commitGroup(changes[:half], nil)
			db.commitGroup(changes[half:], nil)
			return
		case errors.Is(err, checkpoint.ErrFull):
			changes[0].err = db.commitWhenFull(changes[0].apply, err)
			return
		default:
			// The commit itself failed. That fails even a change that wrote
			// nothing, since it may have read what the others wrote.
			for _, c := range changes {
				c.err = err
			}
			return
		}
	}
}
