package checkpointtest

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

type (
	run       = checkpoint.Run
	runQuery  = checkpoint.RunQuery
	agenda    = checkpoint.Agenda
	amendment = checkpoint.Amendment
	planner   = func(agenda) (amendment, error)
)

var stages = []checkpoint.Stage{checkpoint.Open, checkpoint.Ended, checkpoint.Closed}

func (e *env) runSaver() checkpoint.RunSaver {
	s, ok := e.saver.(checkpoint.RunSaver)
	if !ok {
		e.Skip("the saver is not a RunSaver")
	}
	return s
}

// fixed returns a plan that ignores the agenda.
func fixed(a amendment) planner {
	return func(agenda) (amendment, error) { return a, nil }
}

// adding returns an amendment that adds runs whose data follows from their id.
func adding(stage checkpoint.Stage, ids ...string) (a amendment) {
	for _, id := range ids {
		a.Put = append(a.Put, run{ID: id, Stage: stage, Data: []byte("#" + id)})
	}
	return a
}

func (e *env) try(thread string, a amendment) error {
	return e.runSaver().Amend(e.ctx, thread, nil, fixed(a))
}

func (e *env) amend(thread string, amendments ...amendment) {
	e.Helper()
	for _, a := range amendments {
		e.must(e.try(thread, a))
	}
}

func (e *env) agenda(thread string) (seen agenda) {
	e.Helper()
	e.must(e.runSaver().Amend(e.ctx, thread, nil, func(a agenda) (amendment, error) {
		seen = a
		return amendment{}, nil
	}))
	return seen
}

func (e *env) run(thread, id string) run {
	e.Helper()
	r, err := e.runSaver().Run(e.ctx, thread, id)
	e.must(err)
	return r
}

// at returns a stored run, moved to another stage.
func (e *env) at(stage checkpoint.Stage, thread, id string) run {
	e.Helper()
	r := e.run(thread, id)
	r.Stage = stage
	return r
}

// runs returns the matches of q, newest first even if the saver honours OldestFirst.
func (e *env) runs(q runQuery) (runs []run) {
	e.Helper()
	for r, err := range e.runSaver().Runs(e.ctx, q) {
		e.must(err)
		runs = append(runs, r)
	}
	if q.OldestFirst && len(runs) > 1 && runs[0].Seq < runs[1].Seq {
		slices.Reverse(runs)
	}
	for i, r := range runs {
		if i > 0 && r.Seq >= runs[i-1].Seq || r.Seq == 0 {
			e.Fatalf("Runs(%+v) yielded Seq %d out of order", q, r.Seq)
		}
	}
	return runs
}

// sameRuns ignores Seq, which each saver chooses.
func (e *env) sameRuns(got, want []run) {
	e.Helper()
	if !slices.EqualFunc(got, want, func(a, b run) bool {
		return a.Thread == b.Thread && a.ID == b.ID && a.Stage == b.Stage && a.Parked == b.Parked && bytes.Equal(a.Data, b.Data)
	}) {
		e.Fatalf("got runs %+v, want %+v", got, want)
	}
}

func (e *env) wantRuns(q runQuery, ids ...string) {
	e.Helper()
	var got []string
	for _, r := range e.runs(q) {
		got = append(got, r.ID)
	}
	if !slices.Equal(got, ids) {
		e.Fatalf("Runs(%+v) = %q, want %q", q, got, ids)
	}
}

func (e *env) wantNoRun(thread, id string) {
	e.Helper()
	_, err := e.runSaver().Run(e.ctx, thread, id)
	e.wantErr(fmt.Sprintf("Run(%q, %q)", thread, id), err, checkpoint.ErrNotFound)
}

func (e *env) wantBacklog(want int) {
	e.Helper()
	got, err := e.runSaver().Backlog(e.ctx)
	e.must(err)
	if got != want {
		e.Fatalf("Backlog() = %d, want %d", got, want)
	}
}

