package files

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/deepgraph-go/deepgraph/graph"
)

type lsArgs struct {
	Path string `json:"path,omitempty" jsonschema:"description=The directory (default /)"`
}

type globArgs struct {
	Pattern string `json:"pattern" jsonschema:"minLength=1"`
	Path    string `json:"path,omitempty" jsonschema:"description=The directory to search (default /)"`
}

type grepArgs struct {
	Pattern    string `json:"pattern" jsonschema:"minLength=1"`
	Path       string `json:"path,omitempty" jsonschema:"description=The file or directory to search (default /)"`
	Glob       string `json:"glob,omitempty" jsonschema:"description=Search only files that match this pattern"`
	OutputMode string `json:"output_mode,omitempty" jsonschema:"description=List the files (default) or the matching lines or how many match in each file,enum=files_with_matches,enum=content,enum=count"`
	MaxCount   int    `json:"max_count,omitempty" jsonschema:"description=Stop after this many matches (default 1000),minimum=1"`
}

const (
	searchTime     = 15 * time.Second
	defaultMatches = 1000
	snippetMargin  = 200 // bytes shown on each side of a match
	maxSkipsNamed  = 3
	smallFile      = 64 << 10
)

// A report is the result of a listing or a search.
type report struct {
	room    int
	lines   []string
	stopped string // why it is incomplete
	skipped []error
}

func (w *workspace) newReport() *report { return &report{room: w.maxResult - footerRoom} }

// add returns fs.SkipAll once the report is full.
func (r *report) add(line string) error {
	if r.room -= len(line) + 1; r.room < 0 {
		r.stopped = "there is too much to show"
		return fs.SkipAll
	}
	r.lines = append(r.lines, line)
	return nil
}

func (r *report) text(ifEmpty string) string {
	lines := r.lines
	if len(lines) == 0 {
		lines = []string{ifEmpty}
	}
	if r.stopped != "" {
		lines = append(lines, fmt.Sprintf("[Stopped early: %s. Narrow the search to see the rest.]", r.stopped))
	}
	named := 0
	for _, err := range r.skipped[:min(len(r.skipped), maxSkipsNamed)] {
		if note := fmt.Sprintf("[Skipped: %v.]", err); len(note) < r.room {
			lines, r.room, named = append(lines, note), r.room-len(note)-1, named+1
		}
	}
	if n := len(r.skipped) - named; n > 0 {
		lines = append(lines, fmt.Sprintf("[Skipped %d more that are binary or unreadable.]", n))
	}
	return strings.Join(lines, "\n")
}

// survey finds where a listing or search starts, and what it may show.
func (w *workspace) survey(ctx context.Context, tool, given string) (place, sight, error) {
	t := graph.TaskFrom(ctx)
	if t == nil {
		return place{}, sight{}, errNoCall
	}
	base, err := w.locate(ctx, tool, given)
	return base, sightFrom(t, base), err
}

func (w *workspace) ls(ctx context.Context, args lsArgs) (string, error) {
	dir, s, err := w.survey(ctx, toolLs, args.Path)
	if err != nil {
		return "", err
	}
	entries, err := w.list(ctx, dir.path)
	if err != nil {
		return "", failed("list", dir.path, err)
	}
	r := w.newReport()
	for _, e := range entries {
		at := dir.join(e.Name)
		if !w.visible(ctx, s, at, e) {
			continue
		}
		line := show(at.path) + "/"
		if !e.Dir {
			line = fmt.Sprintf("%s (%s)", show(at.path), count(int(e.Size), "byte"))
		}
		if r.add(line) != nil {
			break
		}
	}
	return r.text("[The directory is empty.]"), nil
}

// find calls visit with each visible file at or inside a path that matches
// pattern. It gives up after searchTime, and says so in r.
func (w *workspace) find(ctx context.Context, tool, given, pattern string, r *report, visit func(context.Context, string) error) error {
	base, s, err := w.survey(ctx, tool, given)
	if err != nil {
		return err
	}
	if !doublestar.ValidatePattern(pattern) || climbs(pattern) {
		return fmt.Errorf(`%q is not a valid glob pattern: check its brackets and braces, and leave out ".."`, pattern)
	}
	root, err := w.backend.Stat(ctx, base.path)
	if err != nil {
		if !s.shows(base) {
			return nil // as if it were there and hidden
		}
		return failed("search", base.path, err)
	}
	root.Link = false
	m := newMatcher(base.path, pattern)
	limited, cancel := context.WithTimeout(ctx, searchTime)
	defer cancel()
	err = w.walk(limited, base, root, func(at place, e Entry, err error) error {
		switch {
		case err != nil:
		case e.Dir && (!s.enters(at) || at != base && (e.Name == ".git" || !m.mayHold(at.path))):
			return fs.SkipDir
		case !e.Dir && m.matches(at.path) && w.visible(limited, s, at, e):
			err = visit(limited, at.path)
		}
		if err == nil || errors.Is(err, fs.SkipAll) || limited.Err() != nil {
			return err
		}
		if err = failed("search", at.path, err); at == base {
			return err
		}
		if s.shows(at) {
			r.skipped = append(r.skipped, err)
		}
		return nil
	})
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		r.stopped = "it took over " + searchTime.String()
		return nil
	}
	return except(err, fs.SkipAll)
}

