package files

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// Outside state, parallel agents act on the same file at once, and any of them
// may be paused for days between deciding on a write and making it. So the
// thread numbers the writes to each file with a [graph.Effect], which every
// task sees at once, and each agent notes in the seen channel which of them it
// knows of. A subagent starts with what its parent knew, and hands back what
// it has learnt. A file is replaced or deleted only by an agent that knows of
// all its writes.

// seen is keyed by the digest of a file's identity.
var seen = state.Map[writeSet]("files_seen")

// A writeSet is some of the writes to a file, which count from 1.
type writeSet struct {
	Through int   `json:"through,omitempty"` // all up to this one
	Also    []int `json:"also,omitempty"`

	// Read says that some are known only from reading the file.
	Read bool `json:"read,omitempty"`
}

func (s writeSet) union(o writeSet) writeSet {
	u := writeSet{Through: max(s.Through, o.Through), Read: s.Read || o.Read}
	for _, n := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Also, o.Also)))) {
		if n == u.Through+1 {
			u.Through = n
		} else if n > u.Through {
			u.Also = append(u.Also, n)
		}
	}
	return u
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:12])
}

func (w *workspace) inState(p string) bool {
	b, _ := owner(w.backend, p)
	_, ok := b.(stateBackend)
	return ok
}

// identity returns one path for all the names of a file. On disk it is the
// host's, which also holds for another backend on the same directory.
func (w *workspace) identity(at place) string {
	switch b, p := owner(w.backend, at.real); b := b.(type) {
	case stateBackend:
		return at.real
	case *disk:
		return fold(filepath.ToSlash(filepath.Join(b.dir, p)))
	}
	return fold(at.real)
}

// A history is the writes to one file, as one call finds them. Hold the file's
// lock while using it.
type history struct {
	call   agent.ToolCall
	effect *graph.Effect // nil for a file in state, where each task has its own copy
	key    string
	known  writeSet
}

func (w *workspace) history(ctx context.Context, call agent.ToolCall, at place) (h *history, err error) {
	if h = (&history{call: call}); w.inState(at.path) {
		return h, nil
	}
	h.key = digest(w.identity(at))
	if h.effect, err = call.Task.Effect(ctx, "file "+h.key); err != nil {
		return nil, err
	}
	h.known, _ = seen.Get(call.Task, h.key)
	if strings.HasPrefix(h.effect.Detail, h.author()) { // before a crash
		h.known = h.known.union(writeSet{Also: []int{h.effect.Starts}})
	}
	return h, nil
}

func (h *history) author() string { return digest(h.call.Key(), h.call.Args) }

func (h *history) stale() bool { return h.effect != nil && h.known.Through < h.effect.Starts }

// wrote reports whether the latest write is this very call's, of file.
func (h *history) wrote(file []byte) bool {
	return h.effect != nil && h.effect.Detail == h.author()+digest(string(file))
}

// record counts the write of file that is about to be made.
func (h *history) record(file []byte) error {
	if h.effect == nil {
		return nil
	}
	if !h.wrote(file) {
		if err := h.effect.Start(h.author() + digest(string(file))); err != nil {
			return err
		}
	}
	h.remember()
	return nil
}

func (h *history) remember() {
	seen.Put(h.call.Task, h.key, h.known.union(writeSet{Also: []int{h.effect.Starts}}))
}

// openSeen opens a file for read_file, and notes which version that is.
func (w *workspace) openSeen(ctx context.Context, at place) (io.ReadCloser, error) {
	call, ok := agent.CallFrom(ctx)
	if !ok {
		return nil, errNoCall
	}
	unlock, err := w.lock(ctx, at)
	if err != nil {
		return nil, err
	}
	defer unlock()
	h, err := w.history(ctx, call, at)
	if err != nil {
		return nil, err
	}
	if h.stale() {
		seen.Put(call.Task, h.key, writeSet{Through: h.effect.Starts, Read: true})
	}
	return w.backend.Open(ctx, at.path)
}

var errUnseen = errors.New("changed by other work since you last saw it")

// spare is called before a file is replaced or deleted. It is errUnseen if that
// would destroy a write that the agent does not know of. If the agent has only
// read of one, the file is set aside first.
func (w *workspace) spare(ctx context.Context, h *history, at place) error {
	if !h.stale() && !h.known.Read {
		return nil
	}
	file, err := readAll(ctx, w.backend, at.path, maxFile)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, errIsDir), errors.Is(err, tooLarge(maxFile)):
		// What a tool wrote is no longer there.
	case err != nil:
		return err
	case h.stale():
		return fmt.Errorf("%s was %w", show(at.path), errUnseen)
	default:
		setAside(h.call, at.real, Content(file))
	}
	h.known = writeSet{Through: h.effect.Starts}
	return nil
}
