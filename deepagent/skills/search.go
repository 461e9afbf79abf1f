package skills

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
)

const skillFile = "SKILL.md"

// These bound the search of one source, which is repeated for each run.
const (
	maxDepth   = 10
	maxFolders = 10_000
)

var (
	// material matches the folders in which a skill keeps its own files. A
	// SKILL.md there is a sample, and not a skill to offer.
	material = regexp.MustCompile(`(?i)^(asset|reference|script|template|example|sample|test)s?$`)

	// misspelled matches names such as SKILL.md.txt, which Notepad makes.
	misspelled = regexp.MustCompile(`(?i)^skills?(\.(md|mdx|markdown|txt))*\s*$`)
)

// A searcher finds the skills of one source.
type searcher struct {
	backend  files.Backend
	skills   []Skill
	problems []Problem

	// visited holds the folders seen so far, with links followed, so that a
	// link neither repeats a skill nor leads round in a circle.
	visited map[string]bool
}

// A folder is a place that the search has reached.
type folder struct {
	path    string
	depth   int
	inSkill bool // It is a skill's folder, or is inside one.
}

// search returns what there is in a source, and what is wrong there.
func search(ctx context.Context, backend files.Backend, source string) *searcher {
	s := &searcher{backend: backend, visited: map[string]bool{}}
	s.visit(ctx, folder{path: source})
	return s
}

func (s *searcher) report(path string, err error) {
	s.problems = append(s.problems, Problem{path, err})
}

// visit loads the skills in a folder and below it.
func (s *searcher) visit(ctx context.Context, f folder) {
	if ctx.Err() != nil || len(s.visited) > maxFolders {
		return
	}
	entries, err := files.List(ctx, s.backend, f.path)
	if err != nil {
		s.report(f.path, err)
		return
	}
	f.path = path.Join("/", f.path)
	if !s.enter(ctx, f) {
		return
	}
	own := ownFile(entries)
	if own != "" {
		s.load(ctx, path.Join(f.path, own))
		f.inSkill = true
	}
	for _, e := range entries {
		switch {
		case e.Name == own, e.Name == ".git", e.Name == "node_modules":
		case !e.Dir:
			s.inspect(ctx, f, e)
		case !f.inSkill || !material.MatchString(e.Name):
			s.visit(ctx, folder{path.Join(f.path, e.Name), f.depth + 1, f.inSkill})
		}
	}
}

// enter reports whether a folder is new and within the limits.
func (s *searcher) enter(ctx context.Context, f folder) bool {
	resolved, err := s.backend.Resolve(ctx, f.path)
	if err != nil {
		s.report(f.path, err)
		return false
	}
	if s.visited[resolved] {
		return false
	}
	s.visited[resolved] = true
	switch {
	case len(s.visited) > maxFolders:
		s.report(f.path, fmt.Errorf("the search stopped here, after %d folders: name a smaller folder as the source", maxFolders))
	case f.depth == maxDepth:
		s.report(f.path, fmt.Errorf("this folder is %d deep, and was not searched: name it as a source", maxDepth))
	default:
		return true
	}
	return false
}

// ownFile returns the name of the SKILL.md among sorted entries, or "". Upper
// case sorts first, so the standard spelling wins.
func ownFile(entries []files.Entry) string {
	i := slices.IndexFunc(entries, func(e files.Entry) bool { return !e.Dir && strings.EqualFold(e.Name, skillFile) })
	if i < 0 {
		return ""
	}
	return entries[i].Name
}

func (s *searcher) load(ctx context.Context, file string) {
	skill, err := s.read(ctx, file)
	if err != nil {
		s.report(file, err)
		return
	}
	s.skills = append(s.skills, skill)
}

func (s *searcher) read(ctx context.Context, file string) (Skill, error) {
	text, err := files.ReadText(ctx, s.backend, file, maxFile)
	if err != nil {
		return Skill{}, err
	}
	return parse(file, text)
}

// inspect reports a file that is not loaded, if it looks meant to be.
func (s *searcher) inspect(ctx context.Context, f folder, e files.Entry) {
	file := path.Join(f.path, e.Name)
	ext := strings.ToLower(path.Ext(e.Name))
	namedAsFolder := strings.EqualFold(e.Name, path.Base(f.path)+".md")
	switch {
	case strings.EqualFold(e.Name, skillFile):
		s.report(file, errors.New("its folder has another SKILL.md, which is used instead: remove one"))
	case f.inSkill:
	case ext == ".skill", ext == ".zip" && f.depth == 0:
		s.report(file, errors.New("archives are not read: unpack it into a folder"))
	case misspelled.MatchString(e.Name), namedAsFolder, ext == ".md" && f.depth == 0:
		_, err := s.read(ctx, file)
		if err == nil {
			s.report(file, errors.New("this looks like a skill: name it SKILL.md, in a folder of its own"))
		}
	case e.Link:
		// Installers link skills, often to where the backend may not go.
		if _, err := s.backend.Stat(ctx, file); err != nil {
			s.report(file, err)
		}
	}
}
