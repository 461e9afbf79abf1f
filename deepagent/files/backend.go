package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
)

// A Backend stores files. Its methods are called concurrently, with clean
// absolute POSIX paths such as "/" and "/notes/a.md". For a path that does not
// exist they return an error that matches [fs.ErrNotExist]. The model reads
// their errors.
//
// The tools build paging, editing, searching, permissions and locking on these
// methods, so a backend only moves bytes. The interface will not grow: any
// further ability will be an optional one beside it.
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

var (
	errIsDir    = errors.New("it is a directory")
	errNotDir   = errors.New("a file is where a directory is needed")
	errReadOnly = fmt.Errorf("%w: it is read-only", fs.ErrPermission)
)

// ReadText returns a file's text as read_file decodes it, with LF line ends.
// It refuses a file of more than limit bytes; zero means 10 MiB.
func ReadText(ctx context.Context, b Backend, path string, limit int64) (string, error) {
	if limit <= 0 {
		limit = maxFile
	}
	p, err := clean(path)
	if err != nil {
		return "", err
	}
	data, err := readAll(ctx, b, p, limit)
	if err != nil {
		return "", failed("read", p, err)
	}
	text, err := decode(data)
	return withLF(text), failed("read", p, err)
}

// List returns what is directly inside a directory, sorted by name.
func List(ctx context.Context, b Backend, dir string) ([]Entry, error) {
	p, err := clean(dir)
	if err != nil {
		return nil, err
	}
	entries, err := b.ReadDir(ctx, p)
	if err != nil {
		return nil, failed("list", p, err)
	}
	return sorted(entries), nil
}

// sorted copies, since a backend may hand out a slice that it keeps.
func sorted(entries []Entry) []Entry {
	entries = slices.Clone(entries)
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries
}

// Write creates or replaces a file. Like [ReadText] and [List] it is for Go
// code, and is subject to no [Rule].
func Write(ctx context.Context, b Backend, path string, data []byte) error {
	p, err := clean(path)
	if err != nil {
		return err
	}
	return failed("write", p, b.WriteFile(ctx, p, data))
}

// tooLarge is the error for a file of more than so many bytes.
type tooLarge int64

func (n tooLarge) Error() string { return fmt.Sprintf("it is over the limit of %d bytes", int64(n)) }

func readAll(ctx context.Context, b Backend, path string, limit int64) ([]byte, error) {
	f, err := b.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // it was only read
	data, err := io.ReadAll(io.LimitReader(f, max(limit, limit+1)))
	if int64(len(data)) > limit {
		return nil, tooLarge(limit)
	}
	return data, err
}

// failed names the path that the caller knows, in place of the backend's own.
func failed(op, path string, err error) error {
	if err == nil {
		return nil
	}
	if e, ok := err.(*fs.PathError); ok { //nolint:errorlint // a wrapped one has context to keep
		if err = e.Err; errors.Is(err, fs.ErrNotExist) {
			err = fs.ErrNotExist // worded alike on every system
		}
	}
	return fmt.Errorf("cannot %s %s: %w", op, show(path), err)
}

// A broken backend was given bad settings. [New] reports it.
type broken struct{ err error }

func (b broken) Stat(context.Context, string) (Entry, error)         { return Entry{}, b.err }
func (b broken) Open(context.Context, string) (io.ReadCloser, error) { return nil, b.err }
func (b broken) ReadDir(context.Context, string) ([]Entry, error)    { return nil, b.err }
func (b broken) WriteFile(context.Context, string, []byte) error     { return b.err }
func (b broken) RemoveAll(context.Context, string) error             { return b.err }
func (b broken) Resolve(context.Context, string) (string, error)     { return "", b.err }
