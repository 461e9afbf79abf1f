package bolt

import (
	"os"
	"syscall"
)

// fullErrnos are ERROR_HANDLE_DISK_FULL, ERROR_DISK_FULL and ERROR_DISK_QUOTA_EXCEEDED.
var fullErrnos = []syscall.Errno{39, 112, 1295}

// syncDir does nothing: Windows cannot sync a directory.
func syncDir(string) error { return nil }

// closeMapped closes a file that is still mapped.
func closeMapped(f *os.File) error { return f.Close() }

// replace puts the file at temp in the place of db's. Windows will not replace
// an open file, so this also fails if another process has just opened it.
func (db *DB) replace(temp string) error {
	if err := db.Close(); err != nil {
		return err
	}
	return os.Rename(temp, db.path)
}
