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
	if err := ctx.Err(); err != nil {
		return err
	}
	check := db.checkWritable
	if held != nil {
		c, ok := held.(*claim)
		if !ok || c.db != db || c.thread != thread {
			return db.threadError(thread, checkpoint.ErrFenced)
		}
		c.writing.RLock()
		defer c.writing.RUnlock()
		check = c.check
	}
	if err := check(); err != nil {
		return db.threadError(thread, err)
	}

	var last verdict // only the last call of plan counts
	err := db.commit(func(tx *bbolt.Tx) (bool, error) {
		if err := check(); err != nil {
			return false, err
		}
		agenda, err := loadAgenda(tx, thread)
		if err != nil {
			return false, err
		}
		if last = consult(plan, agenda); last.err != nil || !last.Changes() {
			return false, nil
		}
		return true, applyAmendment(tx, thread, last.Amendment, agenda.Exists())
	})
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

// A verdict is how a call of a plan ended.
type verdict struct {
	checkpoint.Amendment
	err      error
	panicked bool
}

// consult catches a panic, since the goroutine may be another writer's.
func consult(plan func(checkpoint.Agenda) (checkpoint.Amendment, error), agenda checkpoint.Agenda) (v verdict) {
	defer func() {
		if p := recover(); p != nil {
			v = verdict{err: fmt.Errorf("a plan panicked: %v\n\n%s", p, debug.Stack()), panicked: true}
		}
	}()
	v.Amendment, v.err = plan(agenda)
	return v
}

func loadAgenda(tx *bbolt.Tx, thread string) (a checkpoint.Agenda, err error) {
	a.Head, err = loadHead(tx, thread)
	if a.Head.ID = thread; errors.Is(err, checkpoint.ErrNotFound) {
		return a, nil
	}
	if err == nil {
		a.Open, err = runTable{tx, thread}.open()
	}
	return a, err
}

func applyAmendment(tx *bbolt.Tx, thread string, a checkpoint.Amendment, existed bool) error {
	if err := applyBatch(tx, thread, a.Batch); err != nil {
		return err
	}
	if len(a.Put) > 0 && !a.Batch.Stores() && (a.Batch.Delete || !existed) {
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
