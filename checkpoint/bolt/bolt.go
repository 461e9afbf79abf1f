// Package bolt stores threads in one file, with bbolt.
//
// There is nothing to start: [Open] returns a [checkpoint.StoreSaver]. A write
// returns once it is on disk, and writes that overlap share one commit.
//
// The file belongs to one process while it is open for writing. It is mapped
// into memory, so keep it on a local disk, and copy it with [DB.Backup].
// Deleting frees space for reuse; [Compact] gives that space back. [Repair] saves
// what is left of a damaged file.
package bolt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/watch"
)

const (
	fileMode = 0o600

	// lockWait is how long to wait for a process that may be closing the file.
	// Open takes two locks in turn, so it may wait twice.
	lockWait = 500 * time.Millisecond
)

// A DB is an open file of threads. It implements [checkpoint.StoreSaver].
type DB struct {
	path     string
	bolt     *bbolt.DB
	file     *os.File // file is the handle that bbolt opened, and closes.
	pageSize int

	// unregister takes the file out of [checkpoint.OpenFiles].
	unregister func()

	// checkPages checks the structure of every page on its first call, and
	// then repeats its answer. Writes wait for it, so no commit overlaps it.
	checkPages func() error

	// findHoles says where a damaged file may hide entries. It too works only once.
	findHoles func() (*scavenger, error)

	// badHeader is set if db was opened read-only although its last commit may be lost.
	badHeader bool

	// unusable holds the reason why no transaction may start, once there is one.
	unusable atomic.Pointer[error]

	// panicked is set if bbolt has panicked, and so may still hold its locks.
	panicked atomic.Bool

	commits  commitQueue
	watchers watch.Set

	mu      sync.Mutex
	holders map[string]*claim // holders has the current claim on each claimed thread.
}

// Open opens the file at path for reading and writing. If the file is missing
// or empty, Open creates it with mode 0600.
//
// It fails with [ErrLocked] within about a second if the file is open
// elsewhere. It never writes to a file that it refuses, as it does with
// [ErrNotDatabase], [checkpoint.ErrNewerFormat], [checkpoint.ErrReadOnly] and
// [checkpoint.ErrCorrupt].
func Open(path string) (*DB, error) {
	db, err := openWritable(path, false)
	return db, fileError(path, err)
}

// OpenReadOnly opens an existing file, which other readers may have open too,
// but no writer. Claim and Amend fail with [checkpoint.ErrReadOnly].
//
// It accepts most of the damaged files that [Open] refuses. Reading what is
// damaged then fails with [checkpoint.ErrCorrupt].
func OpenReadOnly(path string) (*DB, error) {
	db, _, err := openReadOnly(path)
	return db, fileError(path, err)
}

// Close waits for the transactions in progress and closes the file. Later
// calls on db and its claims fail with [ErrClosed], except Close and Release.
func (db *DB) Close() error {
	previous := db.unusable.Swap(&ErrClosed)
	if previous == &ErrClosed {
		return nil
	}
	if db.unregister != nil {
		defer db.unregister()
	}
	if db.panicked.Load() {
		return closeMapped(db.file) // bbolt's Close could wait for ever.
	}
	return fileError(db.path, db.bolt.Close())
}

// openReadOnly opens the file if reading it is safe. It also returns what it
// found out about the pages, from which openWritable decides about writing.
func openReadOnly(path string) (*DB, survey, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, survey{}, err
	case !info.Mode().IsRegular():
		return nil, survey{}, fmt.Errorf("%w: it is not a regular file", ErrNotDatabase)
	case info.Size() == 0:
		return nil, survey{}, errEmpty
	}
	db, err := lock(path, true)
	if err != nil {
		return nil, survey{}, err
	}

	s := db.survey(branchPages)
	if s.damage != nil {
		s = db.survey(allPages) // After any damage, only this tells whether reading is safe.
	}
	db.badHeader = s.badHeader
	err = s.unreadable
	if err == nil {
		err = db.view(checkFormat)
	}
	if err != nil {
		return nil, s, errors.Join(err, db.Close())
	}
	return db, s, nil
}

// openWritable looks at the file read-only first, because bbolt may write to
// a file, or panic over it, merely by opening it for writing.
func openWritable(path string, acceptLostCommit bool) (*DB, error) {
	reader, s, err := openReadOnly(path)
	fresh := errors.Is(err, fs.ErrNotExist) || errors.Is(err, errEmpty)
	if err == nil {
		err = reader.Close()
	}
	switch {
	case err != nil && !fresh:
		return nil, err
	case s.damage != nil:
		return nil, fmt.Errorf("%w; %s", s.damage, salvage)
	case s.badHeader && !acceptLostCommit:
		return nil, errBadHeader
	}
	// Check the mode here, since the system lets root write to any file.
	info, err := os.Stat(path)
	if err == nil && info.Mode()&0o222 == 0 {
		return nil, fmt.Errorf("%w: its mode is %v", checkpoint.ErrReadOnly, info.Mode())
	}

	db, err := lock(path, false)
	if err != nil {
		if fresh && errors.Is(err, checkpoint.ErrFull) {
			_ = os.Truncate(path, 0) // Half a header would later look like damage.
		}
		return nil, err
	}
	// Check again, since another process may have had the file between the two locks.
	err = db.view(checkFormat)
	if errors.Is(err, errEmpty) {
		err = db.create()
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// findDamage checks every page and the sequence of records. Call it through
// checkPages.
func (db *DB) findDamage() error {
	err := db.view(func(tx *bbolt.Tx) error {
		if err := db.survey(allPages).damage; err != nil {
			return err
		}
		return checkSequence(tx)
	})
	if errors.Is(err, checkpoint.ErrCorrupt) {
		return fmt.Errorf("%w; %s", err, salvage)
	}
	return err
}

// lock opens the file with bbolt, which locks and maps it.
func lock(path string, readOnly bool) (*DB, error) {
	db := &DB{path: path, holders: map[string]*claim{}}
	db.commits.ready.L = &db.commits.mu
	db.checkPages = sync.OnceValue(db.findDamage)
	db.findHoles = sync.OnceValues(db.scavenge)
	err := guard(func() (err error) {
		db.bolt, err = bbolt.Open(path, fileMode, &bbolt.Options{
			ReadOnly: readOnly,
			Timeout:  lockWait,
			OpenFile: func(name string, flag int, mode os.FileMode) (f *os.File, err error) {
				db.file, err = os.OpenFile(name, flag, mode)
				return db.file, err
			},
		})
		return err
	})
	if err != nil {
		return nil, openError(path, readOnly, err)
	}
	db.pageSize = db.bolt.Info().PageSize

	// If Compact replaced the file while we waited for its lock, what we hold
	// has no name, and writes to it would vanish.
	held, heldErr := db.file.Stat()
	named, namedErr := os.Stat(path)
	if err := errors.Join(heldErr, namedErr); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	if !os.SameFile(held, named) {
		return nil, errors.Join(ErrLocked, db.Close())
	}
	db.unregister = checkpoint.RegisterFile(fullPath(path))
	return db, nil
}

// fullPath returns a name for a file that outlasts a change of directory or of a link, as far as one can be found.
func fullPath(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil {
		path = resolved
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return path
	}
	return absolute
}

// create makes the buckets in a new file, and makes its name durable.
func (db *DB) create() error {
	// A file that was there but empty has whatever mode its maker gave it.
	if err := db.file.Chmod(fileMode); err != nil {
		return err
	}
	if err := db.update(createFormat); err != nil {
		return err
	}
	return syncDir(filepath.Dir(db.path))
}
