package backend

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
)

// List returns a directory's entries in order. The reserved directories are
// left out of the root, so that no search wanders into them, and so is any name
// that would take a walk round in a circle.
func List(ctx context.Context, b Backend, dir string) ([]Entry, error) {
	entries, err := b.ReadDir(ctx, dir)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(Sorted(entries), func(e Entry) bool {
		circular := e.Name == "" || e.Name == "." || e.Name == ".."
		return circular || dir == "/" && paths.Reserved("/"+e.Name)
	}), nil
}

// A Visitor is told of each entry, and again with the error if it is a
// directory that cannot be listed. It may return [fs.SkipDir].
type Visitor func(at paths.Place, e Entry, err error) error

// Walk visits at, which e describes, and all that is inside it, in order. It
// does not enter links.
func Walk(ctx context.Context, b Backend, at paths.Place, e Entry, visit Visitor) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := visit(at, e, nil); err != nil {
		return Ignore(err, fs.SkipDir)
	}
	if !e.Dir || e.Link {
		return nil
	}
	entries, err := List(ctx, b, at.Path)
	if err != nil {
		return visit(at, e, err)
	}
	for _, e := range entries {
		if err := Walk(ctx, b, at.Join(e.Name), e, visit); err != nil {
			return err
		}
	}
	return nil
}

// WalkRemoval visits all that RemoveAll would remove. The last element of
// at.Real must not have been resolved. Visit may return [fs.SkipAll].
func WalkRemoval(ctx context.Context, b Backend, at paths.Place, visit func(paths.Place, Entry) error) error {
	e, err := Lstat(ctx, b, at)
	if err != nil {
		return Ignore(err, fs.ErrNotExist)
	}
	err = Walk(ctx, b, at, e, func(at paths.Place, e Entry, err error) error {
		if err != nil {
			return Ignore(err, fs.ErrNotExist)
		}
		return visit(at, e)
	})
	return Ignore(err, fs.SkipAll)
}

// Lstat is like Stat, but describes a link itself. The last element of at.Real
// must not have been resolved.
func Lstat(ctx context.Context, b Backend, at paths.Place) (Entry, error) {
	link := Entry{Name: path.Base(at.Path), Link: true}
	target, err := b.Resolve(ctx, at.Path)
	switch {
	case errors.Is(err, errEscapes) || errors.Is(err, errLoop):
		return link, nil
	case err != nil:
		return Entry{}, err
	case target != at.Real:
		return link, nil
	}
	return b.Stat(ctx, at.Path)
}

// Ignore returns err, or nil if it is the expected one.
func Ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
