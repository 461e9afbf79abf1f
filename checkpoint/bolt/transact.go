package bolt

import (
	"errors"
	"fmt"

	"go.etcd.io/bbolt"
	berrors "go.etcd.io/bbolt/errors"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// checkUsable returns the reason why no transaction may start, if there is one.
func (db *DB) checkUsable() error {
	if err := db.unusable.Load(); err != nil {
		return *err
	}
	return nil
}

// checkWritable returns the reason why db may not be written, if there is one.
// It must have succeeded once before any change is committed.
func (db *DB) checkWritable() error {
	if err := db.checkUsable(); err != nil {
		return err
	}
	if db.bolt.IsReadOnly() {
		return fmt.Errorf("%w: it was opened with OpenReadOnly", checkpoint.ErrReadOnly)
	}
	return db.checkPages()
}

// view runs fn in a read-only transaction.
func (db *DB) view(fn func(*bbolt.Tx) error) error {
	return db.transact(db.bolt.View, fn)
}

// update runs fn in a writable transaction, which it commits if fn returns nil.
func (db *DB) update(fn func(*bbolt.Tx) error) error {
	txID := 0 // It stays zero unless bbolt goes on to commit.
	err := db.transact(db.bolt.Update, func(tx *bbolt.Tx) error {
		if err := fn(tx); err != nil {
			return err
		}
		txID = tx.ID()
		return nil
	})
	if err == nil || txID == 0 {
		return err
	}
	return db.commitFailed(txID, classify(err))
}

// commitFailed returns the error for a commit that bbolt could not finish. Most
// such failures leave the file as it was. After the two that do not, it
// disables db.
func (db *DB) commitFailed(txID int, cause error) error {
	var visible bool
	err := db.view(func(tx *bbolt.Tx) error {
		visible = tx.ID() == txID
		return nil
	})
	switch {
	case visible:
		// Only the last sync failed. Readers see the commit, but it may not be
		// on disk, so nothing can safely be built on it.
		return db.disable("a commit may not have reached the disk", cause)
	case errors.Is(err, berrors.ErrInvalidMapping):
		// bbolt unmaps the file before it maps more. On Windows mapping grows
		// the file, so a full disk is enough to leave it with no mapping.
		return db.disable("it could not be mapped into memory", cause)
	case errors.Is(cause, checkpoint.ErrFull):
		return fmt.Errorf("%w; %s", cause, makeRoom)
	}
	return cause
}

// disable makes every later call fail, and returns the error that they give.
func (db *DB) disable(why string, cause error) error {
	err := fmt.Errorf("reopen the file, since %s: %w", why, cause)
	db.unusable.CompareAndSwap(nil, &err)
	return err
}

// transact calls fn through run, which is bbolt's View or Update, and turns
// panics into errors.
//
// A panic in fn becomes fn's error, so bbolt rolls back as usual. A panic in
// bbolt's own code, as when the file is cut short while it is open, may leave
// bbolt's locks held, and so makes db unusable.
func (db *DB) transact(run func(func(*bbolt.Tx) error) error, fn func(*bbolt.Tx) error) error {
	if err := db.checkUsable(); err != nil {
		return err
	}
	var began bool
	guarded := func(tx *bbolt.Tx) error {
		began = true
		return guard(func() error { return fn(tx) })
	}

	var err error
	panicErr := guard(func() error {
		err = run(guarded)
		return nil
	})
	switch {
	case panicErr != nil:
		db.panicked.Store(true)
		db.unusable.CompareAndSwap(nil, &panicErr)
		return panicErr
	case !began:
		return classify(err)
	}
	return err
}
