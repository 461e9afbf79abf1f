// Package paths checks, compares and matches the absolute POSIX paths by which
// an agent knows its files.
package paths

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// These two directories are in state whatever the backend, which may be
// read-only or somebody's own folder. Only the middleware writes to them.
const (
	Results   = "/large_tool_results"
	Conflicts = "/conflicting_versions"
)

// Reserved reports whether p is in [Results] or [Conflicts].
func Reserved(p string) bool { return Within(p, Results) || Within(p, Conflicts) }

// Kept returns the path at which the version of p with the given id is kept.
func Kept(id, p string) string { return path.Join(Conflicts, id, p) }

// Origin returns the path that [Kept] was given.
func Origin(kept string) string {
	_, rest, _ := strings.Cut(kept, Conflicts+"/")
	_, p, _ := strings.Cut(rest, "/")
	return "/" + p
}

const maxLength = 4096

// Clean returns p as a backend takes it. It refuses what a model means as a
// path on the host, instead of quietly making a file of that name.
func Clean(p string) (string, error) {
	var problem string
	switch {
	case len(p) > maxLength:
		return "", fmt.Errorf("a path may have %d bytes, and this one has %d", maxLength, len(p))
	case !printable(p):
		problem = "a control character"
	case len(p) > 2 && p[1] == ':' && (p[2] == '/' || p[2] == '\\'):
		problem = "a drive letter"
	case strings.Contains(p, `\`):
		problem = "a backslash"
	case p == "~" || strings.HasPrefix(p, "~/"):
		problem = `a leading "~"`
	case Climbs(p):
		problem = `a ".."`
	default:
		return path.Clean("/" + p), nil
	}
	return "", fmt.Errorf("the path %q has %s: write it from the root, like /notes/a.md", p, problem)
}

func printable(p string) bool {
	return utf8.ValidString(p) && !strings.ContainsFunc(p, unicode.IsControl)
}

// Climbs reports whether an element of p is "..".
func Climbs(p string) bool {
	return strings.Contains(p, "..") && slices.Contains(strings.Split(p, "/"), "..")
}

// Within reports whether p is dir or is inside it.
func Within(p, dir string) bool {
	rest, ok := strings.CutPrefix(p, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// Overlap reports whether either path is within the other.
func Overlap(a, b string) bool { return Within(a, b) || Within(b, a) }

// Inside returns what every path inside dir starts with.
func Inside(dir string) string { return strings.TrimSuffix(dir, "/") + "/" }

// Fold returns one spelling for all those that macOS or Windows would take for
// the same name.
func Fold(p string) string { return norm.NFC.String(strings.ToLower(strings.ToUpper(p))) }

// Show quotes a path that would otherwise pass for more than one line.
func Show(p string) string {
	if !printable(p) {
		return strconv.Quote(p)
	}
	return p
}

// A Place is a path as it was asked for, and where its symbolic links lead.
type Place struct{ Path, Real string }

// Join returns the place of an entry of the directory at.
func (at Place) Join(name string) Place {
	return Place{Path: path.Join(at.Path, name), Real: path.Join(at.Real, name)}
}
