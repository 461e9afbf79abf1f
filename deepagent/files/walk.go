package files

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
)

// list returns a directory's entries in order. The reserved directories are
// left out of the root, so that no search wanders into them, and so is any name
// that would take a walk round in a circle.
func (w *workspace) list(ctx context.Context, dir string) ([]Entry, error) {
	entries, err := w.backend.ReadDir(ctx, dir)
	return slices.DeleteFunc(sorted(entries), func(e Entry) bool {
		return e.Name == "" || e.Name == "." || e.Name == ".." || dir == "/" && reserved("/"+e.Name)
	}), err
}

// A visitor is told of each entry, and again with the error if it is a
// directory that cannot be listed. It may return fs.SkipDir or fs.SkipAll.
type visitor func(at place, e Entry, err error) error

// walk visits at and all that is inside it, in order. It does not enter links.
func (w *workspace) walk(ctx context.Context, at place, e Entry, visit visitor) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := visit(at, e, nil); err != nil || !e.Dir || e.Link {
		return except(err, fs.SkipDir)
	}
	entries, err := w.list(ctx, at.path)
	if err != nil {
		return visit(at, e, err)
	}
	for _, e := range entries {
		if err := w.walk(ctx, at.join(e.Name), e, visit); err != nil {
			return err
		}
	}
	return nil
}

func except(err, fine error) error {
	if errors.Is(err, fine) {
		return nil
	}
	return err
}

// walkDoomed visits all that deleting at would remove.
func (w *workspace) walkDoomed(ctx context.Context, at place, visit func(place, Entry) error) error {
	target, err := w.backend.Resolve(ctx, at.path)
	e := Entry{Name: path.Base(at.path), Link: true} // such as one that leads outside
	if err == nil && target == at.real {
		e, err = w.backend.Stat(ctx, at.path)
	} else if err == nil || errors.Is(err, errEscapes) || errors.Is(err, errLoop) {
		err = nil
	}
	if err != nil {
		return except(err, fs.ErrNotExist)
	}
	return except(w.walk(ctx, at, e, func(at place, e Entry, err error) error {
		if err != nil {
			return except(err, fs.ErrNotExist)
		}
		return visit(at, e)
	}), fs.SkipAll)
}

// visible reports whether a listing may show an entry, going by where it leads
// if it is a link.
func (w *workspace) visible(ctx context.Context, s sight, at place, e Entry) bool {
	if !s.shows(at) {
		return false
	}
	if e.Link && len(s.policies) > 0 {
		var err error
		at.real, err = w.backend.Resolve(ctx, at.path)
		return err == nil && s.shows(at)
	}
	return true
}
