package skills

import (
	"context"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/frontmatter"
)

// A Skill is what a SKILL.md says of itself. Its texts are single lines with no
// control characters.
type Skill struct {
	// Name is that of its folder, if it gives none.
	Name        string
	Description string

	// Path is that of its SKILL.md.
	Path string

	// Compatibility says what it needs of its environment.
	Compatibility string

	// AllowedTools are those that it was written for. The model is shown them,
	// and they neither grant nor withhold any tool.
	AllowedTools []string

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
	return fmt.Sprintf("%q: %s", p.Path, frontmatter.OneLine(p.Err.Error(), maxDetail))
}

// Unwrap returns Err.
func (p Problem) Unwrap() error { return p.Err }

// Load returns the skills of each source, and the problems that kept others
// out. Its only error is ctx's. A nil backend means [files.State].
//
// A source is a folder that is searched at any depth for files named SKILL.md,
// in any case. A skill replaces one of the same name from an earlier source.
func Load(ctx context.Context, backend files.Backend, sources ...string) ([]Skill, []Problem, error) {
	if backend == nil {
		backend = files.State()
	}
	var all []Skill
	var problems []Problem
	for _, source := range sources {
		found := search(ctx, backend, source)
		names := map[string]bool{}
		for _, s := range found.skills {
			names[s.Name] = true
		}
		all = slices.DeleteFunc(all, func(s Skill) bool { return names[s.Name] })
		all = append(all, found.skills...)
		problems = append(problems, found.problems...)
	}
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	return all, problems, nil
}
