package backend

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// Channel holds the files of the [State] backend by absolute path.
var Channel = state.Map[Content]("files")

// State returns the backend that keeps files in [Channel].
func State() Backend { return stateBackend{} }

// A stateBackend is the part of Channel under a prefix. A composite sets the
// prefix to the one it strips, so a file's key is the path that the agent sees.
type stateBackend struct{ prefix string }

var errNoTask = errors.New("files in state can be reached only with the context of a node or a tool: elsewhere use files.Channel")

// locate returns the task whose state holds the files, and the key for p.
func (s stateBackend) locate(ctx context.Context, p string) (*graph.Task, string, error) {
	t := graph.TaskFrom(ctx)
	if t == nil {
		return nil, "", errNoTask
	}
	return t, path.Join(s.prefix, p), nil
}

func (s stateBackend) Stat(ctx context.Context, p string) (Entry, error) {
	t, key, err := s.locate(ctx, p)
	if err != nil {
		return Entry{}, err
	}
	if c, ok := Channel.Get(t, key); ok {
		return Entry{Name: path.Base(p), Size: int64(len(c))}, nil
	}
	if p == "/" || HoldsFiles(t, key) {
		return Entry{Name: path.Base(p), Dir: true}, nil
	}
	return Entry{}, fs.ErrNotExist
}

func (s stateBackend) Open(ctx context.Context, p string) (io.ReadCloser, error) {
	t, key, err := s.locate(ctx, p)
	if err != nil {
		return nil, err
	}
	if c, ok := Channel.Get(t, key); ok {
		return io.NopCloser(strings.NewReader(string(c))), nil
	}
	if p == "/" || HoldsFiles(t, key) {
		return nil, errIsDir
	}
	return nil, fs.ErrNotExist
}

func (s stateBackend) ReadDir(ctx context.Context, p string) ([]Entry, error) {
	t, key, err := s.locate(ctx, p)
	if err != nil {
		return nil, err
	}
	entries := children(t, paths.Inside(key))
	if len(entries) > 0 || p == "/" {
		return entries, nil
	}
	if _, ok := Channel.Get(t, key); ok {
		return nil, errNotDir
	}
	return nil, fs.ErrNotExist
}

// keysFrom is a variable so that a test can count the keys that are visited.
var keysFrom = Channel.From

// afterSlash is the byte that follows "/". A directory's name with this added
// sorts just after every key inside the directory.
const afterSlash = "0"

// children returns the entries of the directory whose keys start with prefix.
// It visits one key of each subdirectory, and seeks past the rest.
func children(r state.Reader, prefix string) []Entry {
	var entries []Entry
	next := prefix
	for next != "" {
		from := next
		next = ""
		for key, content := range keysFrom(r, from) {
			rest, ok := strings.CutPrefix(key, prefix)
			if !ok {
				break
			}
			name, _, isDir := strings.Cut(rest, "/")
			if isDir {
				entries = append(entries, Entry{Name: name, Dir: true})
				next = prefix + name + afterSlash
				break
			}
			entries = append(entries, Entry{Name: name, Size: int64(len(content))})
		}
	}
	return entries
}

func (s stateBackend) WriteFile(ctx context.Context, p string, data []byte) error {
	t, key, err := s.locate(ctx, p)
	switch {
	case err != nil:
		return err
	case len(data) > MaxFile:
		return TooLarge(MaxFile)
	case p == "/" || HoldsFiles(t, key):
		return errIsDir
	}
	for dir := path.Dir(key); dir != "/"; dir = path.Dir(dir) {
		if _, ok := Channel.Get(t, dir); ok {
			return errNotDir
		}
	}
	Channel.Put(t, key, Content(data))
	return nil
}

func (s stateBackend) RemoveAll(ctx context.Context, p string) error {
	t, key, err := s.locate(ctx, p)
	if err != nil {
		return err
	}
	if _, ok := Channel.Get(t, key); ok {
		Channel.Delete(t, key)
		return nil
	}
	if !HoldsFiles(t, key) {
		return fs.ErrNotExist
	}
	for inner := range Channel.Prefix(t, paths.Inside(key)) {
		Channel.Delete(t, inner)
	}
	return nil
}

func (stateBackend) Resolve(_ context.Context, p string) (string, error) { return p, nil }

// HoldsFiles reports whether Channel has a file inside dir.
func HoldsFiles(r state.Reader, dir string) bool {
	for range Channel.Prefix(r, paths.Inside(dir)) {
		return true
	}
	return false
}
