package files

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

const maxPath = 4096

// clean returns p as a backend takes it. It refuses what a model means as a
// path on the host, instead of quietly making a file of that name.
func clean(p string) (string, error) {
	var problem string
	switch {
	case len(p) > maxPath:
		return "", fmt.Errorf("a path may have %d bytes, and this one has %d", maxPath, len(p))
	case strings.ContainsFunc(p, unicode.IsControl) || !utf8.ValidString(p):
		problem = "a control character"
	case len(p) > 2 && p[1] == ':' && (p[2] == '/' || p[2] == '\\'):
		problem = "a drive letter"
	case strings.Contains(p, `\`):
		problem = "a backslash"
	case p == "~" || strings.HasPrefix(p, "~/"):
		problem = `a leading "~"`
	case climbs(p):
		problem = `a ".."`
	default:
		return path.Clean("/" + p), nil
	}
	return "", fmt.Errorf("the path %q has %s: write it from the root, like /notes/a.md", p, problem)
}

func climbs(p string) bool {
	return strings.Contains(p, "..") && slices.Contains(strings.Split(p, "/"), "..")
}

// within reports whether p is dir or is inside it.
func within(p, dir string) bool {
	rest, ok := strings.CutPrefix(p, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// inside returns what every path inside dir starts with.
func inside(dir string) string { return strings.TrimSuffix(dir, "/") + "/" }

// fold returns one spelling for all those that macOS or Windows would take for
// the same name.
func fold(p string) string { return norm.NFC.String(strings.ToLower(strings.ToUpper(p))) }

// show quotes a path that would otherwise pass for more than one line.
func show(p string) string {
	if strings.ContainsFunc(p, unicode.IsControl) || !utf8.ValidString(p) {
		return strconv.Quote(p)
	}
	return p
}
