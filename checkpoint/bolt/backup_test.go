package bolt

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

func wantFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	var got []string
	for _, e := range entries {
		got = append(got, e.Name())
	}
	if !slices.Equal(got, want) {
		t.Errorf("the folder has %q, want %q", got, want)
	}
}

func TestBackupAppearsWholeOrNotAtAll(t *testing.T) {
	db := openUnsynced(t, tempPath(t))
	write(t, db, "t", appending(1, 5, 2*chunkSize))
	path := tempPath(t)
	check(t, db.Backup(ctx, path))
	wantPrivate(t, path)
	good := readFile(t, path)

	write(t, db, "t", appending(6, 1, 10))
	wantErr(t, db.Backup(ctx, path), os.ErrExist)
	wantErr(t, db.Backup(ctx, db.path), os.ErrExist)
	late := filepath.Join(filepath.Dir(path), "late")
	wantErr(t, newFile(ctx, late, func(f *os.File) error {
		_, err := f.Write(good)
		return errors.Join(err, os.WriteFile(late, []byte("mine"), 0o600))
	}), os.ErrExist)
	if string(readFile(t, late)) != "mine" {
		t.Error("a file that appeared during the backup was replaced")
	}

	other := path + "2"
	ended, cancel := context.WithCancel(ctx)
	cancel()
	wantErr(t, db.Backup(ended, other), context.Canceled)
	wantErr(t, SaveBackup(ctx, other, bytes.NewReader(good[:len(good)/2])), checkpoint.ErrCorrupt)
	wantErr(t, SaveBackup(ctx, other, bytes.NewReader([]byte("<html>"))), ErrNotDatabase)
	flip(t, db, bucketChunks, chunkKey(2, 1), 7)
	wantErr(t, db.Backup(ctx, other), checkpoint.ErrCorrupt)
	check(t, db.Close())
	wantErr(t, db.Backup(ctx, other), ErrClosed)

	wantFiles(t, filepath.Dir(path), "late", "runs.db")
	wantRecords(t, open(t, path), "t", 5)
}

// A stuckFile blocks in its first write, until it is released.
type stuckFile struct {
	io.WriterAt
	once           sync.Once
	stuck, release chan struct{}
}

func (f *stuckFile) WriteAt(p []byte, offset int64) (int, error) {
	f.once.Do(func() {
		close(f.stuck)
		<-f.release
	})
	return f.WriterAt.WriteAt(p, offset)
}

func TestBackupGivesWayToAGrowingFile(t *testing.T) {
	t.Parallel()
	db := openUnsynced(t, tempPath(t))
	write(t, db, "t", appending(1, 1, 10))
	path := tempPath(t)
	slow := &stuckFile{stuck: make(chan struct{}), release: make(chan struct{})}
	done := make(chan error)
	go func() {
		done <- newFile(ctx, path, func(f *os.File) error {
			slow.WriterAt = f
			return db.writeFile(ctx, slow)
		})
	}()
	<-slow.stuck
	write(t, db, "t", appending(2, 4, 1<<20)) // This has to map the file again.
	close(slow.release)
	check(t, <-done)
	wantRecords(t, open(t, path), "t", 5)
}

func BenchmarkBackupAndRepair(b *testing.B) {
	db := openUnsynced(b, tempPath(b))
	for i := range 1000 {
		write(b, db, string(rune('a'+i)), appending(1, 100, 1000))
	}
	check(b, db.Close())
	to := tempPath(b)
	b.Run("backup", func(b *testing.B) {
		db := open(b, db.path)
		for b.Loop() {
			check(b, errors.Join(db.Backup(ctx, to), os.Remove(to)))
		}
	})
	b.Run("repair", func(b *testing.B) {
		for b.Loop() {
			_, err := Repair(ctx, db.path, to)
			check(b, errors.Join(err, os.Remove(to)))
		}
	})
}
