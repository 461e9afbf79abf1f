package project

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	linkPattern    = regexp.MustCompile(`\]\(([\w./-]*)(?:#([^)]*))?\)`)
	headingPattern = regexp.MustCompile(`(?m)^#+ (.*)$`)
	blockPattern   = regexp.MustCompile("(?s)```.*?```")
	spanPattern    = regexp.MustCompile("`[^`\n]*`")
	notInAnchor    = regexp.MustCompile(`[^\w -]`)
)

// anchors returns those that GitHub gives a page's headings.
func anchors(page string) (all []string) {
	for _, m := range headingPattern.FindAllStringSubmatch(blockPattern.ReplaceAllString(page, ""), -1) {
		all = append(all, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return all
}

func TestAnchors(t *testing.T) {
	got := anchors("# A run's `context`\n```sh\n# a comment\n```\n### Set-up, again\n")
	if want := []string{"a-runs-context", "set-up-again"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob(root + "/docs/*.md")
	readme := read(t, root+"/README.md")
	for _, page := range pages {
		if !strings.Contains(readme, "(docs/"+filepath.Base(page)+")") {
			t.Errorf("the README does not list %s", page)
		}
	}
	for _, page := range append(pages, root+"/README.md", root+"/CONTRIBUTING.md") {
		prose := spanPattern.ReplaceAllString(blockPattern.ReplaceAllString(read(t, page), ""), "")
		for _, m := range linkPattern.FindAllStringSubmatch(prose, -1) {
			target, anchor := page, m[2]
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which is missing", page, m[1])
			} else if anchor != "" && !slices.Contains(anchors(read(t, target)), anchor) {
				t.Errorf("%s links to %s#%s, and there is no such heading", page, m[1], anchor)
			}
		}
	}
}
