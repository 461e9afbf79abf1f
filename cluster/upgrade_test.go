package cluster_test

import (
	"syscall"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

func TestWorkersOfTwoBuilds(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{})
	upgraded := f.settings
	upgraded.Name = "new"
	upgraded.Upgraded = true
	stop := func(p *process) {
		p.signal(syscall.SIGTERM)
		noError(t, p.Wait())
	}

	worker := f.worker("old")
	pending := agent.Approvals(f.wait(f.ask("refund:a,b")))
	stop(worker)
	stranded, err := queue.Preflight(t.Context(), join(t, upgraded).Graphs())
	noError(t, err)
	equal(t, len(stranded), 0)

	worker = start(t, upgraded)
	f.wait(f.submit("t", graph.Resume(pending[0].Approve())))
	stop(worker)

	// The server is still of the old build, and so is the only worker.
	worker = f.worker("old")
	run := f.submit("t", graph.Resume(pending[1].Approve()))
	wantText(t, f.awaitWaiting(run, queue.ForOutage).Err, "newer build")
	f.wantCalls("refund:a@new")
	start(t, upgraded)
	stop(worker)
	equal(t, len(f.wait(run).Interrupts), 0)
	f.wantCalls("refund:a@new refund:b@new")
}
