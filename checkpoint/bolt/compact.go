package bolt

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"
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
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return err
	}
	db, err := openWritable(path, true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := db.writable(); err != nil {
		return err
	}

	temp := path + ".compacting"
	if err := os.Remove(temp); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err = db.copyTo(temp); err == nil {
		err = db.replace(temp)
	}
	if err != nil {
		_ = os.Remove(temp) // the next Compact tries again
		return err
	}
	return syncDir(filepath.Dir(path))
}

func (db *DB) copyTo(path string) (err error) {
	dst, err := bbolt.Open(path, fileMode, &bbolt.Options{NoSync: true, Timeout: lockWait})
	if err != nil {
		return openError(path, false, err)
	}
	defer func() { err = errors.Join(err, dst.Close()) }()
	dst.AllocSize = 0 // leave no slack at the end
	if err := guard(func() error { return bbolt.Compact(dst, db.bolt, compactTxSize) }); err != nil {
		return typed(err)
	}
	return typed(dst.Sync())
}
