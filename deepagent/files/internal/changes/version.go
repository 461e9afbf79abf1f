package changes

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/graph"
)

// A version names what is at a path. For a file it is the digest of its content.
// For one that is too large to digest, or unreadable, it is a stamp instead,
// made of its size and time.
type version string

const (
	absent    version = "absent"
	directory version = "directory"
)

const stampPrefix = "stamp "

func (v version) isStamp() bool { return strings.HasPrefix(string(v), stampPrefix) }

func versionOf(content []byte) version {
	h := sha256.New()
	h.Write(content)
	return version(sum(h))
}

// Digest returns a short name for a list of strings.
func Digest(parts ...string) string { return string(versionOf([]byte(strings.Join(parts, "\x00")))) }

func sum(h hash.Hash) string { return hex.EncodeToString(h.Sum(nil)[:12]) }

// A file is a shared path, as one task finds it.
type file struct {
	*Tracker
	task *graph.Task
	at   paths.Place
	// key starts the keys of the file's views.
	key string
}

func (tr *Tracker) file(t *graph.Task, at paths.Place) file {
	// Two files that differ in case must not share a view, where there can be two.
	name := tr.hostName(at)
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		name = paths.Fold(name)
	}
	return file{Tracker: tr, task: t, at: at, key: Digest(name) + "@"}
}

// hostName returns the host's name for a local file, which also holds for
// another backend on the same directory. Any other file goes by its real path.
func (tr *Tracker) hostName(at paths.Place) string {
	if local, p, ok := backend.As[backend.Local](tr.Backend, at.Real); ok {
		return filepath.ToSlash(local.HostPath(p))
	}
	return at.Real
}

// Identity returns one path for all the names that a file might have.
func (tr *Tracker) Identity(at paths.Place) string {
	if backend.InState(tr.Backend, at.Real) {
		return at.Real
	}
	return paths.Fold(tr.hostName(at))
}

// stamp returns the version of a file that cannot be digested.
func (f file) stamp(size int64) version {
	var modified int64
	if local, p, ok := backend.As[backend.Local](f.Backend, f.at.Real); ok {
		info, err := os.Stat(local.HostPath(p))
		if err == nil {
			modified = info.ModTime().UnixNano()
		}
	}
	return version(fmt.Sprint(stampPrefix, size, modified))
}

// version returns the version that the file is at.
func (f file) version(ctx context.Context) (version, error) {
	v, err := f.read(ctx, func(io.Reader) {})
	if v != "" {
		return v, nil
	}
	return "", err
}

// isAt reports whether the file is at the version v.
func (f file) isAt(ctx context.Context, v version) (bool, error) {
	now, err := f.version(ctx)
	if err != nil || now == v || !now.isStamp() || v.isStamp() {
		return now == v, err
	}
	// The file is larger than its backend says, or has grown past the limit.
	content, err := backend.ReadAll(ctx, f.Backend, f.at.Path, backend.MaxFile)
	return err == nil && versionOf(content) == v, nil
}

// read gives the file's content to use, and returns the version of that very
// content. If the file cannot be opened, it returns the error, and also a
// version if it can tell one.
func (f file) read(ctx context.Context, use func(io.Reader)) (version, error) {
	e, err := f.Backend.Stat(ctx, f.at.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return absent, err
	}
	if err != nil {
		return "", err
	}
	stamp := f.stamp(e.Size)
	content, err := f.Backend.Open(ctx, f.at.Path)
	switch {
	case err == nil:
	case e.Dir:
		return directory, err
	case errors.Is(err, fs.ErrNotExist):
		return absent, err
	case errors.Is(err, fs.ErrPermission) || errors.Is(err, backend.ErrSpecial):
		return stamp, err
	default:
		return "", err
	}
	defer content.Close() //nolint:errcheck // it was only read

	if e.Size > backend.MaxFile {
		use(content)
		return stamp, nil
	}
	digest := &countingHash{Hash: sha256.New()}
	use(io.TeeReader(content, digest))
	// One byte more than is left shows whether the file ends where it should.
	if _, err := io.Copy(digest, io.LimitReader(content, e.Size-digest.size+1)); err != nil {
		return "", err
	}
	if digest.size > e.Size {
		return stamp, nil
	}
	return version(sum(digest)), nil
}

// A countingHash also counts the bytes that it is given.
type countingHash struct {
	hash.Hash
	size int64
}

func (h *countingHash) Write(p []byte) (int, error) {
	h.size += int64(len(p))
	return h.Hash.Write(p)
}

// A removal is all that deleting a path would remove.
type removal struct {
	files []fileVersion
	// tree stands for all the names and all the content.
	tree version
}

// A fileVersion is a file and the version that it was found at.
type fileVersion struct {
	file
	now version
}

// survey returns all that deleting the path would remove.
func (f file) survey(ctx context.Context) (removal, error) {
	var r removal
	tree := sha256.New()
	err := backend.WalkRemoval(ctx, f.Backend, f.at, func(at paths.Place, e backend.Entry) error {
		fmt.Fprintf(tree, "%q\n", at.Real)
		if e.Dir || e.Link {
			return nil
		}
		inner := f.file(f.task, at)
		now, err := inner.version(ctx)
		fmt.Fprintln(tree, now)
		r.files = append(r.files, fileVersion{inner, now})
		return err
	})
	r.tree = version(sum(tree))
	return r, err
}
