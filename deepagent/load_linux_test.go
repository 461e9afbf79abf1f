package deepagent_test

import (
	"slices"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/shell"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
)

func TestAFileDecidesWhetherItsSubAgentHasTheShell(t *testing.T) {
	for lines, want := range map[string]bool{
		"": true, "tools: Read, Bash": true,
		"tools: Read": false, "tools: Bash(git diff:*)": false, "disallowedTools: Bash(rm:*)": false, "readonly: true": false,
	} {
		subagents, _, err := loadText(checkerWith(lines))
		if err != nil {
			t.Fatal(err)
		}
		outlines, err := deepagent.Describe(deepagent.Config{
			Model: modeltest.Script(), SubAgents: subagents, Backend: files.Disk(t.TempDir()),
			Middleware: []agent.Middleware{shell.New(shell.Config{Allow: []string{"git status"}})},
		})
		if err != nil {
			t.Fatalf("%q: %v", lines, err)
		}
		checker := outlines[len(outlines)-1]
		_, gated := checker.InterruptOn[shell.ExecuteTool]
		if slices.Contains(checker.Tools, shell.ExecuteTool) != want || gated != want {
			t.Errorf("%q gives the tools %q and the gates %v", lines, checker.Tools, checker.InterruptOn)
		}
	}
}
