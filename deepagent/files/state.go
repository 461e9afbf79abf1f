package files

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// Channel holds the files of the [State] backend by absolute path. Write to it
// in a run's input to give the agent files, and read it from a snapshot:
//
//	in := agent.Ask("Sum up /notes.md").With(files.Channel.Of("/notes.md", "..."))
var Channel = state.Map[Content]("files")

// Content is the bytes of a file in [Channel]. As JSON, text is a string, and
// anything else is {"content": "...", "encoding": "base64"}.
type Content string

type encoded struct {
	Content  *string `json:"content"`
	Encoding string  `json:"encoding"`
}

// MarshalJSON implements [json.Marshaler].
func (c Content) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(c)) && !strings.Contains(string(c), "\x00") {
		return json.Marshal(string(c))
	}
	return json.Marshal(encoded{new(base64.StdEncoding.EncodeToString([]byte(c))), "base64"})
}

// UnmarshalJSON implements [json.Unmarshaler]. It also takes the object form
// with the encoding "utf-8" or none, which is what Deep Agents clients send.
func (c *Content) UnmarshalJSON(data []byte) error {
	if len(data) == 0 || data[0] != '{' {
		return json.Unmarshal(data, (*string)(c))
	}
	var e encoded
	switch err := json.Unmarshal(data, &e); {
	case err != nil:
		return err
	case e.Content == nil:
		return errors.New(`a file must be a string, or an object with "content"`)
	case e.Encoding == "" || e.Encoding == "utf-8":
		*c = Content(*e.Content)
		return nil
	case e.Encoding != "base64":
		return fmt.Errorf(`a file's encoding must be "utf-8" or "base64", not %q`, e.Encoding)
	}
	raw, err := base64.StdEncoding.DecodeString(*e.Content)
	*c = Content(raw)
	return err
}

// State returns the backend that keeps files in [Channel], so that they are
// saved, forked and deleted with their thread. A directory exists while it
// holds a file. The backend works only with the context of a node or a tool.
func State() Backend { return stateBackend{} }

// A stateBackend is the part of Channel under a prefix. A composite sets the
// prefix to the one it strips, so a file's key is the path that the agent sees.
type stateBackend struct{ prefix string }

var errNoTask = errors.New("files in state can be reached only with the context of a node or a tool: elsewhere use files.Channel")

func (s stateBackend) locate(ctx context.Context, p string) (t *graph.Task, key string, err error) {
	if t = graph.TaskFrom(ctx); t == nil {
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
	if p == "/" || holdsFiles(t, key) {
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
	if p == "/" || holdsFiles(t, key) {
		return nil, errIsDir
	}
	return nil, fs.ErrNotExist
}

func (s stateBackend) ReadDir(ctx context.Context, p string) (entries []Entry, err error) {
	t, key, err := s.locate(ctx, p)
	if err != nil {
		return nil, err
	}
	if entries = children(t, inside(key)); len(entries) > 0 || p == "/" {
		return entries, nil
	}
	if _, ok := Channel.Get(t, key); ok {
		return nil, errNotDir
	}
	return nil, fs.ErrNotExist
}

// keysFrom is a variable so that a test can count the keys that are visited.
var keysFrom = Channel.From

// children returns the entries of the directory whose keys start with prefix.
// It visits one key of each subdirectory, and seeks past the rest.
func children(r state.Reader, prefix string) (entries []Entry) {
	for next := prefix; next != ""; {
		from := next
		next = ""
		for key, content := range keysFrom(r, from) {
			rest, ok := strings.CutPrefix(key, prefix)
			if !ok {
				break
			}
			if name, _, isDir := strings.Cut(rest, "/"); isDir {
				entries, next = append(entries, Entry{Name: name, Dir: true}), prefix+name+afterSlash
				break
			}
			entries = append(entries, Entry{Name: rest, Size: int64(len(content))})
		}
	}
	return entries
}

// afterSlash is the byte that follows "/".
const afterSlash = "0"

func (s stateBackend) WriteFile(ctx context.Context, p string, data []byte) error {
	t, key, err := s.locate(ctx, p)
	switch {
	case err != nil:
		return err
	case len(data) > maxFile:
		return tooLarge(maxFile)
	case p == "/" || holdsFiles(t, key):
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
	if !holdsFiles(t, key) {
		return fs.ErrNotExist
	}
	for k := range Channel.Prefix(t, inside(key)) {
		Channel.Delete(t, k)
	}
	return nil
}

func (stateBackend) Resolve(_ context.Context, p string) (string, error) { return p, nil }

func holdsFiles(r state.Reader, dir string) bool {
	for range Channel.Prefix(r, inside(dir)) {
		return true
	}
	return false
}
