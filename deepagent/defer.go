package deepagent

import (
	"cmp"
	"path"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/deferred"
	"github.com/deepgraph-go/deepgraph/tool"
)

// deferTools moves those of an agent's own tools that DeferTools matches behind
// a search tool, and returns their names.
func (b *builder) deferTools(c *agent.Config, profile Profile) []string {
	var shown, hidden []tool.Tool
	var names []string
	for _, t := range c.Tools {
		if slices.ContainsFunc(b.DeferTools, func(pattern string) bool { return matchesName(pattern, t.Name) }) {
			hidden = append(hidden, t)
			names = append(names, t.Name)
		} else {
			shown = append(shown, t)
		}
	}
	if len(hidden) == 0 {
		return nil
	}
	if slices.Contains(profile.ExcludedTools, deferred.SearchTool) {
		b.errorf("agent %q could not find its deferred tools, since its profile excludes %s: drop the exclusion or DeferTools", cmp.Or(c.Name, defaultName), deferred.SearchTool)
	}
	search := deferred.New(hidden...)
	search.Tools = profile.adjust(search.Tools)
	c.Tools = shown
	// It is outermost, so that summarization weighs only the tools that are sent.
	c.Middleware = slices.Insert(c.Middleware, 0, search)
	return names
}

// checkDeferTools reports each pattern, other than "*", that matches no tool.
func (b *builder) checkDeferTools() {
	for _, pattern := range b.DeferTools {
		used := slices.ContainsFunc(b.deferrable, func(name string) bool { return matchesName(pattern, name) })
		if !used && pattern != "*" {
			b.errorf("DeferTools has %q, which matches nothing in the Tools of this agent or its subagents", pattern)
		}
	}
}

func matchesName(pattern, name string) bool {
	ok, _ := path.Match(pattern, name) // A malformed pattern matches nothing.
	return ok
}
