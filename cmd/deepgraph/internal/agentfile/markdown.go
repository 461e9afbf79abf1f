package agentfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/tool"
)

// This file has the subagents that are written in Markdown files.

// modelAliases reads model_aliases.
func (d *decoder) modelAliases(e entry) map[string]*modelSpec {
	aliases := map[string]*modelSpec{}
	for _, member := range d.members(e) {
		aliases[member.key] = d.model(member)
	}
	return aliases
}

// A pendingModel carries a model's spec through the library's loader.
type pendingModel struct {
	absentModel
	spec *modelSpec
}

// markdown reads an item of subagents that names a file or a folder.
func (d *decoder) markdown(e entry) (specs []subagentSpec) {
	f := d.into
	d.checkPath(e)
	path := f.resolve(e.text)
	_, err := os.Stat(path)
	switch {
	case e.text == "" || errors.Is(err, fs.ErrNotExist):
		d.addf(e.line, "there is no file or folder %.100q: a subagent is a mapping, or a path from the agent file's directory, without ~ or ${VAR}", e.text)
		return nil
	case f.workspace.text != "" && isWithin(path, f.workspace.text):
		d.addf(e.line, "the workspace is inside %.100q, so the agent could write its own subagents: move those to a folder of their own", e.text)
		return nil
	}
	f.definitions = append(f.definitions, path)

	// Messages then have paths from the agent file's directory, where that is possible.
	root := f.dir
	if !isWithin(root, path) {
		root = filepath.Dir(path)
	}
	name, _ := filepath.Rel(root, path) // Both are absolute.
	loaded, notes, err := deepagent.LoadSubAgents(os.DirFS(root), filepath.ToSlash(name), func(name string) model.Model {
		return f.modelNamed(name, e.line)
	})
	if err != nil {
		for problem := range strings.SplitSeq(err.Error(), "\n") {
			d.addf(e.line, "%s", problem)
		}
	}
	f.notes = append(f.notes, notes...)

	for _, s := range loaded {
		spec := subagentSpec{agentSpec: agentSpec{prompt: s.SystemPrompt}, name: s.Name, description: s.Description, mode: s.Mode, loaded: &s}
		if pending, ok := s.Model.(pendingModel); ok {
			spec.model = pending.spec
		}
		if s.Name == mainName {
			d.addf(e.line, "a subagent in %.100q is named %q, which is the main agent's name: choose another", e.text, mainName)
		}
		specs = append(specs, spec)
	}
	return specs
}

func isWithin(dir, path string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}

// modelNamed returns the model of an alias or of "provider:model", or nil.
func (f *File) modelNamed(name string, line int) model.Model {
	if f.aliases[name] != nil {
		return pendingModel{spec: f.aliases[name]}
	}
	provider, rest, found := strings.Cut(name, ":")
	if !found {
		return nil
	}
	return pendingModel{spec: &modelSpec{ModelSettings: ModelSettings{Name: rest}, provider: provider, line: line}}
}

// restrict gives a subagent the limits of its Markdown file. Like any other, it may list
// MCP tools that its parent lacks.
func (o *opener) restrict(c, loaded *deepagent.SubAgent, inherited []tool.Tool) {
	c.Budget = loaded.Budget
	c.AllowedTools = loaded.AllowedTools
	c.DisallowedTools = loaded.DisallowedTools
	if o.agent.Partial {
		c.DisallowedTools = slices.DeleteFunc(slices.Clone(c.DisallowedTools), needsAServer)
	}
	if c.AllowedTools == nil {
		return
	}
	more := slices.DeleteFunc(slices.Clone(o.agent.tools), func(t tool.Tool) bool {
		return !c.Allows(t) || slices.Contains(names(inherited), t.Name)
	})
	if len(more) > 0 {
		c.Tools = slices.Concat(inherited, more)
	}
}

// needsAServer reports whether a disallowed tool could only be an MCP server's.
func needsAServer(item string) bool {
	probe := deepagent.SubAgent{Name: "probe", Description: "-", SystemPrompt: "-", DisallowedTools: []string{item}}
	_, err := deepagent.Describe(deepagent.Config{Model: absentModel{}, SubAgents: []deepagent.SubAgent{probe}})
	return err != nil
}

// definitionPatterns returns patterns for what the workspace has of the subagents' files and
// folders, and of the files that links in those lead to.
func (f *File) definitionPatterns() (patterns []string) {
	for _, path := range f.definitions {
		paths := []string{path}
		_ = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error { // A file has nothing to walk.
			if err == nil && entry.Type() == fs.ModeSymlink {
				paths = append(paths, filepath.Join(path, name))
			}
			return nil
		})
		for _, pattern := range patternsIn(f.workspace.text, paths) {
			patterns = append(patterns, pattern, pattern+"/**")
		}
	}
	return patterns
}
