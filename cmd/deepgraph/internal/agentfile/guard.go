package agentfile

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
)

// guards returns the rules that go before every agent's own. Without them an
// agent whose workspace holds its own set-up could remove its gates, read other
// threads, or rewrite a program that the next run starts.
func (f *File) guards(private []string) (rules []files.Rule) {
	var programs []string
	for _, s := range f.servers {
		for _, path := range append([]string{s.Command}, s.Args...) {
			path = (&File{dir: cmp.Or(s.Dir, f.dir)}).resolve(path)
			info, err := os.Stat(path)
			if err == nil && info.Mode().IsRegular() {
				programs = append(programs, path)
			}
		}
	}
	deny := func(paths []string, ops ...files.Operation) {
		patterns := patternsIn(f.workspace.text, paths)
		if patterns != nil {
			rules = append(rules, files.Rule{Operations: ops, Paths: patterns, Mode: files.Deny})
		}
	}
	if f.mcpConfig != "" {
		private = append(slices.Clip(private), f.mcpConfig)
	}
	deny(append([]string{f.path}, private...), files.OpRead, files.OpWrite)
	deny(programs, files.OpWrite)
	definitions := f.definitionPatterns()
	if definitions != nil {
		rules = append(rules, files.Rule{Operations: []files.Operation{files.OpWrite}, Paths: definitions, Mode: files.Deny})
	}
	return rules
}

// special matches the characters that a pattern must escape.
var special = regexp.MustCompile(`[\\*?\[\]{}~]`)

// patternsIn returns a pattern for each name that the paths have inside dir.
func patternsIn(dir string, paths []string) (patterns []string) {
	for _, path := range paths {
		for _, name := range spellings(path) {
			for _, root := range spellings(dir) {
				rel, err := filepath.Rel(root, name)
				pattern := "/" + special.ReplaceAllString(filepath.ToSlash(rel), `\$0`)
				if err == nil && filepath.IsLocal(rel) && rel != "." && !slices.Contains(patterns, pattern) {
					patterns = append(patterns, pattern)
				}
			}
		}
	}
	return patterns
}

// spellings returns path as it is, with the links in its directory followed,
// and with all links followed. Replacing any of them would replace the file.
func spellings(path string) []string {
	path, _ = filepath.Abs(path) // Load has found the working directory.
	all := []string{path}
	dir, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err == nil {
		all = append(all, filepath.Join(dir, filepath.Base(path)))
	}
	target, err := filepath.EvalSymlinks(path)
	if err == nil {
		all = append(all, target)
	}
	return all
}
