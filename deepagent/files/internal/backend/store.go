package backend

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/store"
)

// A storeBackend keeps each file as an item whose key is its path. A directory exists
// while it holds a file.
type storeBackend struct {
	// These are one namespace. It is read in either form of [Content], and written in the
	// one that LangGraph's clients expect of an item.
	files   store.Space[Content]
	objects store.Space[encodedContent]
}

// UserStore returns the backend for the files of the run's principal.
func UserStore(labels []string) Backend {
	return checked("UserStore", &storeBackend{store.User[Content](labels...), store.User[encodedContent](labels...)})
}

// AgentStore returns the backend for files that all runs share.
func AgentStore(labels []string) Backend {
	labels = append([]string{"agent"}, labels...)
	return checked("AgentStore", &storeBackend{store.At[Content](labels...), store.At[encodedContent](labels...)})
}

func checked(name string, s *storeBackend) Backend {
	if _, err := s.files.For("anyone").Namespace(context.Background()); err != nil {
		return broken{fmt.Errorf("files.%s: %w", name, err)}
	}
	return s
}

// get returns the file at p, or nil.
func (s *storeBackend) get(ctx context.Context, p string) (*Content, error) {
	item, err := s.files.Get(ctx, p)
	if err != nil {
		return nil, Ignore(err, checkpoint.ErrNotFound)
	}
	return &item.Value, nil
}

func (s *storeBackend) isDir(ctx context.Context, p string) (bool, error) {
	for item, err := range s.files.List(ctx, paths.Inside(p)) {
		return true, listingError(item, err)
	}
	return p == "/", nil
}

// listingError returns err unless it is about one item, which is then listed as empty.
// Opening it gives the error.
func listingError(item store.Item[Content], err error) error {
	if item.Key != "" {
		return nil
	}
	return err
}

// lookUp returns the file at p, or nil if p is a directory.
func (s *storeBackend) lookUp(ctx context.Context, p string) (*Content, error) {
	content, err := s.get(ctx, p)
	if content != nil || err != nil {
		return content, err
	}
	isDir, err := s.isDir(ctx, p)
	if err == nil && !isDir {
		err = fs.ErrNotExist
	}
	return nil, err
}

func (s *storeBackend) Stat(ctx context.Context, p string) (Entry, error) {
	content, err := s.lookUp(ctx, p)
	switch {
	case err != nil:
		return Entry{}, err
	case content == nil:
		return Entry{Name: path.Base(p), Dir: true}, nil
	}
	return Entry{Name: path.Base(p), Size: int64(len(*content))}, nil
}

func (s *storeBackend) Open(ctx context.Context, p string) (io.ReadCloser, error) {
	content, err := s.lookUp(ctx, p)
	switch {
	case err != nil:
		return nil, err
	case content == nil:
		return nil, errIsDir
	}
	return io.NopCloser(strings.NewReader(string(*content))), nil
}

func (s *storeBackend) ReadDir(ctx context.Context, p string) ([]Entry, error) {
	var entries []Entry
	listed := map[string]bool{}
	for item, err := range s.files.List(ctx, paths.Inside(p)) {
		if err := listingError(item, err); err != nil {
			return nil, err
		}
		name, _, isDir := strings.Cut(strings.TrimPrefix(item.Key, paths.Inside(p)), "/")
		if listed[name] || path.Clean(item.Key) != item.Key || name == "" { // Other code may have chosen the key.
			continue
		}
		listed[name] = true
		e := Entry{Name: name, Dir: isDir}
		if !isDir {
			e.Size = int64(len(item.Value))
		}
		entries = append(entries, e)
	}
	if len(entries) > 0 {
		return entries, nil
	}
	content, err := s.lookUp(ctx, p)
	if content != nil {
		return nil, errNotDir
	}
	return nil, err
}

// A storeFile is the key under which a context holds the [condition] of a write to that
// file. The context carries it through a user's [Wrapper].
type storeFile struct {
	backend *storeBackend
	path    string
}

// A condition has the arguments of [WriteIf].
type condition struct {
	id    string
	check func() error
}

// timeLeft returns the TTL that keeps a file's time of expiry, which is zero if it has none.
func timeLeft(expires time.Time) time.Duration {
	if expires.IsZero() {
		return 0
	}
	return max(time.Until(expires), time.Microsecond)
}

func (s *storeBackend) WriteFile(ctx context.Context, p string, data []byte) error {
	if err := s.checkPlace(ctx, p); err != nil {
		return err
	}
	value := Content(data).object()
	c, conditional := ctx.Value(storeFile{s, p}).(condition)
	for {
		old, err := s.files.Get(ctx, p)
		if err := Ignore(err, checkpoint.ErrNotFound); err != nil {
			return err
		}
		if !conditional {
			return s.objects.Put(ctx, p, value, store.Options{TTL: timeLeft(old.Expires), Repeat: true})
		}
		if err := c.check(); err != nil {
			return err
		}
		err = s.objects.Put(ctx, p, value, store.Options{TTL: timeLeft(old.Expires), IfVersion: &old.Version, Step: c.id})
		if !errors.Is(err, checkpoint.ErrVersion) {
			return err
		}
	}
}

// checkPlace returns why p cannot be a file, if it cannot.
func (s *storeBackend) checkPlace(ctx context.Context, p string) error {
	isDir, err := s.isDir(ctx, p)
	switch {
	case err != nil:
		return err
	case isDir:
		return errIsDir
	}
	for dir := path.Dir(p); dir != "/"; dir = path.Dir(dir) {
		content, err := s.get(ctx, dir)
		switch {
		case err != nil:
			return err
		case content != nil:
			return errNotDir
		}
	}
	return nil
}

func (s *storeBackend) RemoveAll(ctx context.Context, p string) error {
	var keys []string
	for item, err := range s.files.List(ctx, p) {
		if err := listingError(item, err); err != nil {
			return err
		}
		if paths.Within(item.Key, p) {
			keys = append(keys, item.Key)
		}
	}
	if len(keys) == 0 {
		return fs.ErrNotExist
	}
	for _, key := range keys {
		if err := s.files.Delete(ctx, key, store.Options{Repeat: true}); err != nil {
			return err
		}
	}
	return nil
}

func (*storeBackend) Resolve(_ context.Context, p string) (string, error) { return p, nil }

// InStore reports whether b keeps the file at path in the store.
func InStore(b Backend, path string) bool {
	_, _, ok := As[*storeBackend](b, path)
	return ok
}

// UsesStore reports whether b is known to keep any file in the store.
func UsesStore(b Backend) bool {
	switch b := b.(type) {
	case composite:
		return slices.ContainsFunc(b, func(r route) bool { return UsesStore(r.backend) })
	case Wrapper:
		inner, _ := b.Unwrap("/")
		return UsesStore(inner)
	}
	return InStore(b, "/")
}

// Namespace returns the store's namespace for the file at path, or nil if it has none.
func Namespace(ctx context.Context, b Backend, path string) []string {
	s, _, ok := As[*storeBackend](b, path)
	if !ok {
		return nil
	}
	labels, _ := s.files.Namespace(ctx) // Using the file meets the same error.
	return labels
}

// Wrote reports whether the task of ctx has made the [WriteIf] with the given id, to a
// file in the store.
func Wrote(ctx context.Context, b Backend, path, id string) (bool, error) {
	s, inner, ok := As[*storeBackend](b, path)
	if !ok {
		return false, nil
	}
	return s.files.Wrote(ctx, inner, id)
}
