package checkpointtest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

func testAgenda(e *env) {
	a := e.agenda("t")
	e.sameHead(a.Head, checkpoint.Thread{ID: "t"})
	e.sameRuns(a.Open, nil)

	e.amend("t", adding(checkpoint.Open, "z", "a"), adding(checkpoint.Ended, "b"), adding(checkpoint.Closed, "c"), adding(checkpoint.Open, "m"))
	e.amend("tt", adding(checkpoint.Open, "other"))
	e.amend("t", amendment{Put: []run{e.run("t", "z")}}) // Replacing a run does not change its place.
	e.write("t", batch{Append: records("", 7), Status: checkpoint.Paused, Metadata: meta{"k": "v"}, Data: []byte("d")})
	a = e.agenda("t")
	e.sameHead(a.Head, e.head("t"))
	want := []run{e.run("t", "z"), e.run("t", "a"), e.run("t", "m")}
	e.sameRuns(a.Open, want)
	if !slices.EqualFunc(a.Open, want, func(a, b run) bool { return a.Seq == b.Seq }) {
		e.Fatalf("the agenda has %+v, but Run returns %+v", a.Open, want)
	}
}

func testAmendHead(e *env) {
	e.amend("t", amendment{}, amendment{Remove: []string{"a"}}, amendment{Batch: batch{Delete: true}})
	e.wantMissing("t")
	e.wantList(checkpoint.Query{})

	e.amend("t", adding(checkpoint.Open, "a"))
	t := e.head("t")
	e.sameHead(t, checkpoint.Thread{ID: "t", Status: checkpoint.Done, Created: t.Created, Updated: t.Created})
	if time.Since(t.Created).Abs() > time.Hour {
		e.Fatalf("adding a run created its thread at %v", t.Created)
	}
	e.wantList(checkpoint.Query{Status: checkpoint.Done}, "t")

	e.amend("t", amendment{Batch: batch{Append: records("", 3), Status: checkpoint.Paused, Time: epoch}})
	e.amend("t", amendment{}, adding(checkpoint.Open, "b"), amendment{Put: []run{e.at(checkpoint.Closed, "t", "a")}}, amendment{Remove: []string{"a", "b"}})
	e.wantHead(checkpoint.Thread{ID: "t", Status: checkpoint.Paused, Created: t.Created, Updated: epoch, Seq: 3})
	e.wantLog("t", "", 3)
}

func testAmendOrder(e *env) {
	e.amend("t", adding(checkpoint.Open, "a", "b"))
	again := adding(checkpoint.Ended, "a")
	again.Remove = []string{"a"}
	e.amend("t", again)
	e.wantRuns(runQuery{}, "a", "b")

	// Of two replacements, the later stays.
	e.amend("t", amendment{Put: []run{e.at(checkpoint.Open, "t", "a"), e.at(checkpoint.Closed, "t", "a")}})
	e.wantRuns(runQuery{Stage: checkpoint.Closed}, "a")
	e.wantBacklog(1)

	e.write("t", batch{Append: records("", 1), Status: checkpoint.Paused})
	again = adding(checkpoint.Open, "b")
	again.Batch.Delete = true
	e.amend("t", again)
	e.wantRuns(runQuery{}, "b")
	e.wantLogs("t")
	e.wantList(checkpoint.Query{Status: checkpoint.Done}, "t")
}

func testAmendAtomic(e *env) {
	e.amend("t", adding(checkpoint.Open, "a", "b", "c"), adding(checkpoint.Closed, "closed"), amendment{Batch: batch{Append: records("", 1)}})
	head := e.head("t")
	runs := e.runs(runQuery{})
	unchanged := func() {
		e.Helper()
		e.wantHead(head)
		e.wantLog("t", "", 1)
		e.sameRuns(e.runs(runQuery{}), runs)
		e.wantBacklog(3)
	}
	b := e.run("t", "b")
	c := e.run("t", "c")
	good := amendment{
		Batch:  batch{Append: records("", 2), Status: checkpoint.Failed},
		Remove: []string{"b"},
		Put:    []run{e.at(checkpoint.Ended, "t", "a"), {ID: "new", Stage: checkpoint.Open}},
	}
	for _, bad := range []struct {
		run
		want error // If want is nil, any error will do.
	}{
		{run{ID: "c", Stage: checkpoint.Open}, checkpoint.ErrExists},
		{run{ID: "closed", Stage: checkpoint.Open}, checkpoint.ErrExists},
		{run{ID: "new", Stage: checkpoint.Open}, checkpoint.ErrExists},
		{run{ID: "absent", Seq: c.Seq, Stage: checkpoint.Open}, checkpoint.ErrNotFound},
		{run{ID: "c", Seq: b.Seq, Stage: checkpoint.Open}, checkpoint.ErrNotFound},
		{b, checkpoint.ErrNotFound},
		{run{ID: "no stage"}, nil},
		{run{ID: "c", Seq: c.Seq, Stage: checkpoint.Closed + 1}, nil},
	} {
		a := good
		a.Put = append(slices.Clone(a.Put), bad.run)
		err := e.try("t", a)
		if err == nil || bad.want != nil && !errors.Is(err, bad.want) {
			e.Fatalf("putting %+v: got error %v, want a failure with %v", bad.run, err, bad.want)
		}
		unchanged()
	}

	a := good
	a.Batch.Append = records("", 2, 1)
	e.wantErr("a record out of order", e.try("t", a), checkpoint.ErrOutOfOrder)
	e.wantErr("replacing after Delete", e.try("t", amendment{Batch: batch{Delete: true}, Put: []run{c}}), checkpoint.ErrNotFound)
	e.wantErr("replacing in another thread", e.try("u", amendment{Put: []run{c}}), checkpoint.ErrNotFound)
	e.wantMissing("u")
	unchanged()

	// The saver has no business with a plan's error, whatever it resembles.
	for _, want := range []error{errors.New("refused"), checkpoint.ErrFull, checkpoint.ErrUnavailable, context.Canceled} {
		got := e.runSaver().Amend(e.ctx, "t", nil, func(agenda) (amendment, error) { return good, want })
		if !errors.Is(got, want) || got.Error() != want.Error() {
			e.Fatalf("a plan failed with %q, and Amend returned %v", want, got)
		}
		unchanged()
	}
	e.amend("t", good)
}

