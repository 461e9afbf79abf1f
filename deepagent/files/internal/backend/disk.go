package backend

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
)

// A disk is a directory of the host. It opens the directory anew for each call,
// so that there is nothing to close.
type disk struct {
	dir   string // absolute, with links resolved
	given string // absolute, as the user named it
}

// Disk returns a backend whose root is dir, which must exist.
func Disk(dir string) Backend {
	if dir == "" {
		return broken{errors.New(`files.Disk needs a directory: use "." for the current one`)}
	}
	d, err := newDisk(dir)
	if err != nil {
		// The error is not wrapped: a missing root must not pass for a missing file.
		return broken{fmt.Errorf("files.Disk(%q) needs a directory that exists: %s", dir, err.Error())}
	}
	return d
}

func newDisk(dir string) (*disk, error) {
	given, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	resolved, err := filepath.EvalSymlinks(given)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(resolved)
	if err != nil {
		return nil, err
	}
	return &disk{dir: resolved, given: given}, root.Close()
}

// withRoot calls fn with the directory open, both as a root and as a tree.
func (d *disk) withRoot(fn func(*os.Root, tree) error) error {
	root, err := os.OpenRoot(d.dir)
	if err != nil {
		return err
	}
	defer root.Close() //nolint:errcheck // a directory handle has nothing to flush
	return fn(root, tree{fsys: root.FS(), hostNames: []string{d.dir, d.given}})
}

// readDisk calls one of the methods of [tree] on the directory.
func readDisk[T any](ctx context.Context, d *disk, method func(tree, context.Context, string) (T, error), p string) (T, error) {
	var result T
	err := d.withRoot(func(_ *os.Root, t tree) (err error) {
		result, err = method(t, ctx, p)
		return err
	})
	return result, err
}

func (d *disk) HostPath(p string) string { return filepath.Join(d.dir, p) }

func (d *disk) Stat(ctx context.Context, p string) (Entry, error) {
	return readDisk(ctx, d, tree.Stat, p)
}

func (d *disk) Open(ctx context.Context, p string) (io.ReadCloser, error) {
	return readDisk(ctx, d, tree.Open, p)
}

func (d *disk) ReadDir(ctx context.Context, p string) ([]Entry, error) {
	return readDisk(ctx, d, tree.ReadDir, p)
}

func (d *disk) Resolve(ctx context.Context, p string) (string, error) {
	return readDisk(ctx, d, tree.Resolve, p)
}

func (d *disk) RemoveAll(ctx context.Context, p string) error {
	return d.withRoot(func(root *os.Root, t tree) error {
		dir, err := t.Resolve(ctx, path.Dir(p))
		if err != nil {
			return err
		}
		name := relative(path.Join(dir, path.Base(p)))
		if _, err := root.Lstat(name); err != nil {
			return err
		}
		return root.RemoveAll(name)
	})
}

func (d *disk) WriteFile(ctx context.Context, p string, data []byte) error {
	return d.writeIf(ctx, p, data, func() error { return nil })
}

// writeIf writes a temporary file beside p, and renames it into place if check
// then allows.
func (d *disk) writeIf(ctx context.Context, p string, data []byte, check func() error) error {
	return d.withRoot(func(root *os.Root, t tree) error {
		target, err := t.Resolve(ctx, p)
		if err != nil {
			return err
		}
		name := relative(target)
		old, err := prepare(root, name)
		if err != nil {
			return err
		}
		temp := path.Join(path.Dir(name), tempPrefix+rand.Text())
		err = create(root, temp, data, old)
		if err == nil {
			err = renameIf(ctx, root, temp, name, check)
		}
		if err != nil {
			_ = root.Remove(temp) // The first error is the one to report.
		}
		return err
	})
}

const tempPrefix = ".deepgraph-"

// prepare checks that name may be written, and makes its directories. It
// returns the file that is there, or nil.
func prepare(root *os.Root, name string) (fs.FileInfo, error) {
	old, err := root.Stat(name)
	switch {
	case errors.Is(err, syscall.ENOTDIR):
		return nil, errNotDir
	case errors.Is(err, fs.ErrNotExist):
		return nil, root.MkdirAll(path.Dir(name), 0o777)
	case err != nil:
		return nil, err
	}
	if err := checkRegular(old); err != nil {
		return nil, err
	}
	if old.Mode()&0o222 == 0 {
		return nil, errReadOnly // A rename would replace it regardless.
	}
	return old, nil
}

// create writes a new file, with the mode and the owner of old unless that is nil.
func create(root *os.Root, name string, data []byte, old fs.FileInfo) error {
	mode := fs.FileMode(0o666)
	if old != nil {
		mode = old.Mode().Perm()
	}
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err == nil && old != nil {
		copyOwner(f, old)
		err = f.Chmod(mode) // The umask may have narrowed it.
	}
	return cmp.Or(err, f.Sync(), f.Close())
}

// renameIf calls check and renames temp to name, with their directory locked.
func renameIf(ctx context.Context, root *os.Root, temp, name string, check func() error) error {
	// A directory that may be written to but not read can be neither locked nor
	// synced, and the write goes ahead without.
	dir, err := root.Open(path.Dir(name))
	if err == nil {
		defer dir.Close() //nolint:errcheck // it was only read, and closing unlocks it
		if err := lockDir(ctx, dir); err != nil {
			return err
		}
		// The result is about to be saved as done, so the rename should outlast a
		// power cut too.
		defer dir.Sync() //nolint:errcheck // not every system can sync a directory
	}
	if err := check(); err != nil {
		return err
	}
	return root.Rename(temp, name)
}
