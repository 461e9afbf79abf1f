package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/graph"
)

// No tool of an agent file sleeps, so the binary cannot be brought to this pause.
func TestReportOfAPauseWithNothingToDecide(t *testing.T) {
	var log strings.Builder
	a := &app{Env: Env{Args: []string{"deepgraph"}}, log: display.NewScreen(&log), file: defaultFile, db: defaultDB}
	due := time.Now().Add(time.Hour)
	waits := []graph.Wait{{Kind: graph.WaitSignal, Key: "paid"}, {Kind: graph.WaitRetry, Node: "fetch", Until: due}}
	err := a.report(&graph.Snapshot{Thread: "t", Status: checkpoint.Paused, Waits: waits}, nil)
	if err != nil || a.status != exitPaused {
		t.Fatalf("got %v and status %d", err, a.status)
	}
	for _, want := range []string{"nothing to decide", "the signal paid.", "a retry of fetch, until " + localTime(due), "due at " + localTime(due), "deepgraph resume t"} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("%q is missing from:\n%s", want, &log)
		}
	}
	if strings.Contains(log.String(), "approv") {
		t.Errorf("it speaks of approvals:\n%s", &log)
	}
}
