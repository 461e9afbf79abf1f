package files_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
)

func TestRuleThatHoldsACallSetsItsDeadline(t *testing.T) {
	both := []files.Operation{files.OpRead, files.OpWrite}
	list := []files.Rule{
		{Operations: both, Paths: []string{"/a/patient"}, Mode: files.Interrupt},
		{Operations: both, Paths: []string{"/a/urgent"}, Mode: files.Interrupt, Expires: time.Minute},
		{Operations: both, Paths: []string{"/a/**", "/b/**"}, Mode: files.Interrupt, Expires: time.Hour},
	}
	for _, c := range []struct {
		tool, args string
		want       time.Duration
	}{
		{"write_file", `{"file_path":"/a/patient","content":"x"}`, 0},
		{"write_file", `{"file_path":"/a/urgent","content":"x"}`, time.Minute},
		{"read_file", `{"file_path":"/a/other"}`, time.Hour},
		{"ls", `{"path":"/a"}`, time.Minute},
		{"ls", `{"path":"/b"}`, time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			// The call is a subagent's, which inherits the rules.
			m := modeltest.Script(model.Assistant("", deepagent.TaskCall(deepagent.GeneralPurposeName, "Go.")), model.Assistant("", modeltest.Call(c.tool, c.args)))
			g, err := deepagent.New(deepagent.Config{Model: m, Permissions: list, Checkpointer: new(checkpoint.Memory)})
			if err != nil {
				t.Fatal(err)
			}
			snap, err := g.Invoke(t.Context(), agent.Ask("Go."), graph.Options{Thread: "t"})
			if err != nil {
				t.Fatal(err)
			}
			if got := max(time.Until(agent.Approvals(snap)[0].Deadline), 0); got != c.want {
				t.Errorf("%s %s waits for %v, want %v", c.tool, c.args, got, c.want)
			}
		})
	}
}
