package background_test

import (
	"context"
	"maps"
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

func openBolt(t *testing.T) checkpoint.Saver {
	db, err := bolt.Open(filepath.Join(t.TempDir(), "threads.db"))
	noError(t, err)
	t.Cleanup(func() { noError(t, db.Close()) })
	return db
}

func openPostgres(t *testing.T) checkpoint.Saver {
	db, err := postgres.Open(t.Context(), servicetest.Database(t))
	noError(t, err)
	t.Cleanup(func() { noError(t, db.Close()) })
	return db
}

func TestReportsAndUsageOnBolt(t *testing.T) { testReportsAndUsage(t, openBolt(t)) }

func TestReportsAndUsageOnPostgres(t *testing.T) { testReportsAndUsage(t, openPostgres(t)) }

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

// testDeletion deletes a paused task and then its parent, each while no queue runs.
func testDeletion(t *testing.T, db checkpoint.Saver) {
	ended := make(chan queue.Notice, 100)
	config := queue.Config{Notify: func(_ context.Context, n queue.Notice) error {
		ended <- n
		return nil
	}}
	o := openOffice(t, db, config, nil)
	_, err := o.Submit(t.Context(), request(calls(start(calls(call("pay"))), start(calls(call("ls"), call("pay"))))))
	noError(t, err)
	tasks := map[string]bool{}
	for parentEnded := false; !parentEnded || len(tasks) < 2; {
		n := <-ended
		if n.Parent == "" {
			parentEnded = true
		} else {
			tasks[n.Run.Thread] = true
		}
	}
	noError(t, o.Shutdown(t.Context()))
	ids := slices.Sorted(maps.Keys(tasks))
	deleters["archive"](o, ids[0])

	o = openOffice(t, db, config, nil)
	for len(o.reports()) == 0 {
		<-ended
	}
	noError(t, o.Shutdown(t.Context()))
	equal(t, o.reports(), []string{deletedReport})
	deleters["archive"](o, "t")
	equal(t, o.family(), nil)
	o.wantNothingOf("t", ids[1])
}

func TestDeletionOnBolt(t *testing.T) { testDeletion(t, openBolt(t)) }

func TestDeletionOnPostgres(t *testing.T) { testDeletion(t, openPostgres(t)) }
