package queue_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/checkpoint/postgres"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
	"github.com/deepgraph-go/deepgraph/queue"
)

// A load is callers that submit runs of one step, and wait for them, as fast as
// they can. No run is shorter, so none is harder to keep up with.
type load struct {
	callers int

	// threads is "new" or "temporary" for a thread to each run, or "reused" for one
	// to each caller.
	threads string
}

func (l load) String() string { return fmt.Sprintf("callers=%d/threads=%s", l.callers, l.threads) }

var loads = []load{
	{64, "new"}, {64, "reused"}, {64, "temporary"},
	{1000, "new"}, {1000, "reused"}, {1000, "temporary"},
}

// A tally is a saver that counts the runs that expire, beside those that a load has finished.
type tally struct {
	checkpoint.RunSaver
	finished, expired atomic.Int64
}

func (s *tally) Amend(ctx context.Context, thread string, claim checkpoint.Claim, plan func(checkpoint.Agenda) (checkpoint.Amendment, error)) error {
	var last checkpoint.Amendment
	err := s.RunSaver.Amend(ctx, thread, claim, func(agenda checkpoint.Agenda) (_ checkpoint.Amendment, err error) {
		last, err = plan(agenda)
		return last, err
	})
	if err != nil {
		return err
	}
	if last.Batch.Delete {
		s.expired.Add(1)
	}
	for _, run := range last.Put {
		if run.Stage == checkpoint.Closed {
			s.expired.Add(1)
		}
	}
	return nil
}

// start puts the load on a new queue, until stop is called.
func (l load) start(tb testing.TB, db *tally, config queue.Config) (stop func()) {
	b := graph.New("g", order)
	b.Node("work", func(context.Context, *graph.Task) error { return nil })
	b.Edge(graph.Start, "work")
	g, err := b.Compile(graph.Config{Checkpointer: db})
	if err != nil {
		tb.Fatal(err)
	}
	config.Graphs = map[string]*graph.Graph{"g": g}
	q, err := queue.New(config)
	if err != nil {
		tb.Fatal(err)
	}

	var stopped atomic.Bool
	var callers sync.WaitGroup
	for caller := range l.callers {
		callers.Go(func() {
			req := queue.Request{Graph: "g", Input: graph.With(order.Of("a")), Temporary: l.threads == "temporary"}
			for n := 0; !stopped.Load(); n++ {
				if n == 0 || l.threads != "reused" {
					req.Options.Thread = fmt.Sprint(n, "-", caller)
				}
				run, err := q.Submit(tb.Context(), req)
				if err == nil {
					_, err = q.Wait(tb.Context(), run.Thread, run.ID)
				}
				if err != nil {
					tb.Error(err)
					return
				}
				db.finished.Add(1)
			}
		})
	}
	return func() {
		stopped.Store(true)
		callers.Wait()
		_ = q.Shutdown(context.Background()) // It can only report its context.
	}
}

func openBolt(tb testing.TB) checkpoint.RunSaver {
	db, err := bolt.Open(filepath.Join(tb.TempDir(), "runs.db"))
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = db.Close() })
	return db
}

func openPostgres(tb testing.TB) checkpoint.RunSaver {
	db, err := postgres.Open(tb.Context(), servicetest.Database(tb))
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = db.Close() })
	return db
}

var savers = []struct {
	name string
	open func(testing.TB) checkpoint.RunSaver
}{
	{"memory", func(testing.TB) checkpoint.RunSaver { return new(checkpoint.Memory) }},
	{"bbolt", openBolt},
	{"postgres", openPostgres},
}

// BenchmarkRetention keeps up a load for a second an iteration, with a Retention
// and a Sweep of one second. It reports the most runs that were past their retention
// in each half of that time. If retention keeps up, both are about a second's runs.
func BenchmarkRetention(b *testing.B) {
	for _, saver := range savers[1:] {
		for _, l := range loads {
			b.Run(fmt.Sprint(saver.name, "/", l), func(b *testing.B) {
				db := &tally{RunSaver: saver.open(b)}
				stop := l.start(b, db, queue.Config{Retention: time.Second, Sweep: time.Second})
				defer stop()

				const samples = 10 // These are in each second.
				finished := make([]int64, samples)
				var overdue []int64
				for b.Loop() {
					for range samples {
						time.Sleep(time.Second / samples)
						overdue = append(overdue, finished[len(finished)-samples]-db.expired.Load())
						finished = append(finished, db.finished.Load())
					}
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(db.finished.Load())/b.Elapsed().Seconds(), "runs/s")
				b.ReportMetric(float64(slices.Max(overdue[:len(overdue)/2])), "overdue-early")
				b.ReportMetric(float64(slices.Max(overdue[len(overdue)/2:])), "overdue-late")
			})
		}
	}
}

// A slowDisk is a saver on which each write waits for a commit. A commit takes a
// millisecond, and has room for the 128 writes that have waited longest.
type slowDisk struct {
	checkpoint.RunSaver
	room chan struct{}
}

type slowClaim struct {
	checkpoint.Claim
	disk *slowDisk
}

func (d *slowDisk) awaitCommit() {
	d.room <- struct{}{}
	time.Sleep(time.Millisecond)
	<-d.room
}

func (d *slowDisk) Claim(ctx context.Context, thread string, token checkpoint.Token) (checkpoint.Claim, error) {
	claim, err := d.RunSaver.Claim(ctx, thread, token)
	return slowClaim{claim, d}, err
}

func (c slowClaim) Write(ctx context.Context, b checkpoint.Batch) error {
	c.disk.awaitCommit()
	return c.Claim.Write(ctx, b)
}

func (d *slowDisk) Amend(ctx context.Context, thread string, claim checkpoint.Claim, plan func(checkpoint.Agenda) (checkpoint.Amendment, error)) error {
	if c, ok := claim.(slowClaim); ok {
		claim = c.Claim
	}
	d.awaitCommit()
	return d.RunSaver.Amend(ctx, thread, claim, plan)
}

func newSlowDisk(db checkpoint.RunSaver) *slowDisk { return &slowDisk{db, make(chan struct{}, 128)} }

func TestRetentionKeepsUpWithASaturatingLoad(t *testing.T) {
	for _, l := range loads {
		t.Run(l.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db := &tally{RunSaver: newSlowDisk(new(checkpoint.Memory))}
				stop := l.start(t, db, queue.Config{Retention: 2 * time.Millisecond, Sweep: 2 * time.Millisecond})
				defer stop()
				for db.finished.Load() < int64(7*l.callers) {
					time.Sleep(time.Millisecond)
					if kept := db.finished.Load() - db.expired.Load(); kept > int64(4*l.callers) {
						t.Fatalf("%d of %d runs have yet to expire", kept, db.finished.Load())
					}
				}
			})
		})
	}
}
