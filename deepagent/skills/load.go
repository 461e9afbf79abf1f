package skills

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
)

// A Skill is what a SKILL.md says of itself. Its texts are single lines with no
// control characters.
type Skill struct {
	Name        string // its folder's, if it gives none
	Description string
	Path        string // of the SKILL.md

	Compatibility string   // what it needs of its environment
	AllowedTools  []string // shown to the model, and not enforced

	// Manual is set by disable-model-invocation, and keeps it out of the prompt.
	Manual bool
}

// A Problem is a file or directory that could not be loaded.
type Problem struct {
	Path string
	Err  error
}

// Error returns the path and the cause on one line, safe to print.
func (p Problem) Error() string {
	return fmt.Sprintf("%q: %s", p.Path, oneLine(p.Err.Error(), maxDetail))
}

// Unwrap returns Err.
func (p Problem) Unwrap() error { return p.Err }

// Load returns the skills of each source, and the problems that kept others
// out. Its only error is ctx's. A nil backend means [files.State].
//
// A source is a folder with a SKILL.md, or a directory of such folders. A skill
// replaces one of the same name from an earlier source.
func Load(ctx context.Context, backend files.Backend, sources ...string) ([]Skill, []Problem, error) {
	if backend == nil {
		backend = files.State()
	}
	l := loader{backend: backend}
	for _, source := range sources {
		earlier := l.skills
		l.skills = nil
		l.source(ctx, source)
		names := map[string]bool{}
		for _, s := range l.skills {
			names[s.Name] = true
		}
		l.skills = append(slices.DeleteFunc(earlier, func(s Skill) bool { return names[s.Name] }), l.skills...)
	}
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	return l.skills, l.problems, nil
}

type loader struct {
	backend  files.Backend
	skills   []Skill
	problems []Problem
}

func (l *loader) source(ctx context.Context, dir string) {
	entries, err := files.List(ctx, l.backend, dir)
	if err != nil {
		l.problems = append(l.problems, Problem{dir, err})
		return
	}
	if dir = path.Join("/", dir); l.folder(ctx, dir) {
		return
	}
	for _, e := range entries {
		if ctx.Err() != nil {
			return
		}
		name := path.Join(dir, e.Name)
		if e.Dir {
			l.folder(ctx, name)
		} else if e.Link { // installers link skills, often to where the backend may not go
			if _, err := l.backend.Stat(ctx, name); err != nil {
				l.problems = append(l.problems, Problem{name, err})
			}
		}
	}
}

// folder loads the skill in dir, and reports whether there is one.
func (l *loader) folder(ctx context.Context, dir string) bool {
	for _, name := range [...]string{"SKILL.md", "skill.md"} {
		name = path.Join(dir, name)
		text, err := files.ReadText(ctx, l.backend, name, maxFile)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var s Skill
		if err == nil {
			s, err = parse(name, text)
		}
		if err != nil {
			l.problems = append(l.problems, Problem{name, err})
		} else {
			l.skills = append(l.skills, s)
		}
		return true
	}
	return false
}
