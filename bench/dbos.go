package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	_ "github.com/dbos-inc/dbos-transact-golang/dbos/driver/sqlite"
	"github.com/jackc/pgx/v5"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/checkpoint/postgres"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

// This file compares queued runs with the workflows of DBOS Transact. Both have
// their default settings, and a restart would continue either unasked.

// postgresEnv has the URL of a server, which scripts/services sets.
const postgresEnv = "DEEPGRAPH_TEST_POSTGRES"

var stepResult = strings.Repeat("0123456789abcdef", 64)

// An engine runs one workflow of so many steps, from submit to result, and checks it.
type engine struct {
	run   func(steps int)
	close func()
}

func ourEngine(db checkpoint.Saver) engine {
	want := state.Value[int]("want")
	results := state.List[string]("results")
	b := graph.New("loop", want, results)
	b.Node("step", func(_ context.Context, t *graph.Task) error {
		results.Append(t, stepResult)
		return nil
	})
	b.Edge(graph.Start, "step")
	b.Route("step", func(s state.Reader) string {
		if len(results.Get(s)) < want.Get(s) {
			return "step"
		}
		return graph.End
	}, "step", graph.End)
	g := must(b.Compile(graph.Config{Checkpointer: db}))
	q := must(queue.New(queue.Config{Graphs: map[string]*graph.Graph{"loop": g}}))

	var threads atomic.Int64
	run := func(steps int) {
		thread := strconv.FormatInt(threads.Add(1), 10)
		run := must(q.Submit(ctx, queue.Request{Graph: "loop", Input: graph.With(want.Of(steps)), Options: graph.Options{Thread: thread}}))
		got := results.Get(must(q.Wait(ctx, thread, run.ID)))
		expect("the count of results", len(got), steps)
		expect("the last result", got[steps-1], stepResult)
	}
	return engine{run: run, close: func() { check(q.Shutdown(ctx)) }}
}

func dbosLoop(c dbos.Context, steps int) (done int, err error) {
	for ; done < steps; done++ {
		result, err := dbos.RunAsStep(c, func(context.Context) (string, error) { return stepResult, nil })
		if err != nil || result != stepResult {
			return done, err
		}
	}
	return done, nil
}

func dbosEngine(url string) engine {
	c := must(dbos.NewContext(ctx, dbos.Config{AppName: "bench", DatabaseURL: url, Logger: slog.New(slog.DiscardHandler)}))
	dbos.RegisterWorkflow(c, dbosLoop)
	check(dbos.Launch(c))
	run := func(steps int) {
		workflow := must(dbos.RunWorkflow(c, dbosLoop, steps))
		expect("the count of steps", must(workflow.GetResult()), steps)
	}
	return engine{run: run, close: func() { _ = dbos.Shutdown(c, time.Minute) }}
}

// A load is how many callers each run how many workflows of how many steps.
type load struct{ callers, each, steps int }

// loads are in the order of the keys: short_1, long_1, short_64 and long_64.
var loads = []load{{1, 50, 3}, {1, 1, 200}, {64, 8, 3}, {64, 1, 50}}

// rate returns the steps a second.
func (l load) rate(e engine) float64 {
	runs := l.callers * l.each
	elapsed := seconds(func() { inParallel(runs, l.callers, func(int) { e.run(l.steps) }) })
	return float64(runs*l.steps) / elapsed
}

func compareEngines(ours, theirs engine) (figures []figure) {
	defer ours.close()
	defer theirs.close()
	for _, l := range loads {
		rates := interleave(7, func() float64 { return l.rate(ours) }, func() float64 { return l.rate(theirs) })
		figures = append(figures, figure{rates[0] / rates[1], fmt.Sprintf("%.0f steps a second; DBOS %.0f", rates[0], rates[1])})
	}
	return figures
}

func versusDBOSOnFiles() []figure {
	path, remove := scratch()
	defer remove()
	db := must(bolt.Open(path))
	defer func() { check(db.Close()) }()
	return compareEngines(ourEngine(db), dbosEngine("sqlite:"+path+".sqlite"))
}

// onPostgres calls measure with a new database, or skips it if there is no server.
func onPostgres(measure func(url string, db *postgres.DB, admin *pgx.Conn) []figure) []figure {
	server := os.Getenv(postgresEnv)
	if server == "" {
		return nil
	}
	admin := must(pgx.Connect(ctx, server))
	defer func() { check(admin.Close(ctx)) }()
	name := fmt.Sprint("bench_", os.Getpid())
	must(admin.Exec(ctx, "CREATE DATABASE "+name))
	defer func() { must(admin.Exec(ctx, "DROP DATABASE "+name+" WITH (FORCE)")) }()

	address := must(url.Parse(server))
	address.Path = name
	db := must(postgres.Open(ctx, address.String()))
	defer func() { check(db.Close()) }()
	return measure(address.String(), db, admin)
}

func versusDBOSOnPostgres() []figure {
	return onPostgres(func(url string, db *postgres.DB, _ *pgx.Conn) []figure {
		return compareEngines(ourEngine(db), dbosEngine(url))
	})
}

// queuedCommits counts the transaction ids that the whole server gives out.
func queuedCommits() []figure {
	return onPostgres(func(url string, db *postgres.DB, admin *pgx.Conn) []figure {
		nextID := func() (id float64) {
			check(admin.QueryRow(ctx, `SELECT pg_snapshot_xmax(pg_current_snapshot())::text::float8`).Scan(&id))
			return id
		}
		count := func(e engine) float64 {
			const runs = 100
			e.run(3)
			before := nextID()
			for range runs {
				e.run(3)
			}
			e.close()
			return (nextID() - before) / runs
		}
		ours := count(ourEngine(db))
		return []figure{{ours, fmt.Sprintf("DBOS %.1f", count(dbosEngine(url)))}}
	})
}
