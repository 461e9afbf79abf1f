package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/rules"
	"github.com/deepgraph-go/deepgraph/graph"
)

const searchTime = 15 * time.Second

// A search is one call of ls, glob or grep: where it starts, what it may show,
// and what it has found.
type search struct {
	*report
	backend Backend
	base    paths.Place
	filter  rules.Filter
	aliases aliases
}

// name returns a path as the result gives it.
func (s *search) name(p string) string { return paths.Show(s.aliases.name(p)) }

func (w *workspace) newSearch(ctx context.Context, tool, given string) (*search, error) {
	t := graph.TaskFrom(ctx)
	if t == nil {
		return nil, errNoCall
	}
	base, err := locate(ctx, w.backend, tool, given)
	if err != nil {
		return nil, err
	}
	s := &search{report: w.newReport(), backend: w.backend, base: base, aliases: aliasesOf(t)}
	if !ownResult(t, base.Path) {
		s.filter = rules.NewFilter(policiesOf(t), base)
	}
	return s, nil
}

// shows reports whether an entry may be shown, going also by where it leads if
// it is a link.
func (s *search) shows(ctx context.Context, at paths.Place, e Entry) bool {
	if !s.filter.Shows(at) {
		return false
	}
	if !e.Link || s.filter.ShowsAll() {
		return true
	}
	target, err := s.backend.Resolve(ctx, at.Path)
	return err == nil && s.filter.Shows(paths.Place{Path: at.Path, Real: target})
}

// find calls visit with each file at or inside the base that matches pattern and
// may be shown. Visit may return [fs.SkipAll], and any other error of it counts
// as a skipped file.
func (s *search) find(ctx context.Context, pattern string, visit func(context.Context, string) error) error {
	invalid := fmt.Errorf(`%q is not a valid glob pattern: check its brackets and braces, and leave out ".."`, pattern)
	if paths.Climbs(pattern) {
		return invalid
	}
	root, err := s.backend.Stat(ctx, s.base.Path)
	if err != nil && !s.filter.Shows(s.base) {
		return nil // This is the same as if it were there and hidden.
	}
	if err != nil {
		return backend.Failed("search", s.base.Path, err)
	}
	root.Link = false

	m := newMatcher(s.base.Path, pattern)
	matched := false
	limited, cancel := context.WithTimeout(ctx, searchTime)
	defer cancel()
	err = backend.Walk(limited, s.backend, s.base, root, func(at paths.Place, e Entry, err error) error {
		switch {
		case err != nil:
		case e.Dir && !s.enters(at, m):
			return fs.SkipDir
		case !e.Dir && m.matches(at.Path) && s.shows(limited, at, e):
			matched = true
			err = visit(limited, at.Path)
		}
		if err == nil || errors.Is(err, fs.SkipAll) || limited.Err() != nil {
			return err
		}
		return s.skip(at, err)
	})
	switch {
	case err != nil && limited.Err() != nil && ctx.Err() == nil:
		err = s.stop("it took over " + searchTime.String())
	case err == nil && !matched && !paths.ValidPattern(pattern):
		return invalid // It is not a file's name either.
	}
	return backend.Ignore(err, fs.SkipAll)
}

func (s *search) enters(dir paths.Place, m matcher) bool {
	if !s.filter.Enters(dir) {
		return false
	}
	return dir == s.base || path.Base(dir.Path) != ".git" && m.mayHold(dir.Path)
}

// skip notes what could not be searched. Only for the base is that an error.
func (s *search) skip(at paths.Place, err error) error {
	err = backend.Failed("search", at.Path, err)
	if at == s.base {
		return err
	}
	if s.filter.Shows(at) {
		s.skipped = append(s.skipped, err)
	}
	return nil
}

// A matcher applies a glob pattern to the paths under a base.
type matcher struct {
	// base has no final slash.
	base    string
	pattern paths.Pattern
	// byName is set if the pattern is for the last element of a path only.
	byName bool
}

func newMatcher(base, pattern string) matcher {
	// An absolute pattern that repeats the base means what it says.
	fromBase := path.Join("/", strings.TrimPrefix(pattern, paths.Inside(base)))
	return matcher{
		base:    strings.TrimSuffix(base, "/"),
		pattern: paths.Compile(fromBase),
		byName:  !strings.Contains(pattern, "/"),
	}
}

func (m matcher) matches(p string) bool {
	if m.byName {
		return m.pattern.Matches("/" + path.Base(p))
	}
	return m.pattern.Matches(p[len(m.base):])
}

func (m matcher) mayHold(dir string) bool { return m.byName || m.pattern.Reaches(dir[len(m.base):]) }
