//go:build unix

package bolt

import (
	"errors"
	"os"
	"syscall"
)

// fullErrnos are the errors of a full disk, a quota and a limit on file size.
var fullErrnos = []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG}

// syncDir makes the names in dir survive a crash.
func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// closeMapped closes a file that is still mapped. It unlocks the file first,
// since the mapping would keep the lock alive.
func closeMapped(f *os.File) error {
	return errors.Join(syscall.Flock(int(f.Fd()), syscall.LOCK_UN), f.Close())
}

// replace puts the file at temp in the place of db's, which stays locked.
func (db *DB) replace(temp string) error {
	info, err := db.file.Stat()
	if err != nil {
		return err
	}
	// Keep the owner, who would otherwise lose access when root compacts the file.
	if owner, ok := info.Sys().(*syscall.Stat_t); ok && int(owner.Uid) != os.Geteuid() {
		if err := os.Chown(temp, int(owner.Uid), int(owner.Gid)); err != nil {
			return err
		}
	}
	return os.Rename(temp, db.path)
}

// openShared opens a file for reading, under the lock that bbolt's readers take.
func openShared(path string) (*os.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = ErrLocked
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
