package files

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

// FS returns a read-only backend over fsys, such as an [embed.FS] of skills.
// For a directory use [Disk], which also confines it.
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
	host []string // the root's names on the host, by which a link may point into it
}

const maxLinks = 40

var (
	errEscapes = errors.New("a symbolic link leads outside the root")
	errLoop    = errors.New("too many symbolic links")
	errSpecial = errors.New("it is a device, pipe or socket, not a regular file")
	errAlias   = errors.New("on Windows a name may not end in a dot or a space, or be a short name such as PROGRA~1")
)

// name returns p as io/fs and os.Root take it.
func name(p string) string { return path.Clean("." + p) }

func (t tree) Resolve(_ context.Context, p string) (string, error) {
	at, todo := "/", strings.Split(p, "/")
	for links := 0; len(todo) > 0; {
		next := path.Join(at, todo[0])
		if todo[0] == ".." && at == "/" {
			return "", errEscapes
		}
		if todo = todo[1:]; runtime.GOOS == "windows" && isAlias(path.Base(next)) {
			return "", errAlias
		}
		info, err := fs.Lstat(t.fsys, name(next))
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			return "", err
		}
		if err != nil || info.Mode()&fs.ModeSymlink == 0 {
			at = next
			continue
		}
		if links++; links > maxLinks {
			return "", errLoop
		}
		target, err := fs.ReadLink(t.fsys, name(next))
		if err != nil {
			return "", err
		}
		if filepath.IsAbs(target) || path.IsAbs(filepath.ToSlash(target)) {
			if target, err = t.fromRoot(target); err != nil {
				return "", err
			}
			at = "/"
		}
		todo = append(strings.Split(filepath.ToSlash(target), "/"), todo...)
	}
	return at, nil
}

func (t tree) fromRoot(target string) (string, error) {
	for _, root := range t.host {
		if rel, err := filepath.Rel(root, target); err == nil && filepath.IsLocal(rel) {
			return rel, nil
		}
	}
	return "", errEscapes
}

// isAlias reports whether Windows may take name for another, which a rule
// would then miss.
func isAlias(name string) bool {
	stem, _, _ := strings.Cut(name, ".")
	digitless := strings.TrimRight(stem, "0123456789")
	return strings.TrimRight(name, ". ") != name || len(stem) <= 8 && digitless != stem && strings.HasSuffix(digitless, "~")
}

// stat returns the name and description of what p leads to.
func (t tree) stat(ctx context.Context, p string) (string, fs.FileInfo, error) {
	p, err := t.Resolve(ctx, p)
	if err != nil {
		return "", nil, err
	}
	info, err := fs.Stat(t.fsys, name(p))
	if errors.Is(err, syscall.ENOTDIR) {
		err = fs.ErrNotExist
	}
	return name(p), info, err
}

func entry(name string, info fs.FileInfo) Entry {
	if info.IsDir() {
		return Entry{Name: name, Dir: true}
	}
	return Entry{Name: name, Size: info.Size()}
}

// regular refuses, among others, a pipe, which would block whoever opens it.
func regular(info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return errIsDir
	case info.Mode()&(fs.ModeDevice|fs.ModeNamedPipe|fs.ModeSocket) != 0:
		return errSpecial
	}
	return nil
}

func (t tree) Stat(ctx context.Context, p string) (Entry, error) {
	_, info, err := t.stat(ctx, p)
	if err != nil {
		return Entry{}, err
	}
	return entry(path.Base(p), info), nil
}

func (t tree) Open(ctx context.Context, p string) (io.ReadCloser, error) {
	name, info, err := t.stat(ctx, p)
	if err == nil {
		err = regular(info)
	}
	if err != nil {
		return nil, err
	}
	return t.fsys.Open(name)
}

func (t tree) ReadDir(ctx context.Context, p string) ([]Entry, error) {
	dir, info, err := t.stat(ctx, p)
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
		// One that cannot be described, such as a dangling link, is listed by
		// name, and opening it says why.
		e, link := Entry{Name: d.Name(), Dir: d.IsDir()}, d.Type()&fs.ModeSymlink != 0
		if link {
			_, info, err = t.stat(ctx, path.Join("/", dir, d.Name()))
		} else {
			info, err = d.Info()
		}
		if err == nil {
			e = entry(d.Name(), info)
		}
		e.Link = link
		entries[i] = e
	}
	return entries, nil
}

func (tree) WriteFile(context.Context, string, []byte) error { return errReadOnly }
func (tree) RemoveAll(context.Context, string) error         { return errReadOnly }
