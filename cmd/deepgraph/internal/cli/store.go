package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// A store is the open database. Only this file and postgres.go know its kind.
type store struct {
	graph.Archive
	name string // name is how messages refer to it.

	close   func()       // close may be called more than once.
	compact func() error // compact closes it too, and gives its free space back.
}

// An access is what a command will do with the database.
type access int

const (
	toRead access = iota
	toWrite
	toCreate
)

// openStore opens --db.
func (a *app) openStore(how access) (*store, error) { return openDatabase(a.db, how) }

// errInUse stands in for [bolt.ErrLocked], whose advice is for programmers.
var errInUse = errors.New("another process has the file open")

// awaitStore opens --db for writing, once no other process has it open.
func (a *app) awaitStore(ctx context.Context) (*store, error) {
	s, err := a.openStore(toWrite)
	if errors.Is(err, errInUse) {
		a.log.Printf("Waiting for %s: %v.", display.Line(a.db), errInUse)
	}
	for errors.Is(err, errInUse) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		s, err = a.openStore(toWrite) // This waits a moment for the lock.
	}
	return s, err
}

func openDatabase(db string, how access) (*store, error) {
	if isURL(db) {
		return openPostgres(db, how)
	}
	return openFile(db, how)
}

// storeFiles returns the files that hold threads.
func (a *app) storeFiles() []string {
	if isURL(a.db) {
		return nil
	}
	return []string{a.db, a.db + ".compacting"}
}

// storeFlags returns the flags that lead another command to the same database.
// They are printed.
func (a *app) storeFlags() []string {
	if a.server != "" {
		return []string{"--server", a.server}
	}
	if a.db == defaultDB {
		return nil
	}
	return []string{"--db", withoutPassword(a.db)}
}

func openFile(path string, how access) (*store, error) {
	info, err := os.Stat(path)
	switch {
	case how == toCreate:
	case errors.Is(err, fs.ErrNotExist):
		return nil, refusef("there is no database at %s: name one with --db", path)
	case err == nil && info.Size() == 0:
		how = toRead // Opening it for writing would make it a database.
	}
	open := bolt.Open
	if how == toRead {
		open = bolt.OpenReadOnly
	}
	db, err := open(path)
	switch {
	case errors.Is(err, bolt.ErrLocked):
		return nil, fmt.Errorf("%s: %w: wait for it to pause or finish, or stop it\n"+
			"If it is a server, give its URL with --server to backup, threads, show, history or resume", path, errInUse)
	case errors.Is(err, fs.ErrNotExist):
		return nil, refusef("the database %s cannot be made: there is no directory %s", path, filepath.Dir(path))
	case err != nil:
		return nil, err
	}
	s := &store{Archive: graph.Archive{Saver: db}, name: path}
	s.close = func() { _ = db.Close() } // Every write is already on disk.
	s.compact = func() error {
		s.close()
		return bolt.Compact(path)
	}
	return s, nil
}

// threads returns the service through which the commands read and answer threads.
func (s *store) threads() *threads.Service { return threads.Direct(s.Saver) }

// thread returns a thread that the user has named.
func (s *store) thread(ctx context.Context, id string) (*threads.Thread, error) {
	t, err := s.threads().Get(ctx, id)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return nil, errNoThread(id, s.name)
	}
	return t, asRefusal(err)
}

func errNoThread(id, place string) error { return refusef("there is no thread %q in %s", id, place) }

// threadsLike returns the ids that start with prefix.
func (s *store) threadsLike(ctx context.Context, prefix string) (ids []string) {
	for t, err := range s.threads().Heads(ctx, checkpoint.Query{}) {
		if err == nil && strings.HasPrefix(t.ID, prefix) {
			ids = append(ids, t.ID)
		}
	}
	return ids
}
