package bolt

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// usable returns why no transaction may start, if there is a reason.
func (db *DB) usable() error {
	if err := db.unusable.Load(); err != nil {
		return *err
	}
	return nil
}

func (db *DB) checkWritable() error {
	if err := db.usable(); err != nil {
		return err
	}
	return db.writable()
}

func (db *DB) view(fn func(*bbolt.Tx) error) error {
	return db.transact(db.bolt.View, fn)
}

func (db *DB) update(fn func(*bbolt.Tx) error) error {
	committing := 0
	err := db.transact(db.bolt.Update, func(tx *bbolt.Tx) error {
		err := fn(tx)
		if err == nil {
			committing = tx.ID()
		}
		return err
	})
	if err == nil || committing == 0 {
		return err
	}
	// If only the last sync failed, the commit is visible but may not be on
	// disk, and nothing can safely be built on it.
	_ = db.view(func(tx *bbolt.Tx) error {
		if tx.ID() == committing {
			err := fmt.Errorf("reopen the file, since a commit may not have reached the disk: %w", err)
			db.unusable.CompareAndSwap(nil, &err)
		}
		return nil
	})
	return typed(err)
}

// transact runs fn in a transaction, and turns panics into errors. bbolt cleans
// up after one in fn, but not after one of its own, as when the file is cut
// short while it is open.
func (db *DB) transact(in func(func(*bbolt.Tx) error) error, fn func(*bbolt.Tx) error) error {
	err := db.usable()
	if err != nil {
		return err
	}
	var began bool
	if fault := guard(func() error {
		err = in(func(tx *bbolt.Tx) error {
			began = true
			return guard(func() error { return fn(tx) })
		})
		return nil
	}); fault != nil {
		db.wedged.Store(true)
		db.unusable.CompareAndSwap(nil, &fault)
		return fault
	}
	if !began {
		return typed(err)
	}
	return err
}

// A commitQueue gathers the changes that arrive during one commit into the
// next. It has no goroutine and no timer: the first in line commits for all.
type commitQueue struct {
	mu      sync.Mutex
	waiting []*change
	led     bool // somebody is committing, and will wake the next leader
	crowded bool // the last commit was shared; only the leader uses this
}

// An applyFunc makes a change. It reports whether it may have written to tx,
// even if it fails: only then must the rest of its group start again.
type applyFunc func(tx *bbolt.Tx) (wrote bool, err error)

// errUnchanged rolls back a transaction that has nothing to sync.
var errUnchanged = errors.New("nothing was written")

type change struct {
	apply applyFunc
	err   error
	wake  chan bool // true to lead, false once err is set
}

// commit applies a change durably. If another change in its group fails, apply
// runs again in a new transaction.
func (db *DB) commit(apply applyFunc) error {
	q, c := &db.commits, &change{apply: apply, wake: make(chan bool, 1)}
	q.mu.Lock()
	q.waiting = append(q.waiting, c)
	follow := q.led
	q.led = true
	q.mu.Unlock()
	if follow && !<-c.wake {
		return c.err
	}

	if q.crowded {
		// The last group's writers have just been woken. Those that are quick
		// to write again would otherwise miss this commit by moments.
		runtime.Gosched()
	}
	q.mu.Lock()
	group := q.waiting
	q.waiting = nil
	q.mu.Unlock()

	db.commitGroup(slices.Clone(group))
	for _, member := range group[1:] {
		member.wake <- false
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	q.crowded = len(group)+len(q.waiting) > 1
	if q.led = len(q.waiting) > 0; q.led {
		q.waiting[0].wake <- true
	}
	return c.err
}

// commitGroup sets the err of each change, and lets none fail for another.
func (db *DB) commitGroup(group []*change) {
	for len(group) > 0 {
		failed := -1
		err := db.update(func(tx *bbolt.Tx) error {
			outcome := errUnchanged
			for i, c := range group {
				failed = i
				wrote, err := c.apply(tx)
				if c.err = err; wrote && err != nil {
					return err
				}
				if wrote {
					outcome = nil
				}
			}
			failed = -1
			return outcome
		})
		switch {
		case err == nil || errors.Is(err, errUnchanged):
			return
		case failed >= 0:
			group[failed].err = err
			group = slices.Delete(group, failed, failed+1)
			continue
		case errors.Is(err, checkpoint.ErrFull) && len(group) > 1:
			// There may be room for the smaller ones.
			half := len(group) / 2
			db.commitGroup(group[:half])
			group = group[half:]
			continue
		}
		// Even a change that wrote nothing may have seen what is now lost.
		for _, c := range group {
			c.err = err
		}
		return
	}
}
