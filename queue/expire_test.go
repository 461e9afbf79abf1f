package queue_test

import (
	"context"
	"fmt"
	"iter"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/postgres"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
	"github.com/deepgraph-go/deepgraph/queue"
)

// A past says how long ago some runs were created and ended.
type past struct {
	runs           int
	created, ended time.Duration
	temporary      bool
}

// addEnded stores such runs in a thread, after all that the saver has.
func addEnded(t *testing.T, db checkpoint.RunSaver, thread string, p past) {
	t.Helper()
	ago := func(d time.Duration) string { return time.Now().Add(-d).Format(time.RFC3339Nano) }
	data := fmt.Appendf(nil, `{"v": 2, "graph": "shop", "outcome": "done", "created": %q, "updated": %q, "temporary": %v}`,
		ago(p.created), ago(p.ended), p.temporary)
	var a checkpoint.Amendment
	for i := range p.runs {
		a.Put = append(a.Put, checkpoint.Run{ID: fmt.Sprint(i), Stage: checkpoint.Ended, Data: data})
	}
	noError(t, db.Amend(t.Context(), thread, nil, func(checkpoint.Agenda) (checkpoint.Amendment, error) { return a, nil }))
}

// endedRuns counts each thread's runs that have ended and have yet to expire.
func endedRuns(t *testing.T, db checkpoint.RunSaver) map[string]int {
	t.Helper()
	counts := map[string]int{}
	for run, err := range db.Runs(t.Context(), checkpoint.RunQuery{Stage: checkpoint.Ended}) {
		noError(t, err)
		counts[run.Thread]++
	}
	return counts
}

// A oneSweep is a saver that follows a queue's first sweep. It counts the ended runs
// that are read, and says when they have been, and when each amendment has.
type oneSweep struct {
	checkpoint.RunSaver
	ignoresOrder bool

	read  int
	steps chan struct{}
}

func (s *oneSweep) Runs(ctx context.Context, q checkpoint.RunQuery) iter.Seq2[checkpoint.Run, error] {
	if q.Stage != checkpoint.Ended {
		return s.RunSaver.Runs(ctx, q)
	}
	q.OldestFirst = q.OldestFirst && !s.ignoresOrder
	return func(yield func(checkpoint.Run, error) bool) {
		defer func() { s.steps <- struct{}{} }()
		for run, err := range s.RunSaver.Runs(ctx, q) {
			s.read++
			if !yield(run, err) {
				return
			}
		}
	}
}

func (s *oneSweep) Amend(ctx context.Context, thread string, claim checkpoint.Claim, plan func(checkpoint.Agenda) (checkpoint.Amendment, error)) error {
	defer func() { s.steps <- struct{}{} }()
	return s.RunSaver.Amend(ctx, thread, claim, plan)
}

// expire opens a queue until its first sweep has expired n runs.
func (s *oneSweep) expire(t *testing.T, n int) {
	t.Helper()
	s.steps = make(chan struct{}, 10_000)
	q := openShop(t, s, queue.Config{Sweep: time.Hour})
	defer q.kill()
	for range n + 1 {
		select {
		case <-s.steps:
		case <-time.After(time.Minute):
			t.Fatalf("the sweep did not expire %d runs", n)
		}
	}
}

func TestASweepReadsWhatIsDue(t *testing.T) {
	for _, saver := range savers {
		t.Run(saver.name, func(t *testing.T) {
			db := saver.open(t)
			addEnded(t, db, "old", past{runs: 20, created: time.Hour, ended: time.Hour})
			addEnded(t, db, "long", past{runs: 3, created: time.Hour, ended: time.Minute})
			addEnded(t, db, "wrong clock", past{runs: 3, created: -time.Hour, ended: -time.Hour})
			addEnded(t, db, "due", past{runs: 20, created: 17 * time.Minute, ended: 16 * time.Minute})
			addEnded(t, db, "recent", past{runs: 2000, created: 10 * time.Minute, ended: time.Minute})

			counted := &oneSweep{RunSaver: db}
			counted.expire(t, 40)
			equal(t, endedRuns(t, db), map[string]int{"long": 3, "wrong clock": 3, "recent": 2000})
			equal(t, counted.read, 20+3+3+20+1)
		})
	}
}

