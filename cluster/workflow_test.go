package cluster

import (
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

// Workflows that an earlier release started must go on under this one. Add
// histories to testdata, and change none.
func TestStoredHistoriesReplay(t *testing.T) {
	files, err := filepath.Glob("testdata/*.json")
	if len(files) == 0 {
		t.Fatal("no histories:", err)
	}
	for _, file := range files {
		replayer := worker.NewWorkflowReplayer()
		replayer.RegisterWorkflowWithOptions((&member{Cluster: new(Cluster)}).thread, workflow.RegisterOptions{Name: threadWorkflow})
		if err := replayer.ReplayWorkflowHistoryFromJSONFile(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), file); err != nil {
			t.Errorf("%s: %v", file, err)
		}
	}
}

func TestWorkflowID(t *testing.T) {
	if got, want := workflowID("q", "ticket 7"), "deepgraph/ticket%207/f7b950853e848ab778794253eb3bc852"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	long := strings.Repeat("é", 127)
	seen := map[string]bool{}
	for _, pair := range [][2]string{{"q", "a"}, {"q", "A"}, {"r", "a"}, {"q", long + "a"}, {"q", long + "b"}} {
		id := strings.ToLower(workflowID(pair[0], pair[1]))
		if len(id) > 255 || seen[id] {
			t.Errorf("the id for %q is too long or not its own: %s", pair, id)
		}
		seen[id] = true
	}
}