// A matcher applies a glob pattern to the paths under base.
type matcher struct {
	base, pattern string
	byName        bool
}

func newMatcher(base, pattern string) matcher {
	m := matcher{base: strings.TrimSuffix(base, "/"), byName: !strings.Contains(pattern, "/")}
	// An absolute pattern that repeats the base means what it says.
	m.pattern = path.Join("/", strings.TrimPrefix(pattern, inside(base)))
	return m
}

func (m matcher) matches(p string) bool {
	if m.byName {
		return doublestar.MatchUnvalidated(m.pattern, "/"+path.Base(p))
	}
	return doublestar.MatchUnvalidated(m.pattern, p[len(m.base):])
}

func (m matcher) mayHold(dir string) bool { return m.byName || reaches(m.pattern, dir[len(m.base):]) }

func (w *workspace) glob(ctx context.Context, args globArgs) (string, error) {
	r := w.newReport()
	err := w.find(ctx, toolGlob, args.Path, args.Pattern, r, func(_ context.Context, p string) error { return r.add(show(p)) })
	return r.text("[No files match.]"), err
}

func (w *workspace) grep(ctx context.Context, args grepArgs) (string, error) {
	if strings.ContainsAny(args.Pattern, "\r\n") {
		return "", errors.New("grep matches within one line, and the pattern has a line break")
	}
	r, limit, found := w.newReport(), cmp.Or(args.MaxCount, defaultMatches), 0
	buffer := bufio.NewReaderSize(nil, smallFile)
	err := w.find(ctx, toolGrep, args.Path, cmp.Or(args.Glob, "*"), r, func(ctx context.Context, p string) (stop error) {
		n := 0
		err := w.grepFile(ctx, buffer, p, []byte(args.Pattern), func(line int, snippet string) bool {
			if found++; found > limit {
				r.stopped, stop = fmt.Sprintf("there are more matches than max_count, %d", limit), fs.SkipAll
				return false
			}
			switch n++; args.OutputMode {
			case "count":
			case "content":
				stop = r.add(fmt.Sprintf("%s:%d: %s", show(p), line+1, snippet))
			default:
				stop = r.add(show(p))
				return false
			}
			return stop == nil
		})
		if args.OutputMode == "count" && n > 0 {
			stop = cmp.Or(r.add(fmt.Sprintf("%s: %d", show(p), n)), stop)
		}
		return cmp.Or(stop, err)
	})
	if strings.ContainsAny(args.Pattern, `|\^$*[`) {
		return r.text("[No matches. The pattern is taken literally, not as a regular expression.]"), err
	}
	return r.text("[No matches.]"), err
}

// grepFile calls match for each line that holds text, until it returns false.
func (w *workspace) grepFile(ctx context.Context, buffer *bufio.Reader, p string, text []byte, match func(line int, snippet string) bool) error {
	f, err := w.backend.Open(ctx, p)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // it was only read

	// Most files are small, plain and without a match, and need no decoding.
	buffer.Reset(f)
	switch all, err := buffer.Peek(smallFile); {
	case err == nil:
	case err != io.EOF:
		return err
	case !bytes.Contains(all, text) && utf8.Valid(all) && bytes.IndexByte(all, 0) < 0:
		return nil
	}

	var carried []byte // the end of a long line's earlier pieces
	matched := -1
	return scanLines(ctx, buffer, func(line int, piece []byte, end bool) bool {
		if line == matched {
			return true
		}
		if len(carried) > 0 {
			piece = append(carried, piece...)
		}
		carried = carried[:0]
		if i := bytes.Index(piece, text); i >= 0 {
			matched = line
			return match(line, snippet(piece, i, i+len(text), end))
		}
		if !end {
			carried = append(carried, piece[max(len(piece)-len(text)-snippetMargin, 0):]...)
		}
		return true
	})
}

func snippet(piece []byte, from, to int, end bool) string {
	from, to = max(from-snippetMargin, 0), min(to+snippetMargin, len(piece))
	s := strings.ToValidUTF8(string(piece[from:to]), "")
	if from > 0 {
		s = "..." + s
	}
	if to < len(piece) || !end {
		s += "..."
	}
	return s
}