func testRunStages(e *env) {
	e.wantBacklog(0)
	e.wantRuns(runQuery{})
	e.wantRuns(runQuery{Thread: "t"})
	e.wantNoRun("t", "a")
	e.amend("t", adding(checkpoint.Open, "b", "a"))
	e.amend("u", adding(checkpoint.Open, "other"))
	e.wantNoRun("u", "a")

	r := e.run("t", "a")
	for i, now := range slices.Concat(stages, stages[:1], stages[2:], stages[2:]) {
		r.Stage = now
		r.Data = bytes.Repeat([]byte{0, 0xff}, i%3) // Some runs have no data.
		e.amend("t", amendment{Put: []run{{Thread: "ignored", ID: r.ID, Seq: r.Seq, Stage: now, Data: r.Data}}})
		got := e.run("t", "a")
		e.sameRuns([]run{got}, []run{r})
		if got.Seq != r.Seq {
			e.Fatalf("replacing a run changed its Seq from %d to %d", r.Seq, got.Seq)
		}
		all := []run{e.run("u", "other"), r, e.run("t", "b")}
		for _, thread := range []string{"", "t", "u", "ignored"} {
			for stage := range checkpoint.Closed + 1 {
				q := runQuery{Thread: thread, Stage: stage}
				e.sameRuns(e.runs(q), slices.DeleteFunc(slices.Clone(all), func(r run) bool { return !q.Match(r) }))
			}
		}
		e.wantBacklog(len(e.runs(runQuery{Stage: checkpoint.Open})))
	}
	e.amend("t", amendment{Remove: []string{"a", "absent", "b", "a"}})
	e.wantNoRun("t", "a")
	e.wantRuns(runQuery{}, "other")
	e.wantBacklog(1)
}

func testRunNames(e *env) {
	for _, thread := range oddNames {
		e.amend(thread, adding(checkpoint.Open, oddNames...))
	}
	e.write(oddNames[0], batch{Delete: true})
	left := slices.Clone(oddNames[1:])
	slices.Reverse(left)
	for _, thread := range left {
		e.amend(thread, amendment{Remove: oddNames[:1]})
		e.wantRuns(runQuery{Thread: thread}, left...)
		e.sameRuns([]run{e.run(thread, thread)}, []run{{Thread: thread, ID: thread, Stage: checkpoint.Open, Data: []byte("#" + thread)}})
	}
	e.wantBacklog(len(left) * len(left))
}

func testRunDelete(e *env) {
	e.amend("kept", adding(checkpoint.Open, "kept"))
	for _, remove := range []func(){
		func() { e.write("t", batch{Delete: true}) },
		func() { e.amend("t", amendment{Batch: batch{Delete: true}}) },
		func() { e.write("t", batch{Delete: true, Status: checkpoint.Paused}) },
	} {
		e.amend("t", adding(checkpoint.Open, "a", "b"), adding(checkpoint.Ended, "c"), adding(checkpoint.Closed, "d"))
		remove()
		for _, id := range []string{"a", "c", "d"} {
			e.wantNoRun("t", id)
		}
		e.wantRuns(runQuery{}, "kept")
		e.wantRuns(runQuery{Thread: "t"})
		e.sameRuns(e.agenda("t").Open, nil)
		e.wantBacklog(1)
	}
}

// testRunSeq removes the newest run in each possible way. None may free its Seq.
func testRunSeq(e *env) {
	var last uint64
	add := func(thread string) {
		e.Helper()
		e.amend(thread, adding(checkpoint.Open, "a"))
		seq := e.run(thread, "a").Seq
		if seq <= last {
			e.Fatalf("a run was given Seq %d after %d", seq, last)
		}
		last = seq
	}
	add("t")
	add("u")
	e.amend("u", amendment{Remove: []string{"a"}})
	add("u")
	e.write("u", batch{Delete: true})
	add("u")
	e.write("t", batch{Delete: true})
	e.write("u", batch{Delete: true})
	if e.config.Reopen != nil {
		e.saver = e.config.Reopen(e.TB, e.saver)
	}
	add("t")
}

func testRunsDurable(e *env) {
	if e.config.Reopen == nil {
		e.Skip("Config.Reopen is nil")
	}
	e.amend("t", adding(checkpoint.Open, "a", "b", "c", "d"))
	e.amend("t", amendment{Batch: batch{Append: records("", 1)}, Remove: []string{"b"}, Put: []run{e.at(checkpoint.Ended, "t", "a")}})
	before := e.runs(runQuery{})

	e.saver = e.config.Reopen(e.TB, e.saver)
	e.sameRuns(e.runs(runQuery{}), before)
	e.wantLog("t", "", 1)
	e.wantBacklog(2)
	e.amend("t", amendment{Put: before}) // This fails unless each run still has its Seq.
}

