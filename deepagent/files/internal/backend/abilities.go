package backend

import (
	"context"
	"slices"
)

// A Wrapper is a backend that passes its calls on to others.
type Wrapper interface {
	// Unwrap returns the backend that holds path, and that backend's path for it.
	Unwrap(path string) (Backend, string)
}

// A Local backend keeps its files in the host's file system.
type Local interface {
	// HostPath returns the host's absolute name for path. It follows no link.
	HostPath(path string) string
}

// As returns the outermost backend on the way from b to path that is a T, and
// that backend's path for it.
func As[T any](b Backend, path string) (found T, inner string, ok bool) {
	for {
		if found, ok := b.(T); ok {
			return found, path, true
		}
		wrapper, ok := b.(Wrapper)
		if !ok {
			return found, "", false
		}
		b, path = wrapper.Unwrap(path)
	}
}

// InState reports whether b keeps the file at path in the thread.
func InState(b Backend, path string) bool {
	_, _, ok := As[stateBackend](b, path)
	return ok
}

// Shared reports whether the file at path is one that both the agent and others
// could change.
func Shared(b Backend, path string) bool {
	return !ReadOnly(b, path) && !InState(b, path)
}

// ReadOnly reports whether b has the file at path from an [FS].
func ReadOnly(b Backend, path string) bool {
	_, _, ok := As[tree](b, path)
	return ok
}

// WritesOutside reports whether a write to b might change anything outside the
// thread.
func WritesOutside(b Backend) bool {
	switch b := b.(type) {
	case stateBackend, tree:
		return false
	case composite:
		return slices.ContainsFunc(b, func(r route) bool { return WritesOutside(r.backend) })
	}
	return true
}

// WriteIf writes a file unless check, which it calls as late as it can, returns
// an error. On disk and in the store, no other process's WriteIf comes between the
// two. Id names the write within its task, for [Wrote].
//
// It does not go round a user's [Wrapper], whose WriteFile must see every write.
func WriteIf(ctx context.Context, b Backend, path string, data []byte, id string, check func() error) error {
	switch b := b.(type) {
	case *disk:
		return b.writeIf(ctx, path, data, check)
	case composite:
		if b.isMountPoint(path) {
			return errIsDir
		}
		inner, rest := b.Unwrap(path)
		return WriteIf(ctx, inner, rest, data, id, check)
	}
	if s, inner, ok := As[*storeBackend](b, path); ok {
		ctx = context.WithValue(ctx, storeFile{s, inner}, condition{id, check})
		return b.WriteFile(ctx, path, data)
	}
	if err := check(); err != nil {
		return err
	}
	return b.WriteFile(ctx, path, data)
}
