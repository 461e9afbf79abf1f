package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/textfile"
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

const defaultMatches = 1000

func (w *workspace) ls(ctx context.Context, args lsArgs) (string, error) {
	s, err := w.newSearch(ctx, toolLs, args.Path)
	if err != nil {
		return "", err
	}
	entries, err := backend.List(ctx, w.backend, s.base.Path)
	if err != nil {
		return "", backend.Failed("list", s.base.Path, err)
	}
	for _, e := range entries {
		at := s.base.Join(e.Name)
		if !s.shows(ctx, at, e) {
			continue
		}
		line := s.name(at.Path) + "/"
		if !e.Dir {
			line = fmt.Sprintf("%s (%s)", s.name(at.Path), textfile.Count(int(e.Size), "byte"))
		}
		if err := s.add(line); err != nil {
			break
		}
	}
	return s.text("[The directory is empty.]"), nil
}

func (w *workspace) glob(ctx context.Context, args globArgs) (string, error) {
	s, err := w.newSearch(ctx, toolGlob, args.Path)
	if err != nil {
		return "", err
	}
	err = s.find(ctx, args.Pattern, func(_ context.Context, p string) error { return s.add(s.name(p)) })
	return s.text("[No files match.]"), err
}

func (w *workspace) grep(ctx context.Context, args grepArgs) (string, error) {
	if strings.ContainsAny(args.Pattern, "\r\n") {
		return "", errors.New("grep matches within one line, and the pattern has a line break")
	}
	s, err := w.newSearch(ctx, toolGrep, args.Path)
	if err != nil {
		return "", err
	}
	g := textSearch{
		search:   s,
		searcher: textfile.NewSearcher(args.Pattern),
		mode:     args.OutputMode,
		limit:    cmp.Or(args.MaxCount, defaultMatches),
	}
	err = s.find(ctx, cmp.Or(args.Glob, "*"), g.searchFile)
	if strings.ContainsAny(args.Pattern, `|\^$*[`) {
		return s.text("[No matches. The pattern is taken literally, not as a regular expression.]"), err
	}
	return s.text("[No matches.]"), err
}

// A textSearch is one call of grep.
type textSearch struct {
	*search
	searcher *textfile.Searcher
	mode     string
	limit    int
	// matches counts those in all files so far.
	matches int
}

// searchFile adds the matches in one file to the report.
func (g *textSearch) searchFile(ctx context.Context, p string) error {
	file, err := g.backend.Open(ctx, p)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // it was only read

	var stop error
	before := g.matches
	err = g.searcher.Search(ctx, file, func(line int, snippet string) bool {
		if g.matches == g.limit {
			stop = g.stop(fmt.Sprintf("there are more matches than max_count, %d", g.limit))
			return false
		}
		g.matches++
		switch g.mode {
		case "count":
			return true
		case "content":
			stop = g.add(fmt.Sprintf("%s:%d: %s", g.name(p), line, snippet))
			return stop == nil
		}
		stop = g.add(g.name(p))
		return false
	})
	if g.mode == "count" && g.matches > before {
		full := g.add(fmt.Sprintf("%s: %d", g.name(p), g.matches-before))
		stop = cmp.Or(stop, full)
	}
	return cmp.Or(stop, err)
}
