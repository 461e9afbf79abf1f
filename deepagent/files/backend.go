package files

import (
	"cmp"
	"context"
	"io"
	"io/fs"

	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/changes"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/textfile"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// A Backend stores files, with the methods Stat, Open, ReadDir, WriteFile,
// RemoveAll and Resolve.
//
// The tools build paging, editing, searching, permissions and locking on those,
// so a backend only moves bytes. The interface will not grow: any further
// ability is an optional interface beside it, which [As] finds.
type Backend = backend.Backend

// An Entry describes a file or a directory by its Name and Size, and by whether
// it is a Dir or a Link.
type Entry = backend.Entry

// A Wrapper is a backend that passes its calls on to others, and lets [As] see
// their abilities. Its method is Unwrap(path) (Backend, innerPath).
type Wrapper = backend.Wrapper

// Local is the ability of a backend, such as [Disk], that keeps its files in
// the host's file system. Its method is HostPath(path) string.
type Local = backend.Local

// As finds an optional ability of the backend that holds path, looking through
// a [Composite] and any other [Wrapper]. It returns the outermost backend that
// is a T, and that backend's own path for the file.
func As[T any](b Backend, path string) (found T, inner string, ok bool) {
	p, err := paths.Clean(path)
	if err != nil {
		return found, "", false
	}
	return backend.As[T](b, p)
}

// Channel holds the files of the [State] backend by absolute path. Write to it
// in a run's input to give the agent files, and read it from a snapshot:
//
//	in := agent.Ask("Sum up /notes.md").With(files.Channel.Of("/notes.md", "..."))
var Channel = backend.Channel

// Content is the bytes of a file in [Channel], as a string type. As JSON, text
// is a string, and anything else is {"content": "...", "encoding": "base64"}.
type Content = backend.Content

// State returns the backend that keeps files in [Channel], so that they are
// saved, forked and deleted with their thread. A directory exists while it
// holds a file. The backend works only with the context of a node or a tool.
func State() Backend { return backend.State() }

// Disk returns a backend whose root is dir, which must exist. No path or
// symbolic link leads out of it; see [os.Root]. A file is replaced atomically
// and keeps its mode. The backend holds nothing open between calls.
func Disk(dir string) Backend { return backend.Disk(dir) }

// FS returns a read-only backend over fsys, such as an [embed.FS] of skills.
// For a directory use [Disk], which also confines it.
func FS(fsys fs.FS) Backend { return backend.FS(fsys) }

// Composite returns a backend that sends each path to the route with the
// longest prefix, such as "/skills", and any other to fallback. A route's
// backend sees paths without the prefix. A nil fallback means [State].
func Composite(fallback Backend, routes map[string]Backend) Backend {
	return backend.Composite(fallback, routes)
}

// ReadText returns a file's text as read_file decodes it, with LF line ends.
// It refuses a file of more than limit bytes; zero means 10 MiB.
func ReadText(ctx context.Context, b Backend, path string, limit int64) (string, error) {
	p, err := paths.Clean(path)
	if err != nil {
		return "", err
	}
	file, err := b.Open(ctx, p)
	if err != nil {
		return "", backend.Failed("read", p, err)
	}
	defer file.Close() //nolint:errcheck // it was only read

	text, err := decodeText(file, limit)
	return text, backend.Failed("read", p, err)
}

// ShowText is [ReadText] for text that goes into the prompt of t's agent. The
// agent counts as having read this version of the file, so write_file and delete
// are refused once someone else has changed it. The caller's middleware must
// declare [Channels].
func ShowText(ctx context.Context, t *graph.Task, b Backend, path string, limit int64) (string, error) {
	at, err := locate(ctx, b, toolRead, path)
	if err != nil {
		return "", err
	}
	var text string
	var decodeErr error
	tracker := changes.Tracker{Backend: b}
	err = tracker.Read(ctx, t, at, func(file io.Reader) {
		text, decodeErr = decodeText(file, limit)
	})
	return text, backend.Failed("read", at.Path, cmp.Or(err, decodeErr))
}

// Channels returns [Channel], and those that record what agents know of files.
func Channels() []state.Channel { return append(changes.Channels(), Channel) }

// decodeText reads a file as [ReadText] describes.
func decodeText(file io.Reader, limit int64) (string, error) {
	if limit <= 0 {
		limit = backend.MaxFile
	}
	data, err := backend.ReadLimited(file, limit)
	if err != nil {
		return "", err
	}
	text, err := textfile.Decode(data)
	return textfile.WithLF(text), err
}

// List returns what is directly inside a directory, sorted by name.
func List(ctx context.Context, b Backend, dir string) ([]Entry, error) {
	p, err := paths.Clean(dir)
	if err != nil {
		return nil, err
	}
	entries, err := b.ReadDir(ctx, p)
	if err != nil {
		return nil, backend.Failed("list", p, err)
	}
	return backend.Sorted(entries), nil
}

// Write creates or replaces a file. Like [ReadText] and [List] it is for Go
// code, and is subject to no [Rule].
func Write(ctx context.Context, b Backend, path string, data []byte) error {
	p, err := paths.Clean(path)
	if err != nil {
		return err
	}
	return backend.Failed("write", p, b.WriteFile(ctx, p, data))
}