// testRunsOrder has enough runs to span a saver's pages, and changes them from
// inside the loop, where a saver that held a lock would block.
func testRunsOrder(e *env) {
	var want []run
	for part := range slices.Chunk(count(1, 600), 50) {
		var a amendment
		thread := fmt.Sprint(part[0] % 3)
		for _, n := range part {
			a.Put = append(a.Put, run{Thread: thread, ID: fmt.Sprint(n * 37 % 601), Stage: stages[n%3]})
		}
		e.amend(thread, a)
		want = append(want, a.Put...)
	}
	slices.Reverse(want)
	matching := func(q runQuery) []run {
		return slices.DeleteFunc(slices.Clone(want), func(r run) bool { return !q.Match(r) })
	}
	for _, q := range []runQuery{{}, {Thread: "1"}, {Stage: checkpoint.Ended}, {Thread: "2", Stage: checkpoint.Open}} {
		e.sameRuns(e.runs(q), matching(q))
		e.sameRuns(e.runs(runQuery{Thread: q.Thread, Stage: q.Stage, OldestFirst: true}), matching(q))
		// A sequence can be left early, and starts afresh each time.
		seq := e.runSaver().Runs(e.ctx, q)
		for range 2 {
			for r, err := range seq {
				e.must(err)
				e.sameRuns([]run{r}, matching(q)[:1])
				break
			}
		}
	}

	// Working through a stage, as a caller will, skips and repeats none.
	var got []run
	q := runQuery{Stage: checkpoint.Ended}
	for r, err := range e.runSaver().Runs(e.ctx, q) {
		e.must(err)
		got = append(got, r)
		if len(got)%10 == 1 {
			r.Stage = checkpoint.Closed
			e.amend(r.Thread, amendment{Put: []run{r}})
		}
	}
	e.sameRuns(got, matching(q))
}

// addBulky adds runs whose data a saver cannot read without allocating it, and
// returns their size.
func (e *env) addBulky(thread string, stage checkpoint.Stage, n uint64) (size uint64) {
	var a amendment
	for i := range n {
		a.Put = append(a.Put, run{ID: fmt.Sprint(i), Stage: stage, Data: make([]byte, 2<<10)})
	}
	e.amend(thread, a)
	return n * 2 << 10
}

func testRunsAreLazy(e *env) {
	size := e.addBulky("t", checkpoint.Closed, 2000)
	for _, q := range []runQuery{{}, {Thread: "t"}} {
		got := allocated(func() {
			for _, err := range e.runSaver().Runs(e.ctx, q) {
				e.must(err)
				break
			}
		})
		if got > size/4 {
			e.Fatalf("reading the first run of %d bytes allocated %d", size, got)
		}
	}
}

// testRunsCost sees only this process. A server's plan needs a test of its own.
func testRunsCost(e *env) {
	cost := func() uint64 {
		return allocated(func() {
			e.wantRuns(runQuery{Stage: checkpoint.Open}, "open")
			e.wantRuns(runQuery{Thread: "t", Stage: checkpoint.Ended}, "ended")
			e.agenda("t")
			e.wantBacklog(1)
		})
	}
	e.amend("t", adding(checkpoint.Open, "open"), adding(checkpoint.Ended, "ended"))
	alone := cost()
	size := e.addBulky("t", checkpoint.Closed, 200)
	among := cost()
	if among > alone+size/8 {
		e.Fatalf("finding the runs that are not closed allocated %d bytes alone, and %d among others", alone, among)
	}
}

