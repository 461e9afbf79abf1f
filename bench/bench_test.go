package main

import (
	"context"
	"fmt"
	"runtime/pprof"
	"testing"
	"time"

	"github.com/cloudwego/eino/compose"
	"github.com/jackc/pgx/v5"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/checkpoint/postgres"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/compact"
)

// Each workload checks its own result, and panics if it is wrong.
var workloads = []struct {
	name       string
	ours, eino func() func()
}{
	{"loop", ourLoop, einoLoop},
	{"fanout", ourFanout, func() func() { return einoFanout(compose.AnyPredecessor) }},
	{"fanout-dag", ourFanout, func() func() { return einoFanout(compose.AllPredecessor) }},
	{"turns", ourTurns, einoTurns},
	{"delegation", ourDelegation, einoDelegation},
}

func TestWorkloadsGiveTheRightResults(t *testing.T) {
	for _, w := range workloads {
		t.Run(w.name, func(*testing.T) {
			w.ours()()
			w.eino()()
		})
	}
}

func TestBytesPerTurn(t *testing.T) {
	if _, bytes := durableTurns(1, agentTurns, deepagent.Profile{}); bytes < 1024 || bytes > 5000 {
		t.Errorf("a turn with a 1 KiB result takes %.0f bytes, want at most 5,000", bytes)
	}
}

func TestBytesPerTurnDoNotGrow(t *testing.T) {
	whole := deepagent.Profile{ExcludedMiddleware: []string{compact.Name}}
	_, short := durableTurns(1, agentTurns, whole)
	if _, long := durableTurns(1, longTurns, whole); long > 1.2*short {
		t.Errorf("a turn takes %.0f bytes over %d turns, and %.0f over %d", short, agentTurns, long, longTurns)
	}
}

// BenchmarkOurs is for profiling.
func BenchmarkOurs(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			run := w.ours()
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
		})
	}
	b.Run("durable", func(b *testing.B) {
		for b.Loop() {
			durableTurns(64, agentTurns, deepagent.Profile{})
		}
	})
}

func TestEnginesGiveTheRightResults(t *testing.T) {
	path, remove := scratch()
	defer remove()
	db := must(bolt.Open(path))
	defer func() { check(db.Close()) }()
	for _, e := range []engine{ourEngine(db), dbosEngine("sqlite:" + path + ".sqlite")} {
		e.run(3)
		e.close()
	}
}

// BenchmarkQueued is for profiling.
func BenchmarkQueued(b *testing.B) {
	measure := func(name string, db checkpoint.Saver) {
		e := ourEngine(db)
		defer e.close()
		for _, l := range loads {
			b.Run(fmt.Sprintf("%s_%dx%d", name, l.callers, l.steps), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					b.ReportMetric(l.rate(e), "steps/s")
				}
			})
		}
	}
	path, remove := scratch()
	defer remove()
	db := must(bolt.Open(path))
	defer func() { check(db.Close()) }()
	measure("file", db)
	onPostgres(func(_ string, db *postgres.DB, _ *pgx.Conn) []figure {
		measure("pg", db)
		return nil
	})
}

func TestSleepersGiveTheRightResults(*testing.T) {
	onNewFile(func(db *bolt.DB) {
		d := openDormitory(db, 0)
		defer d.close()
		d.plainRate(3)
		d.timerRate(3, 5*time.Second)
	})
}

// BenchmarkTimers is for profiling.
func BenchmarkTimers(b *testing.B) {
	for b.Loop() {
		onNewFile(func(db *bolt.DB) {
			d := openDormitory(db, 0)
			defer d.close()
			due := time.Now().Add(15 * time.Second)
			d.add(timersTogether, due)
			pprof.Do(ctx, pprof.Labels("phase", "waking"), func(context.Context) {
				d.close()
				time.Sleep(time.Until(due))
				d = openDormitory(db, 0)
				defer d.close()
				inParallel(timersTogether, callers, func(i int) { d.wait(i, due) })
			})
		})
	}
}
