package bolt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// compactTxSize bounds the memory that copying takes.
const compactTxSize = 16 << 20

// Compact rewrites the file at path without its free space. The file must not
// be open, in this process or another.
//
// It builds the copy beside the file, as path+".compacting" with mode 0600, and
// renames it into place, so a failure or a crash leaves the original as it was.
func Compact(path string) error {
	return fileError(path, compact(path))
}

func compact(path string) (err error) {
	// Replace the file, and not a link to it. This also refuses a missing one.
	path, err = filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	db, err := openWritable(path, true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := db.checkPages(); err != nil {
		return err
	}

	temp := path + ".compacting"
	if err := os.Remove(temp); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err = db.copyTo(temp)
	if err == nil {
		err = db.replace(temp)
	}
	if err != nil {
		_ = os.Remove(temp) // If this fails, the next Compact removes it.
		return compactError(err)
	}
	return syncDir(filepath.Dir(path))
}

func compactError(err error) error {
	if !errors.Is(err, checkpoint.ErrFull) {
		return err
	}
	return fmt.Errorf("%w; the file is unchanged, and new work reuses its free space. Shrinking it needs room for a copy: "+
		"to make that on another disk, use deepgraph repair or bolt.Repair", err)
}

// copyTo writes all the buckets to a new file, and syncs it once at the end.
func (db *DB) copyTo(path string) (err error) {
	dst, err := bbolt.Open(path, fileMode, &bbolt.Options{NoSync: true, Timeout: lockWait})
	if err != nil {
		return openError(path, false, err)
	}
	defer func() { err = errors.Join(err, dst.Close()) }()
	dst.AllocSize = 0 // This leaves no unused space at the end of the file.
	if err := guard(func() error { return bbolt.Compact(dst, db.bolt, compactTxSize) }); err != nil {
		return classify(err)
	}
	return classify(dst.Sync())
}
