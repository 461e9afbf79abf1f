package shell

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
)

// maxCopy limits a route that is copied, since the copy is compared before each command.
const maxCopy = 64 << 20

// partialPrefix starts the name of a file that some process is still writing.
const partialPrefix = ".deepgraph-"

// A copier makes a directory of the host equal to a route. Several may do so at once.
type copier struct {
	backend files.Backend
	route   string
	root    *os.Root
	room    int64

	// others are the paths of all the routes. One inside this route is not part of it.
	others []string
}

func mirror(ctx context.Context, b files.Backend, r files.Route) error {
	if err := os.MkdirAll(r.Host, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(r.Host)
	if err != nil {
		return err
	}
	defer root.Close() //nolint:errcheck // a directory handle has nothing to flush
	c := &copier{backend: b, route: r.Path, root: root, room: maxCopy}
	for _, other := range files.Routes(b) {
		c.others = append(c.others, other.Path)
	}
	return c.copyDir(ctx, ".")
}

func (c *copier) copyDir(ctx context.Context, dir string) error {
	entries, err := files.List(ctx, c.backend, path.Join(c.route, dir))
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(e files.Entry) bool {
		return e.Dir && e.Link || slices.Contains(c.others, path.Join(c.route, dir, e.Name))
	})
	if err := c.keepOnly(dir, entries); err != nil {
		return err
	}
	for _, e := range entries {
		copyEntry := c.copyFile
		if e.Dir {
			copyEntry = c.copyDir
		}
		if err := copyEntry(ctx, path.Join(dir, e.Name)); err != nil {
			return err
		}
	}
	return nil
}

// keepOnly makes dir, and removes from it whatever is not among entries.
func (c *copier) keepOnly(dir string, entries []files.Entry) error {
	if err := c.root.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	isDir := map[string]bool{}
	for _, e := range entries {
		isDir[e.Name] = e.Dir
	}
	present, err := fs.ReadDir(c.root.FS(), dir)
	errs := []error{err}
	for _, e := range present {
		wantsDir, wanted := isDir[e.Name()]
		stale := !wanted || wantsDir != e.IsDir()
		if stale && !strings.HasPrefix(e.Name(), partialPrefix) {
			errs = append(errs, c.root.RemoveAll(path.Join(dir, e.Name())))
		}
	}
	return errors.Join(errs...)
}

func (c *copier) copyFile(ctx context.Context, name string) error {
	f, err := c.backend.Open(ctx, path.Join(c.route, name))
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // it was only read
	data, err := io.ReadAll(io.LimitReader(f, c.room+1))
	if err != nil {
		return err
	}
	c.room -= int64(len(data))
	if c.room < 0 {
		return fmt.Errorf("it has over %d MiB: use files.Disk for it", maxCopy>>20)
	}

	old, err := c.root.ReadFile(name)
	if err == nil && bytes.Equal(old, data) {
		return nil
	}
	partial := path.Join(path.Dir(name), partialPrefix+rand.Text())
	// An embedded file has no mode, and any might be a script.
	if err := c.root.WriteFile(partial, data, 0o555); err != nil {
		return err
	}
	return c.root.Rename(partial, name)
}