func testAmendFencing(e *env) {
	s := e.runSaver()
	fenced := func(c checkpoint.Claim) {
		e.Helper()
		for _, a := range []amendment{{}, adding(checkpoint.Open, "late")} {
			e.wantErr("Amend with a lost claim", s.Amend(e.ctx, "t", c, fixed(a)), checkpoint.ErrFenced)
		}
	}
	first := e.claim("t", plain)
	e.must(s.Amend(e.ctx, "t", first, fixed(adding(checkpoint.Open, "a"))))
	e.amend("t", adding(checkpoint.Open, "b"), amendment{Batch: batch{Append: records("", 1)}})
	e.must(first.Write(e.ctx, batch{Append: records("", 2)})) // The claim is still held, and its holder sees the change.
	e.amend("t", amendment{Batch: batch{Append: records("", 3), Metadata: meta{"k": "v"}}})
	e.wantErr("Write behind an Amend", first.Write(e.ctx, batch{Append: records("", 3)}), checkpoint.ErrOutOfOrder)
	e.must(first.Write(e.ctx, batch{Append: records("", 4)}))
	if t := e.head("t"); t.Metadata["k"] != "v" {
		e.Fatalf("the holder's write undid an amendment: %+v", t)
	}

	if s.Amend(e.ctx, "t", e.claim("u", plain), fixed(adding(checkpoint.Open, "stray"))) == nil {
		e.Fatalf("Amend accepted a claim on another thread")
	}
	second := e.claim("t", token(1, 1))
	fenced(first)
	e.must(s.Amend(e.ctx, "t", second, fixed(adding(checkpoint.Open, "c"))))
	e.must(second.Release(e.ctx))
	fenced(second)
	e.wantRuns(runQuery{}, "c", "b", "a")
	e.wantLog("t", "", 4, 3, 2, 1)
}

// testAmendRelease checks a saver that offers to release a claim with an amendment.
func testAmendRelease(e *env) {
	s := e.runSaver()
	offered := false
	releasing := func(a amendment) func(agenda) (amendment, error) {
		return func(found agenda) (amendment, error) {
			offered = found.CanRelease
			a.Release = true
			return a, nil
		}
	}
	c := e.claim("t", plain)
	e.must(s.Amend(e.ctx, "t", nil, releasing(adding(checkpoint.Open, "a"))))
	if offered {
		e.Fatalf("an agenda with no claim has CanRelease")
	}
	e.must(s.Amend(e.ctx, "t", c, releasing(amendment{})))
	if !offered {
		return
	}
	e.wantErr("a bad amendment", s.Amend(e.ctx, "t", c, releasing(adding(checkpoint.Open, "a"))), checkpoint.ErrExists)
	_, err := s.Claim(e.ctx, "t", plain)
	e.wantErr("Claim, when no amendment of the holder has been stored", err, checkpoint.ErrClaimed)

	for i := range 20 {
		id := fmt.Sprint("run", i)
		var next checkpoint.Claim
		e.together(2, func(who int) (err error) {
			if who == 0 {
				return s.Amend(e.ctx, "t", c, releasing(adding(checkpoint.Ended, id)))
			}
			for err = checkpoint.ErrNotFound; errors.Is(err, checkpoint.ErrNotFound); runtime.Gosched() {
				_, err = s.Run(e.ctx, "t", id)
			}
			next, err = s.Claim(e.ctx, "t", plain)
			return err
		})
		e.wantErr("Write after the release", c.Write(e.ctx, batch{Append: records("", 1)}), checkpoint.ErrFenced)
		e.must(c.Release(e.ctx))
		e.must(next.Write(e.ctx, batch{}))
		c = next
	}
	e.must(c.Release(e.ctx))
}

