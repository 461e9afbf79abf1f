package bolt

import (
	"errors"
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

// errSharingViolation is ERROR_SHARING_VIOLATION.
const errSharingViolation = syscall.Errno(32)

// openShared opens a file for reading, and keeps writers from having it open.
func openShared(path string) (*os.File, error) {
	name, err := syscall.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	h, err := syscall.CreateFile(name, syscall.GENERIC_READ, syscall.FILE_SHARE_READ, nil, syscall.OPEN_EXISTING, syscall.FILE_ATTRIBUTE_NORMAL, 0)
	if errors.Is(err, errSharingViolation) {
		return nil, ErrLocked
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(h), path), nil
}
