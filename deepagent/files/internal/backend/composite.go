package backend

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

	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
)

// A composite is its routes, longest prefix first. The last is "/".
type composite []route

// A route gives the paths under its prefix to a backend.
type route struct {
	prefix  string
	backend Backend
}

// Composite returns a backend that sends each path to the route with the
// longest prefix, and any other to fallback.
func Composite(fallback Backend, routes map[string]Backend) Backend {
	if fallback == nil {
		fallback = State()
	}
	if Err(fallback) != nil {
		return fallback
	}
	c := composite{{"/", fallback}}
	for _, prefix := range slices.Sorted(maps.Keys(routes)) {
		r, err := c.newRoute(prefix, routes[prefix])
		if err != nil {
			return broken{fmt.Errorf("files.Composite route %q: %w", prefix, err)}
		}
		c = append(c, r)
	}
	slices.SortFunc(c, func(a, b route) int { return len(b.prefix) - len(a.prefix) })
	return c
}

// WithReserved returns b with the middleware's own directories kept in state.
func WithReserved(b Backend) Backend {
	return composite{
		{paths.Conflicts, stateBackend{paths.Conflicts}},
		{paths.Results, stateBackend{paths.Results}},
		{"/", b},
	}
}

func (c composite) newRoute(prefix string, b Backend) (route, error) {
	if b == nil {
		return route{}, errors.New("its backend is nil")
	}
	if err := Err(b); err != nil {
		return route{}, err
	}
	prefix, err := paths.Clean(prefix)
	if err != nil {
		return route{}, err
	}
	if slices.ContainsFunc(c, func(r route) bool { return r.prefix == prefix }) {
		return route{}, fmt.Errorf("%s already has a backend", prefix)
	}
	return route{prefix, mount(b, prefix)}, nil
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

// Prefixes returns "/" and the prefixes of the routes in b, at any depth, in order.
func Prefixes(b Backend) []string {
	all := []string{"/"}
	c, _, _ := As[composite](b, "/")
	for _, r := range c {
		for _, inner := range Prefixes(r.backend) {
			all = append(all, path.Join(r.prefix, inner))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// routeOf returns the route that holds p, and p without the route's prefix.
func (c composite) routeOf(p string) (route, string) {
	i := slices.IndexFunc(c[:len(c)-1], func(r route) bool { return paths.Within(p, r.prefix) })
	if i < 0 {
		i = len(c) - 1
	}
	return c[i], path.Join("/", strings.TrimPrefix(p, c[i].prefix))
}

func (c composite) Unwrap(p string) (Backend, string) {
	r, rest := c.routeOf(p)
	return r.backend, rest
}

// mounts returns the names in dir that lead to a route.
func (c composite) mounts(dir string) []string {
	var names []string
	for _, r := range c {
		rest, ok := strings.CutPrefix(r.prefix, paths.Inside(dir))
		if !ok || rest == "" {
			continue
		}
		name, _, _ := strings.Cut(rest, "/")
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// isMountPoint reports whether p is the root of a route, or a directory above
// one. Such a directory always exists.
func (c composite) isMountPoint(p string) bool {
	return slices.ContainsFunc(c, func(r route) bool { return paths.Within(r.prefix, p) })
}

func (c composite) Stat(ctx context.Context, p string) (Entry, error) {
	if c.isMountPoint(p) {
		return Entry{Name: path.Base(p), Dir: true}, nil
	}
	b, rest := c.Unwrap(p)
	return b.Stat(ctx, rest)
}

func (c composite) Open(ctx context.Context, p string) (io.ReadCloser, error) {
	if c.isMountPoint(p) {
		return nil, errIsDir
	}
	b, rest := c.Unwrap(p)
	return b.Open(ctx, rest)
}

func (c composite) ReadDir(ctx context.Context, p string) ([]Entry, error) {
	b, rest := c.Unwrap(p)
	entries, err := b.ReadDir(ctx, rest)
	mounts := c.mounts(p)
	if mounts == nil {
		return entries, err
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	entries = slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return slices.Contains(mounts, e.Name) })
	for _, name := range mounts {
		entries = append(entries, Entry{Name: name, Dir: true})
	}
	return entries, nil
}

func (c composite) WriteFile(ctx context.Context, p string, data []byte) error {
	if c.isMountPoint(p) {
		return errIsDir
	}
	b, rest := c.Unwrap(p)
	return b.WriteFile(ctx, rest, data)
}

func (c composite) RemoveAll(ctx context.Context, p string) error {
	if c.isMountPoint(p) {
		return errors.New("it is, or holds, the root of a backend: delete what is inside instead")
	}
	b, rest := c.Unwrap(p)
	return b.RemoveAll(ctx, rest)
}

func (c composite) Resolve(ctx context.Context, p string) (string, error) {
	r, rest := c.routeOf(p)
	rest, err := r.backend.Resolve(ctx, rest)
	if err != nil {
		return "", err
	}
	return path.Join(r.prefix, rest), nil
}
