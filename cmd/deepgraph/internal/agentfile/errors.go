package agentfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Problem is something wrong with an agent file, or missing for it.
type Problem struct {
	Path string
	Line int // It is 0 for a problem with the whole file.
	Text string
}

func (p Problem) String() string {
	if p.Line == 0 {
		return p.Path + ": " + p.Text
	}
	return fmt.Sprintf("%s:%d: %s", p.Path, p.Line, p.Text)
}

// An Error is the problems that keep an agent file from being used.
type Error struct{ Problems []Problem }

func (e *Error) Error() string {
	lines := make([]string, len(e.Problems))
	for i, p := range e.Problems {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

const maxProblems = 20

// A report collects problems, so that one attempt shows them all.
type report struct {
	path     string
	problems []Problem
}

// addf notes a problem, unless it is known or there are enough already.
func (r *report) addf(line int, format string, args ...any) {
	r.add(Problem{r.path, line, fmt.Sprintf(format, args...)})
}

// add is addf for a problem that may be in another file.
func (r *report) add(p Problem) {
	if !r.full() && !slices.Contains(r.problems, p) {
		r.problems = append(r.problems, p)
	}
}

func (r *report) full() bool { return len(r.problems) == maxProblems }

func (r *report) err() error {
	if len(r.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(r.problems, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Line, b.Line)) })
	return &Error{r.problems}
}

// suggest returns advice for a word that is not one of valid.
func suggest(word string, valid []string) string {
	near := nearest(word, valid)
	if near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	if len(valid) == 0 {
		return "there are none"
	}
	return "use one of " + abridge(valid)
}

// abridge lists names for a message, without flooding it.
func abridge(names []string) string {
	const most = 30
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// nearest returns the one of valid that word is most likely meant to be, if any.
func nearest(word string, valid []string) (best string) {
	if len(word) > 100 {
		return ""
	}
	w := fold(word)
	least := max(len(w)/3, 1) + 1
	for _, v := range valid {
		d := distance(w, fold(v))
		if d < least {
			best, least = v, d
		}
	}
	for _, v := range valid {
		if best == "" && len(w) >= 3 && strings.Contains(fold(v), w) {
			best = v
		}
	}
	return best
}

// fold returns a word without its case and separators.
func fold(s string) string {
	return strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(s))
}

// distance counts the insertions, deletions, changes and swaps from a to b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-2][j-2])
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
