package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/graph"
)

// A store is the open database.
type store struct {
	graph.Archive
	name string
	file *bolt.DB
}

type access int

const (
	toRead access = iota
	toWrite
	toCreate
)

func (a *app) openStore(how access) (*store, error) {
	// Opening an empty file for writing would make it a database.
	info, err := os.Stat(a.db)
	switch {
	case how == toCreate:
	case errors.Is(err, fs.ErrNotExist):
		return nil, refusef("there is no database at %s: name one with --db", a.db)
	case err == nil && info.Size() == 0:
		how = toRead
	}
	open := bolt.Open
	if how == toRead {
		open = bolt.OpenReadOnly
	}
	db, err := open(a.db)
	if err != nil {
		return nil, err
	}
	return &store{graph.Archive{Saver: db}, a.db, db}, nil
}

// storeFiles returns the files that hold threads.
func (a *app) storeFiles() []string { return []string{a.db, a.db + ".compacting"} }

func (s *store) close() { _ = s.file.Close() } // every write is already on disk

// compact closes the store, and gives its free space back.
func (s *store) compact() error {
	s.close()
	return bolt.Compact(s.name)
}

func checkThreadID(id string) error {
	if id == "" || len(id) > 256 || !utf8.ValidString(id) {
		return refusef("a thread id must be 1 to 256 bytes of UTF-8")
	}
	return nil
}

// head returns the head of a thread that the user has named.
func (s *store) head(ctx context.Context, id string) (checkpoint.Thread, error) {
	if err := checkThreadID(id); err != nil {
		return checkpoint.Thread{}, err
	}
	head, err := s.Saver.Thread(ctx, id)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return head, refusef("there is no thread %q in %s", id, s.name)
	}
	return head, err
}

// threadsLike returns the ids that start with prefix.
func (s *store) threadsLike(ctx context.Context, prefix string) (ids []string) {
	for t, err := range s.Saver.Threads(ctx, checkpoint.Query{}) {
		if err == nil && strings.HasPrefix(t.ID, prefix) {
			ids = append(ids, t.ID)
		}
	}
	return ids
}