func testRunAliasing(e *env) {
	a := adding(checkpoint.Open, "a")
	a.Batch = batch{Append: records("", 1), Metadata: meta{"k": "v"}, Data: []byte("data")}
	e.amend("t", a)
	if r := a.Put[0]; r.Seq != 0 || r.Thread != "" {
		e.Fatalf("Amend changed the run that it was given to %+v", r)
	}
	scribble := func(data ...[]byte) {
		e.Helper()
		for _, b := range data {
			clear(b[:cap(b)])
		}
		e.sameRuns(e.runs(runQuery{}), []run{{Thread: "t", ID: "a", Stage: checkpoint.Open, Data: []byte("#a")}})
		e.wantLog("t", "", 1)
		if t := e.head("t"); string(t.Data) != "data" || t.Metadata["k"] != "v" {
			e.Fatalf("the stored head changed to %+v", t)
		}
	}
	clear(a.Batch.Metadata)
	scribble(a.Put[0].Data, a.Batch.Data, a.Batch.Append[0].Data)
	scribble(e.run("t", "a").Data, e.runs(runQuery{})[0].Data)

	// An agenda is the plan's to change, and to keep.
	e.must(e.runSaver().Amend(e.ctx, "t", nil, func(a agenda) (amendment, error) {
		clear(a.Head.Metadata)
		clear(a.Head.Data)
		for i := range a.Open {
			clear(a.Open[i].Data)
			a.Open[i] = run{}
		}
		return amendment{Batch: batch{Time: epoch}}, nil
	}))
	scribble()
	kept := e.agenda("t")
	for range 3 {
		e.amend("t", amendment{Batch: batch{Delete: true, Data: make([]byte, 1000)}, Put: adding(checkpoint.Open, "b").Put})
	}
	if string(kept.Head.Data) != "data" || string(kept.Open[0].Data) != "#a" {
		e.Fatalf("later writes changed an agenda to %+v", kept)
	}
}

func testRunContext(e *env) {
	s := e.runSaver()
	e.amend("t", adding(checkpoint.Open, "a"))
	ctx, cancel := context.WithCancel(e.ctx)
	cancel()

	errs := map[string]error{"Amend": s.Amend(ctx, "t", nil, fixed(adding(checkpoint.Open, "b"))), "Runs": nil}
	_, errs["Run"] = s.Run(ctx, "t", "a")
	_, errs["Backlog"] = s.Backlog(ctx)
	for _, err := range s.Runs(ctx, runQuery{}) {
		if errs["Runs"] != nil {
			e.Fatalf("Runs went on after an error")
		}
		errs["Runs"] = err
	}
	for method, err := range errs {
		e.wantErr(method, err, context.Canceled)
	}
	e.wantRuns(runQuery{}, "a")
}

// testRunsRandom compares the saver with [checkpoint.Memory] over seeded amendments.
func testRunsRandom(e *env) {
	rng := rand.New(rand.NewPCG(3, 4))
	model := &env{TB: e.TB, ctx: e.ctx, saver: new(checkpoint.Memory)}
	name := func(n int) string { return strings.Repeat("a", 1+rng.IntN(n)) }
	_, parks := e.saver.(checkpoint.InboxSaver)
	for step := range 200 {
		thread := name(3)
		a := amendment{Batch: batch{Delete: rng.IntN(25) == 0, Time: epoch.Add(time.Duration(step) * time.Second)}}
		for range rng.IntN(2) {
			a.Remove = append(a.Remove, name(8))
		}
		for range rng.IntN(4) {
			a.Put = append(a.Put, run{ID: name(8), Stage: stages[rng.IntN(3)], Parked: parks && rng.IntN(2) == 0, Data: fmt.Append(nil, step)})
		}
		replace := rng.IntN(5) > 0
		try := func(e *env) error {
			a := amendment{Batch: a.Batch, Remove: a.Remove, Put: slices.Clone(a.Put)}
			for i, r := range a.Put {
				if old, err := e.runSaver().Run(e.ctx, thread, r.ID); err == nil && replace {
					a.Put[i].Seq = old.Seq
				}
			}
			return e.try(thread, a)
		}
		gotErr := try(e)
		wantErr := try(model)
		if (gotErr == nil) != (wantErr == nil) {
			e.Fatalf("amendment %+v: got error %v, want %v", a, gotErr, wantErr)
		}
		if e.config.Reopen != nil && step%100 == 50 {
			e.saver = e.config.Reopen(e.TB, e.saver)
		}

		q := runQuery{Thread: []string{"", thread}[rng.IntN(2)], Stage: checkpoint.Stage(rng.IntN(4))}
		q.OldestFirst = step%2 == 1
		q.SkipParked = parks && step%3 == 0
		e.sameRuns(e.runs(q), model.runs(q))
		got := e.agenda(thread)
		want := model.agenda(thread)
		e.sameHead(got.Head, want.Head)
		e.sameRuns(got.Open, want.Open)
		e.wantBacklog(len(model.runs(runQuery{Stage: checkpoint.Open, SkipParked: true})))
	}
}
