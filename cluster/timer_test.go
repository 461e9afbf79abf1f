//go:build unix

package cluster_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/queue"
)

// napTime is how long the tool "nap" sleeps. It lets a test act meanwhile on a busy machine.
const napTime = 10 * time.Second

func TestEachTimerFiresOnceAmongThreeWorkers(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{Sweep: 200 * time.Millisecond})
	for _, name := range []string{"a", "b", "c"} {
		f.worker(name)
	}
	var runs []queue.Run
	for i := range 30 {
		runs = append(runs, f.submit(fmt.Sprint(i), agent.Ask(fmt.Sprint("nap:", i))))
	}
	for i, run := range runs {
		f.wantAnswer(run, fmt.Sprint(i))
		equal(t, f.counts()[fmt.Sprint("nap:", i)], 1)
		for other, err := range f.Runs(f.context(), queue.Query{Thread: run.Thread}) {
			noError(t, err)
			equal(t, other.ID, run.ID)
			equal(t, other.Attempt, 2)
		}
	}
}

func TestASleeperHoldsNoWorkflowAndOutlivesItsWorker(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{Sweep: time.Second, Timeout: 3 * time.Second})
	first := f.worker("a")
	run := f.ask("nap:x")
	f.awaitWaiting(run, queue.ForTime)
	f.awaitClosed("t")
	first.kill()
	f.worker("b")
	f.wantAnswer(run, "x")
	f.wantCalls("nap:x@b")
}
