package bolt

import (
	"errors"
	"slices"
	"sync"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// fullGroup is the size at which a group stops taking in latecomers. Its sync
// is then spread thin, and they are better off working while it lasts.
const fullGroup = 128

// A commitQueue gathers the changes that arrive during one commit into the
// next. It has no goroutine and no timer: the first in line commits for all.
type commitQueue struct {
	mu      sync.Mutex
	waiting []*change
	led     bool      // somebody is committing, and will wake the next leader
	waking  int       // writers whose change is done, and who have yet to run
	stirred sync.Cond // a change has arrived, or waking has reached zero
}

// An applyFunc makes a change. It reports whether it may have written to tx,
// even if it fails: only then must the rest of its group start again.
type applyFunc func(tx *bbolt.Tx) (wrote bool, err error)

type change struct {
	apply applyFunc
	err   error
	wake  chan bool // true to lead, false once err is set
}

// commit applies a change durably. If another change in its group fails, apply
// may run again in a new transaction.
func (db *DB) commit(apply applyFunc) error {
	q, c := &db.commits, &change{apply: apply, wake: make(chan bool, 1)}
	if lead := q.join(c); !lead {
		return c.err
	}
	var group []*change // which starts with c
	more := func() []*change {
		if len(group) >= fullGroup {
			return nil
		}
		arrived := q.take()
		group = append(group, arrived...)
		return arrived
	}
	db.commitGroup(more(), more)
	q.finish(group[1:])
	return c.err
}

// join queues c, and waits until it is done or is to lead.
func (q *commitQueue) join(c *change) (lead bool) {
	q.mu.Lock()
	q.waiting = append(q.waiting, c)
	lead, q.led = !q.led, true
	q.mu.Unlock()
	q.stirred.Signal()
	if lead || <-c.wake {
		return true
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waking--; q.waking == 0 {
		q.stirred.Signal()
	}
	return false
}

// take empties the queue. If it is empty already, take first lets the last
// group's writers run: those that are quick to write again would otherwise miss
// this commit by moments. They need only a processor, so the wait is short.
func (q *commitQueue) take() (arrived []*change) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.waiting) == 0 && q.waking > 0 {
		q.stirred.Wait()
	}
	arrived, q.waiting = q.waiting, nil
	return arrived
}

// finish wakes the leader's followers, and the next leader.
func (q *commitQueue) finish(followers []*change) {
	q.mu.Lock()
	q.waking += len(followers)
	q.mu.Unlock()
	for _, c := range followers {
		c.wake <- false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.led = len(q.waiting) > 0; q.led {
		q.waiting[0].wake <- true
	}
}

// errUnchanged rolls back a transaction that has nothing to sync.
var errUnchanged = errors.New("nothing was written")

// commitGroup sets the err of each change, and lets none fail for another. Each
// time it has applied them all it asks more, unless that is nil, for others.
func (db *DB) commitGroup(group []*change, more func() []*change) {
	for len(group) > 0 {
		failed := -1
		err := db.update(func(tx *bbolt.Tx) error {
			outcome := errUnchanged
			for failed = 0; failed < len(group); failed++ {
				c := group[failed]
				wrote, err := c.apply(tx)
				if c.err = err; wrote && err != nil {
					return err
				}
				if wrote {
					outcome = nil
				}
				if failed == len(group)-1 && more != nil {
					group = append(group, more()...)
				}
			}
			failed = -1
			return outcome
		})
		switch {
		case failed >= 0:
			group[failed].err = err
			group = slices.Delete(group, failed, failed+1)
		case err == nil || errors.Is(err, errUnchanged):
			return
		case errors.Is(err, checkpoint.ErrFull) && len(group) > 1:
			// There may be room for the smaller ones.
			half := len(group) / 2
			db.commitGroup(group[:half], nil)
			group, more = group[half:], nil
		default:
			// Even a change that wrote nothing may have seen what is now lost.
			for _, c := range group {
				c.err = err
			}
			return
		}
	}
}
