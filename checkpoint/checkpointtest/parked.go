package checkpointtest

import (
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// parking returns an amendment that adds parked runs.
func parking(ids ...string) amendment {
	a := adding(checkpoint.Open, ids...)
	for i := range a.Put {
		a.Put[i].Parked = true
	}
	return a
}

func testParked(e *env) {
	e.inboxSaver()
	e.amend("t", parking("first"), adding(checkpoint.Open, "a", "last"))
	e.amend("u", parking("other"))
	r := e.run("t", "a")
	for _, next := range []run{
		{Stage: checkpoint.Open, Parked: true},
		{Stage: checkpoint.Open, Parked: true},
		{Stage: checkpoint.Open},
		{Stage: checkpoint.Ended, Parked: true},
		{Stage: checkpoint.Open, Parked: true},
		{Stage: checkpoint.Closed, Parked: true},
		{Stage: checkpoint.Open, Parked: true},
	} {
		r.Stage = next.Stage
		r.Parked = next.Parked
		e.amend("t", amendment{Put: []run{r}})
		r.Parked = r.Parked && r.Stage == checkpoint.Open
		e.sameRuns([]run{e.run("t", "a")}, []run{r})

		matching := func(q runQuery) []run {
			all := []run{e.run("u", "other"), e.run("t", "last"), r, e.run("t", "first")}
			return slices.DeleteFunc(all, func(r run) bool { return !q.Match(r) })
		}
		for _, q := range []runQuery{{}, {SkipParked: true}, {Thread: "t"}, {Thread: "t", SkipParked: true, OldestFirst: true}} {
			for q.Stage = range checkpoint.Closed + 1 {
				e.sameRuns(e.runs(q), matching(q))
			}
		}
		open := matching(runQuery{Thread: "t", Stage: checkpoint.Open})
		slices.Reverse(open)
		e.sameRuns(e.agenda("t").Open, open)
		e.wantBacklog(len(matching(runQuery{Stage: checkpoint.Open, SkipParked: true})))
	}
	e.wantErr("adding a parked run again", e.try("t", adding(checkpoint.Open, "a")), checkpoint.ErrExists)
	e.amend("t", amendment{Remove: []string{"a", "first"}})
	e.wantRuns(runQuery{}, "other", "last")
	e.wantBacklog(1)
}

// testParkedCost sees only this process. A server's plan needs a test of its own.
func testParkedCost(e *env) {
	e.inboxSaver()
	cost := func() uint64 {
		return allocated(func() {
			e.wantRuns(runQuery{Stage: checkpoint.Open, SkipParked: true}, "open")
			e.wantBacklog(1)
		})
	}
	e.amend("t", adding(checkpoint.Open, "open"))
	alone := cost()
	const n, size = 200, 2 << 10
	var a amendment
	for i := range n {
		a.Put = append(a.Put, run{ID: fmt.Sprint(i), Stage: checkpoint.Open, Parked: true, Data: make([]byte, size)})
	}
	e.amend("t", a)
	among := cost()
	if among > alone+n*size/8 {
		e.Fatalf("finding the runs that are not parked allocated %d bytes alone, and %d among others", alone, among)
	}
}
