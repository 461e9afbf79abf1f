package bolt

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
	"strings"
	"syscall"

	berrors "go.etcd.io/bbolt/errors"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// Errors of this saver, besides those of package checkpoint.
var (
	// ErrLocked means that the file is open elsewhere, which may be in this
	// process.
	ErrLocked = errors.New("another process has the file open, or this one already does: stop it, share the open DB, or use another file")

	// ErrNotDatabase means that the file is some other kind of file.
	ErrNotDatabase = errors.New("not a deepgraph database")

	// ErrClosed means that the DB has been closed.
	ErrClosed = errors.New("the database is closed")
)

// errEmpty means that nothing has been committed to the file, so Open may use it.
var errEmpty = fmt.Errorf("%w: it is empty", ErrNotDatabase)

var errBadHeader = corrupt("one of its two headers is invalid, so its last commit may be lost; %s", salvage)

// salvage is the advice that follows an error about damaged pages.
const salvage = "restore a backup, or save what is left with deepgraph repair or bolt.Repair"

// makeRoom is the advice that follows an error about a full disk. Even deleting needs a
// few pages, and those that it frees are reused.
const makeRoom = "free a few MiB on its disk, and then prune or delete threads; " +
	"or rewrite it on another disk, without its free space, with deepgraph repair or bolt.Repair"

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", checkpoint.ErrCorrupt, fmt.Sprintf(format, args...))
}

func fileError(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", path, err)
}

func (db *DB) threadError(id string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: thread %q: %w", db.path, id, err)
}

// guard runs fn, which reads the mapped file, and turns a panic or a memory
// fault into ErrCorrupt. bbolt trusts its pages, so a damaged one makes it
// panic, and a missing one makes it fault.
func guard(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = corrupt("a page cannot be read (%v)", p)
		}
	}()
	return fn()
}

// classify wraps an error from bbolt or the system in the exported error that
// describes it, if there is one.
func classify(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, berrors.ErrDatabaseNotOpen):
		return ErrClosed
	case errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%w: %w", checkpoint.ErrReadOnly, err)
	}
	for _, errno := range fullErrnos {
		// bbolt keeps only the text of a failure to grow the file.
		if strings.HasSuffix(err.Error(), errno.Error()) {
			return fmt.Errorf("%w: %w", checkpoint.ErrFull, err)
		}
	}
	return err
}

// openError explains why bbolt would not open the file.
func openError(path string, readOnly bool, err error) error {
	_, fromSystem := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, berrors.ErrTimeout):
		return ErrLocked
	case !readOnly && errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: %w", checkpoint.ErrReadOnly, err)
	case !readOnly || fromSystem:
		return classify(err)
	case hasMagic(path):
		return corrupt("its header cannot be read (%v)", err)
	}
	return ErrNotDatabase
}
