// Package skills puts what files say into an agent's prompt: an index of
// skills with [New], and standing notes with [Memory].
//
// A skill is a folder with a SKILL.md, in the Agent Skills format. The prompt
// has only its name, description and path, and the model reads the rest with
// read_file when it needs to.
//
// Both read their files for each new input, with that run's context. The result
// is saved with the thread, so the prompt stays the same until the run ends,
// across pauses and restarts.
package skills

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/frontmatter"
	"github.com/deepgraph-go/deepgraph/graph"
)

// Name is that of the middleware that [New] returns.
const Name = "skills"

// Config says where skills are.
type Config struct {
	// Backend must be the one that the agent's read_file uses. The default is
	// [files.State].
	Backend files.Backend

	// Sources are the folders to search for skills. See [Load].
	Sources []string

	// Logger is told of each [Problem]. The default is [slog.Default].
	Logger *slog.Logger
}

// New returns the middleware that lists skills in the system prompt. A skill
// that cannot be loaded is listed with the cause, and does not fail the run.
func New(c Config) agent.Middleware {
	sources := slices.Clone(c.Sources)
	return middleware(Name, sources, func(ctx context.Context, t *graph.Task) (string, error) {
		all, problems, err := Load(ctx, c.Backend, sources...)
		for _, p := range problems {
			cmp.Or(c.Logger, slog.Default()).WarnContext(ctx, "cannot load skill", "path", p.Path, "error", p.Err)
		}
		for i := range all {
			all[i].Path = files.Alias(t, all[i].Path)
		}
		return index(all, problems), err
	})
}

const guidance = "Skills are instructions for particular kinds of work. When a task fits a skill's description, " +
	"read all of its file with read_file before you start, and follow it. Paths in a skill are relative to its folder."

// maxProblems is how many problems the prompt lists.
const maxProblems = 20

// index returns the section of the prompt that lists skills and problems.
func index(all []Skill, problems []Problem) string {
	var b strings.Builder
	for _, s := range all {
		if s.Manual {
			continue
		}
		fmt.Fprintf(&b, "- %s: %s\n  File: %q\n", s.Name, s.Description, s.Path)
		if s.Compatibility != "" {
			fmt.Fprintf(&b, "  Needs: %s\n", s.Compatibility)
		}
		if len(s.AllowedTools) > 0 {
			fmt.Fprintf(&b, "  Written for the tools: %s\n", frontmatter.OneLine(strings.Join(s.AllowedTools, ", "), maxDetail))
		}
	}
	if len(problems) > 0 {
		b.WriteString("These could not be loaded. Tell the user if a task may have needed one.\n")
	}
	for i, p := range problems {
		if i == maxProblems {
			fmt.Fprintf(&b, "- and %d more\n", len(problems)-i)
			break
		}
		fmt.Fprintf(&b, "- %s\n", p)
	}
	if b.Len() == 0 {
		return ""
	}
	return guidance + "\n\n<skills>\n" + escape(b.String()) + "</skills>"
}
