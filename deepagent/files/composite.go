package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// Composite returns a backend that sends each path to the route with the
// longest prefix, such as "/skills", and any other to fallback. A route's
// backend sees paths without the prefix. A nil fallback means [State].
func Composite(fallback Backend, routes map[string]Backend) Backend {
	if fallback == nil {
		fallback = State()
	}
	if _, bad := fallback.(broken); bad {
		return fallback
	}
	c := composite{{"/", fallback}}
	for _, given := range slices.Sorted(maps.Keys(routes)) {
		prefix, err := clean(given)
		switch b, bad := routes[given].(broken); {
		case bad:
			err = b.err
		case err != nil:
		case routes[given] == nil:
			err = errors.New("its backend is nil")
		case slices.ContainsFunc(c, func(r route) bool { return r.prefix == prefix }):
			err = fmt.Errorf("%s already has a backend", prefix)
		}
		if err != nil {
			return broken{fmt.Errorf("files.Composite route %q: %w", given, err)}
		}
		c = append(c, route{prefix, mount(routes[given], prefix)})
	}
	slices.SortFunc(c, func(a, b route) int { return len(b.prefix) - len(a.prefix) })
	return c
}

// A composite is its routes, longest first. The last is "/".
type composite []route

type route struct {
	prefix  string
	backend Backend
}

// mount returns b with any state backend in it moved under prefix.
func mount(b Backend, prefix string) Backend {
	switch b := b.(type) {
	case stateBackend:
		return stateBackend{path.Join(prefix, b.prefix)}
	case composite:
		moved := slices.Clone(b)
		for i := range moved {
			moved[i].backend = mount(moved[i].backend, prefix)
		}
		return moved
	}
	return b
}

// owner returns the backend inside b that holds p, and its own path for it.
func owner(b Backend, p string) (Backend, string) {
	if c, ok := b.(composite); ok {
		r, rest := c.route(p)
		return owner(r.backend, rest)
	}
	return b, p
}

func (c composite) route(p string) (r route, rest string) {
	for _, r = range c {
		if within(p, r.prefix) {
			break
		}
	}
	return r, path.Join("/", strings.TrimPrefix(p, r.prefix))
}

// mounts returns the names in dir that lead to a route.
func (c composite) mounts(dir string) (names []string) {
	for _, r := range c {
		if rest, ok := strings.CutPrefix(r.prefix, inside(dir)); ok && rest != "" {
			if name, _, _ := strings.Cut(rest, "/"); !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func (c composite) Stat(ctx context.Context, p string) (Entry, error) {
	r, rest := c.route(p)
	if rest == "/" || c.mounts(p) != nil {
		return Entry{Name: path.Base(p), Dir: true}, nil
	}
	return r.backend.Stat(ctx, rest)
}

func (c composite) Open(ctx context.Context, p string) (io.ReadCloser, error) {
	if c.mounts(p) != nil {
		return nil, errIsDir
	}
	r, rest := c.route(p)
	return r.backend.Open(ctx, rest)
}

func (c composite) ReadDir(ctx context.Context, p string) ([]Entry, error) {
	r, rest := c.route(p)
	entries, err := r.backend.ReadDir(ctx, rest)
	mounts := c.mounts(p)
	if mounts == nil || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return entries, err
	}
	entries = slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return slices.Contains(mounts, e.Name) })
	for _, name := range mounts {
		entries = append(entries, Entry{Name: name, Dir: true})
	}
	return entries, nil
}

func (c composite) WriteFile(ctx context.Context, p string, data []byte) error {
	r, rest := c.route(p)
	if rest == "/" || c.mounts(p) != nil {
		return errIsDir
	}
	return r.backend.WriteFile(ctx, rest, data)
}

func (c composite) RemoveAll(ctx context.Context, p string) error {
	r, rest := c.route(p)
	if rest == "/" || c.mounts(p) != nil {
		return errors.New("it is, or holds, the root of a backend: delete what is inside instead")
	}
	return r.backend.RemoveAll(ctx, rest)
}

func (c composite) Resolve(ctx context.Context, p string) (string, error) {
	r, rest := c.route(p)
	rest, err := r.backend.Resolve(ctx, rest)
	if err != nil {
		return "", err
	}
	return path.Join(r.prefix, rest), nil
}
