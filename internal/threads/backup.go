package threads

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A backuper is a saver that can copy itself to a file, as the bbolt one can.
type backuper interface {
	Backup(ctx context.Context, path string) error
}

// ErrNoBackup refuses to back up a database that is not a file.
var ErrNoBackup = invalid("only a database file can be backed up this way: for PostgreSQL use pg_dump, whose copy is consistent too")

// Backup gives send a copy of the whole database. That is a temporary file, so however
// slow send is, it holds nothing of the database. Only an admin may have one.
func (s *Service) Backup(ctx context.Context, send func(*os.File) error) error {
	if !PrincipalOf(ctx).isAdmin() {
		return forbidden("only an admin may back up the database")
	}
	saver, ok := s.archive.Saver.(backuper)
	if !ok {
		return ErrNoBackup
	}
	dir, err := os.MkdirTemp("", "deepgraph-backup")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }() // There is no one to tell.
	path := filepath.Join(dir, "backup.db")
	err = saver.Backup(ctx, path)
	if errors.Is(err, checkpoint.ErrFull) {
		return fmt.Errorf("%w; set the server's TMPDIR to a folder with room for a copy", err)
	}
	if err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }() // Nothing was written.

	_ = os.RemoveAll(dir) // Where an open file can be removed, a kill then leaves nothing behind.
	return send(f)
}