func testAmendFenceRace(e *env) {
	s := e.runSaver()
	e.raceWith(func(id string, c checkpoint.Claim, b batch) error {
		return s.Amend(e.ctx, id, c, fixed(amendment{Batch: b}))
	}, func(id string, c checkpoint.Claim) {
		if id < "5" {
			e.claim(id, token(1, 1))
		} else {
			e.must(c.Release(e.ctx))
		}
	})
}

// testConcurrentAmends has plans count in the head, a log and a run at once,
// among writes to the same head. None may be lost, nor see half of another.
func testConcurrentAmends(e *env) {
	const writers, writes = 6, 10
	s := e.runSaver()
	c := e.claim("t", plain)
	countOn := func(a agenda) (amendment, error) {
		if len(a.Open) == 0 {
			a.Open = []run{{ID: "count", Stage: checkpoint.Open}}
		}
		r := a.Open[0]
		if uint64(len(r.Data)) != a.Head.Seq {
			return amendment{}, fmt.Errorf("saw half an amendment: Seq %d with a count of %d", a.Head.Seq, len(r.Data))
		}
		r.Data = append(r.Data, '.')
		return amendment{Batch: batch{Append: records("", a.Head.Seq+1)}, Put: []run{r}}, nil
	}
	e.together(3*writers, func(i int) (err error) {
		for n := 0; n < writes && err == nil; n++ {
			switch i % 3 {
			case 0:
				err = s.Amend(e.ctx, "t", nil, countOn)
			case 1:
				err = s.Amend(e.ctx, "t", c, countOn)
			default:
				err = c.Write(e.ctx, batch{Metadata: meta{fmt.Sprint(i, n): "v"}})
			}
		}
		return err
	})
	e.wantLog("t", "", count(2*writers*writes, 1)...)
	keys := len(e.head("t").Metadata)
	n := len(e.run("t", "count").Data)
	if keys != writers*writes || n != 2*keys {
		e.Fatalf("got %d metadata keys and a count of %d, want %d and twice that", keys, n, writers*writes)
	}
}

// testFailingPlans has bad amendments among the good, which must not suffer. A
// plan's panic may reach its caller, or come back as an error.
func testFailingPlans(e *env) {
	const threads, rounds = 8, 9
	s := e.runSaver()
	bad := []planner{
		func(agenda) (amendment, error) { return adding(checkpoint.Open, "bad"), errors.New("refused") },
		func(agenda) (amendment, error) { panic("on purpose") },
		fixed(adding(checkpoint.Open, "bad", "bad")),
	}
	succeeds := func(thread string, plan planner) bool {
		defer func() { _ = recover() }()
		return s.Amend(e.ctx, thread, nil, plan) == nil
	}
	e.together(threads, func(i int) error {
		for n := range rounds {
			if succeeds(fmt.Sprint(i), bad[(i+n)%len(bad)]) {
				return errors.New("a bad amendment succeeded")
			}
			if err := e.try(fmt.Sprint(i), adding(checkpoint.Open, fmt.Sprint(n))); err != nil {
				return err
			}
		}
		return nil
	})
	if n := len(e.runs(runQuery{})); n != threads*rounds {
		e.Fatalf("got %d runs, want %d", n, threads*rounds)
	}
	e.wantBacklog(threads * rounds)
}

// testWatch waits for each change as a caller would: it looks again at every
// signal, so one that comes before the change is visible does not count.
func testWatch(e *env) {
	s := e.runSaver()
	gone, cancel := context.WithCancel(e.ctx)
	s.Watch(gone, "t")
	cancel()
	s.Watch(e.ctx, "t") // A watcher that never reads must not block anyone.
	watchers := []<-chan struct{}{s.Watch(e.ctx, "t"), s.Watch(e.ctx, "t")}

	c := e.claim("t", plain)
	amend := func(c checkpoint.Claim, a amendment) func() error {
		return func() error { return s.Amend(e.ctx, "t", c, fixed(a)) }
	}
	for step, change := range []struct {
		apply func() error
		runs  int
		seq   uint64
	}{
		{amend(nil, adding(checkpoint.Open, "a")), 1, 0},
		{amend(c, adding(checkpoint.Closed, "b")), 2, 0},
		{amend(c, amendment{Batch: batch{Append: records("", 1)}}), 2, 1},
		{amend(nil, amendment{Remove: []string{"a"}}), 1, 1},
		{func() error { return c.Write(e.ctx, batch{Delete: true}) }, 0, 0},
		{amend(nil, adding(checkpoint.Open, "a")), 1, 0},
		{amend(nil, amendment{Batch: batch{Delete: true}}), 0, 0},
	} {
		done := make(chan error, 1)
		go func() { done <- change.apply() }()
		for _, signals := range watchers {
			for seen := false; !seen; {
				select {
				case <-signals:
				case <-e.ctx.Done():
					e.Fatalf("no signal followed change %d, which returned %v", step, <-done)
				}
				t, err := s.Thread(e.ctx, "t")
				e.must(ignore(err, checkpoint.ErrNotFound))
				seen = t.Seq == change.seq && len(e.runs(runQuery{})) == change.runs
			}
		}
		e.must(<-done)
	}
}
