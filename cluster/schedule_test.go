//go:build unix

package cluster_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/scheduletest"
	"github.com/deepgraph-go/deepgraph/queue"
)

func TestThreeWorkersFireEachScheduleOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t, settings{Sweep: time.Second})
	noError(t, f.Shutdown(f.context())) // Only the workers fire.
	for _, name := range []string{"one", "two", "three"} {
		f.worker(name)
	}

	// Each has missed a firing on every day of a year, and has the next half a day from now.
	const count = 20
	daily := fmt.Sprintf("0 %d * * *", (time.Now().UTC().Hour()+12)%24)
	for i := range count {
		id := fmt.Sprint("job", i)
		req := queue.Request{Graph: "shop", Input: agent.Ask("fetch:" + id)}
		if i%2 == 0 {
			req.Options.Thread = id
		}
		_, err := f.SetSchedule(f.context(), queue.Schedule{ID: id, Cron: daily, Request: req})
		noError(t, err)
		scheduletest.Backdate(t, f.db, id, time.Now().AddDate(-1, 0, 0))
	}

	for i := range count {
		id := fmt.Sprint("job", i)
		var s queue.Schedule
		await(t, "the firing of "+id, func() bool {
			var err error
			s, err = f.Schedule(f.context(), id)
			noError(t, err)
			return s.Last != nil && s.Last.Status == queue.Done
		})
		equal(t, s.Next.Sub(s.Last.Time), 24*time.Hour)
		equal(t, s.Next.After(time.Now()), true)
		equal(t, s.Skipped, nil)
		equal(t, f.counts()["fetch:"+id], 1)
	}
	runs := 0
	for _, err := range f.Runs(f.context(), queue.Query{}) {
		noError(t, err)
		runs++
	}
	equal(t, runs, count)

	await(t, "the deletion of a thread", func() bool { return graph.Archive{Saver: f.db}.Delete(f.context(), "job0") == nil })
	_, err := f.Schedule(f.context(), "job0")
	wantError(t, err, checkpoint.ErrNotFound)
}
