package files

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

// Disk returns a backend whose root is dir, which must exist. No path or
// symbolic link leads out of it; see [os.Root]. A file is replaced atomically
// and keeps its mode. The backend holds nothing open between calls.
func Disk(dir string) Backend {
	if dir == "" {
		return broken{errors.New(`files.Disk needs a directory: use "." for the current one`)}
	}
	abs, err := filepath.Abs(dir)
	d := &disk{given: abs}
	if err == nil {
		d.dir, err = filepath.EvalSymlinks(abs)
	}
	if err == nil {
		var root *os.Root
		if root, err = os.OpenRoot(d.dir); err == nil {
			err = root.Close()
		}
	}
	if err != nil {
		// Not wrapped: a missing root must not pass for a missing file.
		return broken{fmt.Errorf("files.Disk(%q) needs a directory that exists: %s", dir, err.Error())}
	}
	return d
}

type disk struct{ dir, given string }

// onDisk calls fn with the root open.
func onDisk[T any](d *disk, fn func(*os.Root, tree) (T, error)) (v T, err error) {
	root, err := os.OpenRoot(d.dir)
	if err != nil {
		return v, err
	}
	defer root.Close() //nolint:errcheck // a directory handle has nothing to flush
	return fn(root, tree{root.FS(), []string{d.dir, d.given}})
}

func (d *disk) Stat(ctx context.Context, p string) (Entry, error) {
	return onDisk(d, func(_ *os.Root, t tree) (Entry, error) { return t.Stat(ctx, p) })
}

func (d *disk) Open(ctx context.Context, p string) (io.ReadCloser, error) {
	return onDisk(d, func(_ *os.Root, t tree) (io.ReadCloser, error) { return t.Open(ctx, p) })
}

func (d *disk) ReadDir(ctx context.Context, p string) ([]Entry, error) {
	return onDisk(d, func(_ *os.Root, t tree) ([]Entry, error) { return t.ReadDir(ctx, p) })
}

func (d *disk) Resolve(ctx context.Context, p string) (string, error) {
	return onDisk(d, func(_ *os.Root, t tree) (string, error) { return t.Resolve(ctx, p) })
}

func (d *disk) WriteFile(ctx context.Context, p string, data []byte) error {
	_, err := onDisk(d, func(root *os.Root, t tree) (none struct{}, err error) {
		if p, err = t.Resolve(ctx, p); err != nil {
			return none, err
		}
		return none, replaceFile(root, name(p), data)
	})
	return err
}

func (d *disk) RemoveAll(ctx context.Context, p string) error {
	_, err := onDisk(d, func(root *os.Root, t tree) (none struct{}, err error) {
		dir, err := t.Resolve(ctx, path.Dir(p))
		if err != nil {
			return none, err
		}
		target := name(path.Join(dir, path.Base(p)))
		if _, err := root.Lstat(target); err != nil {
			return none, err
		}
		return none, root.RemoveAll(target)
	})
	return err
}

// replaceFile writes a new file beside name and renames it into place.
func replaceFile(root *os.Root, name string, data []byte) error {
	mode, dir := fs.FileMode(0o666), path.Dir(name)
	old, err := root.Stat(name)
	switch {
	case errors.Is(err, syscall.ENOTDIR):
		err = errNotDir
	case errors.Is(err, fs.ErrNotExist):
		err = root.MkdirAll(dir, 0o777)
	case err == nil:
		// A rename would replace a file that is marked as read-only.
		if mode, err = old.Mode().Perm(), regular(old); err == nil && mode&0o222 == 0 {
			err = errReadOnly
		}
	}
	if err != nil {
		return err
	}

	temp := path.Join(dir, ".deepgraph-"+rand.Text())
	f, err := root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil && old != nil {
		err = f.Chmod(mode) // the umask may have narrowed it
	}
	if err = cmp.Or(err, f.Sync(), f.Close()); err == nil {
		err = root.Rename(temp, name)
	}
	if err != nil {
		_ = root.Remove(temp) // the first error is the one to report
		return err
	}
	// The result is about to be saved as done, so the rename should outlast a
	// power cut too. Not every system can sync a directory.
	if parent, err := root.Open(dir); err == nil {
		_, _ = parent.Sync(), parent.Close()
	}
	return nil
}