func TestRunsExpireOnASaverThatIgnoresTheOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := new(checkpoint.Memory)
		addEnded(t, db, "old", past{runs: 5, created: time.Hour, ended: time.Hour})
		addEnded(t, db, "recent", past{runs: 5})
		(&oneSweep{RunSaver: db, ignoresOrder: true}).expire(t, 5)
		equal(t, endedRuns(t, db), map[string]int{"recent": 5})
	})
}

func TestExpiringDoesNotHoldUpReviving(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := new(checkpoint.Memory)
		addEnded(t, db, "old", past{runs: 2000, created: time.Hour, ended: time.Hour})
		executor := new(reviver)
		s := openShop(t, newSlowDisk(db), queue.Config{Executor: executor, Sweep: time.Millisecond})
		s.submit(request("a"))
		time.Sleep(20 * time.Millisecond)
		equal(t, endedRuns(t, db)["old"] > 0, true)
		equal(t, executor.calls.Load() >= 3, true)
	})
}

func TestThreadsInUseDoNotHoldUpExpiring(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := new(checkpoint.Memory)
		idler := openShop(t, db, queue.Config{Executor: idle{}})
		idler.kill()
		const busy = 500
		for i := range busy {
			req := request("hold")
			req.Options.Thread = fmt.Sprint(i)
			addEnded(t, db, req.Options.Thread, past{runs: 1, created: time.Hour, ended: time.Hour, temporary: true})
			idler.submit(req)
		}
		addEnded(t, db, "free", past{runs: 1, created: time.Hour, ended: time.Hour, temporary: true})

		s := openShop(t, uncounted{newSlowDisk(db)}, queue.Config{Executor: idle{}, Sweep: time.Millisecond})
		time.Sleep(20 * time.Millisecond)
		s.kill()
		left := endedRuns(t, db)
		equal(t, len(left), busy)
		equal(t, left["free"], 0)
	})
}

// uncounted is a saver that cannot count its open runs.
type uncounted struct{ checkpoint.RunSaver }

func (uncounted) Backlog(context.Context) (int, error) { return 0, checkpoint.ErrCorrupt }

// remaking is a saver whose thread is made anew just before it is first claimed.
type remaking struct {
	checkpoint.RunSaver
	remake func()
}

func (r remaking) Claim(ctx context.Context, thread string, token checkpoint.Token) (checkpoint.Claim, error) {
	r.remake()
	return r.RunSaver.Claim(ctx, thread, token)
}

func TestAThreadThatTakesATemporaryOnesNameIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := new(checkpoint.Memory)
		addEnded(t, db, "t", past{runs: 1, temporary: true})
		openShop(t, remaking{db, sync.OnceFunc(func() {
			noError(t, graph.Archive{Saver: db}.Delete(t.Context(), "t"))
			addEnded(t, db, "t", past{runs: 1})
		})}, queue.Config{})
		time.Sleep(20 * time.Minute)
		equal(t, endedRuns(t, db), map[string]int{"t": 1})
	})
}

// A claim that is taken or released by itself updates its row, and costs a commit.
func TestATemporaryThreadIsDeletedInOneWrite(t *testing.T) {
	url := servicetest.Database(t)
	db, err := postgres.Open(t.Context(), url)
	noError(t, err)
	defer func() { _ = db.Close() }()
	for i := range 50 {
		addEnded(t, db, fmt.Sprint(i), past{runs: 1, created: time.Hour, ended: time.Hour, temporary: true})
	}
	noError(t, graph.Archive{Saver: db}.Delete(t.Context(), "0")) // A DB's first claim is never put off.
	servicetest.Exec(t, url, `
		CREATE TABLE updates ();
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO updates DEFAULT VALUES; RETURN NULL; END';
		CREATE TRIGGER note AFTER UPDATE ON deepgraph_claims FOR EACH ROW EXECUTE FUNCTION note()`)

	(&oneSweep{RunSaver: db}).expire(t, 49)
	conn, err := pgx.Connect(t.Context(), url)
	noError(t, err)
	defer func() { _ = conn.Close(t.Context()) }()
	for _, table := range []string{"deepgraph_threads", "deepgraph_claims", "updates"} {
		var rows int
		noError(t, conn.QueryRow(t.Context(), `SELECT count(*) FROM `+table).Scan(&rows))
		equal(t, fmt.Sprint(rows, " ", table), "0 "+table)
	}
}
