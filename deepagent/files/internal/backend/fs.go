package backend

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// FS returns a read-only backend over fsys.
func FS(fsys fs.FS) Backend {
	if fsys == nil {
		return broken{errors.New("files.FS was given a nil file system")}
	}
	return tree{fsys: fsys}
}

// A tree is a read-only backend that follows links itself, so that rules are
// checked against the very path that is opened.
type tree struct {
	fsys fs.FS

	// hostNames are the root's names on the host. An absolute link may point
	// into the tree by any of them.
	hostNames []string
}

const maxLinks = 40

// ErrSpecial is the error for opening what is neither a file nor a directory.
var ErrSpecial = errors.New("it is a device, pipe or socket, not a regular file")

var (
	errEscapes = errors.New("a symbolic link leads outside the root")
	errLoop    = errors.New("too many symbolic links")
	errAlias   = errors.New("on Windows a name may not end in a dot or a space, or be a short name such as PROGRA~1")
)

// relative returns p as io/fs and os.Root take it.
func relative(p string) string { return path.Clean("." + p) }

func (t tree) Resolve(_ context.Context, p string) (string, error) {
	resolved := "/"
	rest := strings.Split(p, "/")
	links := 0
	for len(rest) > 0 {
		element := rest[0]
		rest = rest[1:]
		if element == ".." && resolved == "/" {
			return "", errEscapes
		}
		next := path.Join(resolved, element)
		if runtime.GOOS == "windows" && isAlias(path.Base(next)) {
			return "", errAlias
		}
		target, err := t.linkTarget(next)
		if err != nil {
			return "", err
		}
		if target == "" {
			resolved = next
			continue
		}

		links++
		if links > maxLinks {
			return "", errLoop
		}
		if filepath.IsAbs(target) || path.IsAbs(filepath.ToSlash(target)) {
			resolved = "/"
			target, err = t.fromRoot(target)
			if err != nil {
				return "", err
			}
		}
		rest = append(strings.Split(filepath.ToSlash(target), "/"), rest...)
	}
	return resolved, nil
}

// linkTarget returns what the link at p points to, or "" if no link is there.
func (t tree) linkTarget(p string) (string, error) {
	info, err := fs.Lstat(t.fsys, relative(p))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return "", nil
	}
	if err != nil || info.Mode()&fs.ModeSymlink == 0 {
		return "", err
	}
	return fs.ReadLink(t.fsys, relative(p))
}

// fromRoot makes an absolute path of the host relative to the tree's root.
func (t tree) fromRoot(target string) (string, error) {
	for _, root := range t.hostNames {
		rel, err := filepath.Rel(root, target)
		if err == nil && filepath.IsLocal(rel) {
			return rel, nil
		}
	}
	return "", errEscapes
}

// isAlias reports whether Windows may take name for another, which a rule
// would then miss.
func isAlias(name string) bool {
	if strings.TrimRight(name, ". ") != name {
		return true
	}
	stem, _, _ := strings.Cut(name, ".")
	digitless := strings.TrimRight(stem, "0123456789")
	return len(stem) <= 8 && digitless != stem && strings.HasSuffix(digitless, "~")
}

// follow returns the name in fsys, and the description, of what p leads to.
func (t tree) follow(ctx context.Context, p string) (string, fs.FileInfo, error) {
	p, err := t.Resolve(ctx, p)
	if err != nil {
		return "", nil, err
	}
	info, err := fs.Stat(t.fsys, relative(p))
	if errors.Is(err, syscall.ENOTDIR) {
		err = fs.ErrNotExist
	}
	return relative(p), info, err
}

func newEntry(name string, info fs.FileInfo) Entry {
	if info.IsDir() {
		return Entry{Name: name, Dir: true}
	}
	return Entry{Name: name, Size: info.Size()}
}

// checkRegular refuses, among others, a pipe, which would block whoever opens it.
func checkRegular(info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return errIsDir
	case info.Mode()&(fs.ModeDevice|fs.ModeNamedPipe|fs.ModeSocket) != 0:
		return ErrSpecial
	}
	return nil
}

func (t tree) Stat(ctx context.Context, p string) (Entry, error) {
	_, info, err := t.follow(ctx, p)
	if err != nil {
		return Entry{}, err
	}
	return newEntry(path.Base(p), info), nil
}

func (t tree) Open(ctx context.Context, p string) (io.ReadCloser, error) {
	name, info, err := t.follow(ctx, p)
	if err != nil {
		return nil, err
	}
	if err := checkRegular(info); err != nil {
		return nil, err
	}
	return t.fsys.Open(name)
}

func (t tree) ReadDir(ctx context.Context, p string) ([]Entry, error) {
	dir, info, err := t.follow(ctx, p)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, errNotDir
	}
	found, err := fs.ReadDir(t.fsys, dir)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(found))
	for i, d := range found {
		entries[i] = t.describe(ctx, dir, d)
	}
	return entries, nil
}

// describe returns the entry for d. One that cannot be described, such as a
// dangling link, is listed by name, and opening it says why.
func (t tree) describe(ctx context.Context, dir string, d fs.DirEntry) Entry {
	var info fs.FileInfo
	var err error
	isLink := d.Type()&fs.ModeSymlink != 0
	if isLink {
		_, info, err = t.follow(ctx, path.Join("/", dir, d.Name()))
	} else {
		info, err = d.Info()
	}
	e := Entry{Name: d.Name(), Dir: d.IsDir()}
	if err == nil {
		e = newEntry(d.Name(), info)
	}
	e.Link = isLink
	return e
}

func (tree) WriteFile(context.Context, string, []byte) error { return errReadOnly }
func (tree) RemoveAll(context.Context, string) error         { return errReadOnly }
