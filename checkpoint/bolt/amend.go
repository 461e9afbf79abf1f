package bolt

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// Amend implements [checkpoint.RunSaver]. It shares a commit with other writes,
// which wait while plan runs. If plan panics, so does this call, and no other.
func (db *DB) Amend(ctx context.Context, thread string, held checkpoint.Claim, plan func(checkpoint.Agenda) (checkpoint.Amendment, error)) error {
	return db.amend(ctx, thread, held, func(_ *bbolt.Tx, agenda checkpoint.Agenda) (planResult, error) {
		return callPlan(plan, agenda), nil
	})
}

// AmendInbox implements [checkpoint.InboxSaver], in the manner of [DB.Amend].
func (db *DB) AmendInbox(ctx context.Context, thread string, keys []string, plan func(checkpoint.Agenda, checkpoint.Inbox) (checkpoint.Amendment, error)) error {
	return db.amend(ctx, thread, nil, func(tx *bbolt.Tx, agenda checkpoint.Agenda) (planResult, error) {
		shown, err := inbox{tx, thread}.show(keys)
		if err != nil {
			return planResult{}, err
		}
		withInbox := func(a checkpoint.Agenda) (checkpoint.Amendment, error) { return plan(a, shown) }
		return callPlan(withInbox, agenda), nil
	})
}

// amend stores what decide returns. An error from decide is the saver's own, and
// not the plan's.
func (db *DB) amend(ctx context.Context, thread string, held checkpoint.Claim, decide func(*bbolt.Tx, checkpoint.Agenda) (planResult, error)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	check := db.checkWritable
	c, ours := held.(*claim)
	if held != nil {
		if !ours || c.db != db || c.thread != thread {
			return db.threadError(thread, checkpoint.ErrFenced)
		}
		c.writing.RLock()
		defer c.writing.RUnlock()
		check = c.check
	}
	if err := check(); err != nil {
		return db.threadError(thread, err)
	}

	var last planResult // If the change is applied again, only the last result counts.
	var stopLeaving func()
	err := db.commit(func(tx *bbolt.Tx) (bool, error) {
		if err := check(); err != nil {
			return false, err
		}
		agenda, err := loadAgenda(tx, thread)
		if err != nil {
			return false, err
		}
		agenda.CanRelease = ours
		last, err = decide(tx, agenda)
		if err != nil {
			return false, err
		}
		if last.err != nil || !last.Changes() {
			return false, nil
		}
		if ours && last.Release && stopLeaving == nil {
			stopLeaving = c.leave()
		}
		if ours && last.Release {
			tx.OnCommit(c.drop)
		}
		return true, applyAmendment(tx, thread, last.Amendment, agenda.Exists())
	})
	if stopLeaving != nil {
		stopLeaving()
	}
	switch {
	case last.panicked:
		panic(last.err)
	case err != nil:
		return db.threadError(thread, err)
	case last.err == nil && last.Changes():
		db.watchers.Signal(thread)
	}
	return last.err
}

// Watch implements [checkpoint.RunSaver].
func (db *DB) Watch(ctx context.Context, thread string) <-chan struct{} {
	return db.watchers.Watch(ctx, thread)
}

// A planResult is how a call of a plan ended.
type planResult struct {
	checkpoint.Amendment
	err      error
	panicked bool
}

// callPlan calls plan and catches its panic. It runs on the goroutine of the
// group's leader, which may be another caller's, so Amend raises the panic again
// on the right one.
func callPlan(plan func(checkpoint.Agenda) (checkpoint.Amendment, error), agenda checkpoint.Agenda) (v planResult) {
	defer func() {
		if p := recover(); p != nil {
			v = planResult{err: fmt.Errorf("a plan panicked: %v\n\n%s", p, debug.Stack()), panicked: true}
		}
	}()
	v.Amendment, v.err = plan(agenda)
	return v
}

// loadAgenda returns what a plan is shown. A thread that does not exist has a
// head with only its id.
func loadAgenda(tx *bbolt.Tx, thread string) (a checkpoint.Agenda, err error) {
	a.Head, err = loadHead(tx, thread)
	a.Head.ID = thread
	if errors.Is(err, checkpoint.ErrNotFound) {
		return a, nil
	}
	if err == nil {
		a.Open, err = runTable{tx, thread}.open()
	}
	return a, err
}

// applyAmendment stores a. Existed says whether the thread had a head before.
func applyAmendment(tx *bbolt.Tx, thread string, a checkpoint.Amendment, existed bool) error {
	if err := applyBatch(tx, thread, a.Batch); err != nil {
		return err
	}
	// A thread with runs needs a head, even if the batch has left it none.
	hasHead := a.Batch.Stores() || existed && !a.Batch.Delete
	if len(a.Put) > 0 && !hasHead {
		if err := updateHead(tx, thread, checkpoint.Batch{}); err != nil {
			return err
		}
	}
	runs := runTable{tx, thread}
	for _, id := range a.Remove {
		if err := runs.remove(id); err != nil {
			return runError(id, err)
		}
	}
	for _, r := range a.Put {
		if err := runs.put(r); err != nil {
			return runError(r.ID, err)
		}
	}
	return nil
}
