package deepagent_test

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
)

func TestDeniedSkillsStayOutOfThePrompt(t *testing.T) {
	skill := func(description string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte("---\ndescription: " + description + "\n---\n")}
	}
	read := []files.Operation{files.OpRead}
	m := script("done")
	invoke(t, build(t, deepagent.Config{
		Model: m,
		Backend: files.FS(fstest.MapFS{
			"skills/tea/SKILL.md":          skill("Brews tea."),
			"skills/board/merger/SKILL.md": skill("Plans the merger."),
			"closed/merger/SKILL.md":       skill("Plans the merger."),
		}),
		Skills: []string{"/skills", "/closed"},
		Permissions: []files.Rule{
			{Operations: read, Paths: []string{"/skills/tea/**"}},
			{Operations: read, Paths: []string{"/**"}, Mode: files.Deny},
		},
	}), agent.Ask("go"))
	prompt := lastRequest(t, m).System
	if !strings.Contains(prompt, "Brews tea.") || strings.Contains(prompt, "merger") || !strings.Contains(prompt, "/closed: permission denied") {
		t.Errorf("the prompt is:\n%s", prompt)
	}
}
