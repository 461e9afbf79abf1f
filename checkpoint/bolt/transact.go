package bolt

import (
	"errors"
	"fmt"

	"go.etcd.io/bbolt"
	berrors "go.etcd.io/bbolt/errors"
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
	err = typed(err)
	// If only the last sync failed, the commit is visible but may not be on
	// disk, and nothing can safely be built on it.
	var visible bool
	viewErr := db.view(func(tx *bbolt.Tx) error {
		visible = tx.ID() == committing
		return nil
	})
	switch {
	case visible:
		return db.retire("a commit may not have reached the disk", err)
	case errors.Is(viewErr, berrors.ErrInvalidMapping):
		// bbolt unmaps the file before it maps more. On Windows that grows the
		// file, so a full disk is enough to leave it with neither.
		return db.retire("it could not be mapped into memory", err)
	}
	return err
}

// retire makes every later call fail, and returns the error that they give.
func (db *DB) retire(why string, cause error) error {
	err := fmt.Errorf("reopen the file, since %s: %w", why, cause)
	db.unusable.CompareAndSwap(nil, &err)
	return err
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
