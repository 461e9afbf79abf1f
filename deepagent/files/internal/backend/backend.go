// Package backend holds the places where an agent's files are stored. It knows
// nothing of tools or rules. Package files gives its names to users.
package backend

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
)

// A Backend stores files. Its methods are called concurrently, with clean
// absolute POSIX paths such as "/" and "/notes/a.md". For a path that does not
// exist they return an error that matches [fs.ErrNotExist]. The model reads
// their errors.
type Backend interface {
	// Stat describes a file or directory, following links.
	Stat(ctx context.Context, path string) (Entry, error)

	// Open returns a file's content. The caller may read only its start.
	Open(ctx context.Context, path string) (io.ReadCloser, error)

	// ReadDir returns what is directly inside a directory, in any order.
	ReadDir(ctx context.Context, path string) ([]Entry, error)

	// WriteFile creates or replaces a file, and creates its directories. A
	// reader must see all of the old content or all of the new.
	WriteFile(ctx context.Context, path string, data []byte) error

	// RemoveAll removes a file, a link, or a directory with all that it holds.
	RemoveAll(ctx context.Context, path string) error

	// Resolve returns where path leads once links are followed, whether or not
	// anything is there. A backend without links returns path.
	Resolve(ctx context.Context, path string) (string, error)
}

// An Entry describes a file or a directory.
type Entry struct {
	Name string // the last element of its path
	Size int64  // of a file, in bytes
	Dir  bool   // it is a directory, or a link to one
	Link bool   // it is a symbolic link
}

// MaxFile limits a file that is held whole. Even if JSON escapes every byte,
// it fits in one write to a channel.
const MaxFile = 10 << 20

var (
	errIsDir    = errors.New("it is a directory")
	errNotDir   = errors.New("a file is where a directory is needed")
	errReadOnly = fmt.Errorf("%w: it is read-only", fs.ErrPermission)
)

// TooLarge is the error for a file of more than so many bytes.
type TooLarge int64

func (n TooLarge) Error() string { return fmt.Sprintf("it is over the limit of %d bytes", int64(n)) }

// ReadAll returns the content of a file of at most limit bytes.
func ReadAll(ctx context.Context, b Backend, path string, limit int64) ([]byte, error) {
	f, err := b.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // it was only read

	return ReadLimited(f, limit)
}

// ReadLimited returns all of f, or [TooLarge] if that is over limit bytes.
func ReadLimited(f io.Reader, limit int64) ([]byte, error) {
	oneMore := max(limit, limit+1) // The sum may overflow.
	data, err := io.ReadAll(io.LimitReader(f, oneMore))
	if int64(len(data)) > limit {
		return nil, TooLarge(limit)
	}
	return data, err
}

// Sorted returns entries in order of name. It copies them, since a backend may
// hand out a slice that it keeps.
func Sorted(entries []Entry) []Entry {
	entries = slices.Clone(entries)
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries
}

// Failed explains err by the path that the caller knows, in place of the
// backend's own. It returns nil if err is nil.
func Failed(verb, path string, err error) error {
	if err == nil {
		return nil
	}
	if e, ok := err.(*fs.PathError); ok { //nolint:errorlint // a wrapped one has context to keep
		err = e.Err
		if errors.Is(err, fs.ErrNotExist) {
			err = fs.ErrNotExist // This is worded alike on every system.
		}
	}
	return fmt.Errorf("cannot %s %s: %w", verb, paths.Show(path), err)
}

// Err returns the mistake in the settings that b was made with, if any.
func Err(b Backend) error {
	bad, _ := b.(broken)
	return bad.err
}

// A broken backend was given bad settings, and fails every call.
type broken struct{ err error }

func (b broken) Stat(context.Context, string) (Entry, error)         { return Entry{}, b.err }
func (b broken) Open(context.Context, string) (io.ReadCloser, error) { return nil, b.err }
func (b broken) ReadDir(context.Context, string) ([]Entry, error)    { return nil, b.err }
func (b broken) WriteFile(context.Context, string, []byte) error     { return b.err }
func (b broken) RemoveAll(context.Context, string) error             { return b.err }
func (b broken) Resolve(context.Context, string) (string, error)     { return "", b.err }
