package bolt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/internal/backoff"
)

// A transaction that reads keeps bbolt from mapping more of a growing file, and every
// other call then waits. So a backup looks for that at each stallProbe, gives way once
// it has lasted maxStall, and starts again. The new mapping is twice the size or 1 GiB
// larger, so that is rare.
const (
	stallProbe  = 100 * time.Millisecond
	maxStall    = 400 * time.Millisecond
	maxRestarts = 20
)

var errStalled = errors.New("the database grows faster than it can be copied: back up to a faster disk")

// Backup copies the database, as it is at one moment, to a new file with mode 0600.
// Reads and writes go on meanwhile.
//
// The file appears only once it is on disk and all its checksums have been verified.
// If path exists, Backup fails with [os.ErrExist].
func (db *DB) Backup(ctx context.Context, path string) error {
	if err := db.checkComplete(); err != nil {
		return fileError(db.path, err)
	}
	err := newFile(ctx, path, func(f *os.File) error { return db.writeFile(ctx, f) })
	if err != nil {
		return fmt.Errorf("backing up %s to %s: %w", db.path, path, err)
	}
	return nil
}

// SaveBackup stores a backup that arrives as a stream, such as a server's, with the
// checks and promises of [DB.Backup].
func SaveBackup(ctx context.Context, path string, backup io.Reader) error {
	err := newFile(ctx, path, func(f *os.File) error {
		_, err := io.Copy(f, backup)
		return err
	})
	return fileError(path, err)
}

// writeFile writes the database over f, as often as it has to give way. Each copy is
// at least as long as the one before.
func (db *DB) writeFile(ctx context.Context, f io.WriterAt) error {
	for range maxRestarts {
		err := db.writeTo(ctx, io.NewOffsetWriter(f, 0))
		if !errors.Is(err, errStalled) {
			return err
		}
	}
	return errStalled
}

// writeTo copies what one transaction sees. A pipe lets that end while w is blocked.
func (db *DB) writeTo(ctx context.Context, w io.Writer) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	pages, pipe := io.Pipe()
	context.AfterFunc(ctx, func() { pipe.CloseWithError(context.Cause(ctx)) })
	wg.Go(func() {
		err := db.view(func(tx *bbolt.Tx) error {
			_, err := tx.WriteTo(pipe)
			return err
		})
		pipe.CloseWithError(err)
	})
	wg.Go(func() { db.watchForStall(ctx, func() { cancel(errStalled) }) })
	_, err := io.Copy(w, pages)
	return err
}

// watchForStall calls giveWay if a transaction has to wait to begin.
func (db *DB) watchForStall(ctx context.Context, giveWay func()) {
	for backoff.Sleep(ctx, stallProbe) == nil {
		alarm := time.AfterFunc(maxStall, giveWay)
		err := db.view(func(*bbolt.Tx) error { return nil })
		alarm.Stop()
		if err != nil {
			giveWay() // Close waits too. The next try reports the error.
		}
	}
}
