package background_test

import (
	"context"
	"path/filepath"
	"slices"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/checkpoint/postgres"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
	"github.com/deepgraph-go/deepgraph/queue"
)

func TestReportsAndUsageOnBolt(t *testing.T) {
	db, err := bolt.Open(filepath.Join(t.TempDir(), "threads.db"))
	noError(t, err)
	t.Cleanup(func() { noError(t, db.Close()) })
	testReportsAndUsage(t, db)
}

func TestReportsAndUsageOnPostgres(t *testing.T) {
	db, err := postgres.Open(t.Context(), servicetest.Database(t))
	noError(t, err)
	t.Cleanup(func() { noError(t, db.Close()) })
	testReportsAndUsage(t, db)
}

// testReportsAndUsage has 20 tasks end during one model call of their parent.
func testReportsAndUsage(t *testing.T, db checkpoint.Saver) {
	const tasks = 20
	ended := make(chan queue.Notice, 100)
	notify := func(_ context.Context, n queue.Notice) error {
		ended <- n
		return nil
	}
	o := openOffice(t, db, queue.Config{Notify: notify}, nil)
	starts, want := manyTasks(tasks, "task")
	req := request(starts, step{Open: "boss has begun", Hold: "boss", Say: "started"})
	req.Options.Budget = graph.Budget{Calls: 100}
	_, err := o.Submit(t.Context(), req)
	noError(t, err)

	<-o.gate("boss has begun")
	close(o.gate("task"))
	for range tasks {
		<-ended
	}
	close(o.gate("boss"))
	for len(o.reports()) < tasks || o.state("t").Status != checkpoint.Done {
		n := <-ended
		equal(t, n.Run.Status, queue.Done)
	}
	equal(t, slices.Sorted(slices.Values(o.reports())), want)
	usage := o.state("t").ThreadUsage
	equal(t, usage["clerk"].Calls, int64(tasks))
	equal(t, usage["boss"].Calls, int64(len(o.boss.Requests())))
}
