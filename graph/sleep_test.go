package graph_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// noInbox hides all of a saver but the methods that every one has.
type noInbox struct{ checkpoint.Saver }

// napping returns a node that sleeps for each duration in turn, and then signs.
func napping(durations ...time.Duration) nodeFunc {
	return func(ctx context.Context, t *graph.Task) error {
		for _, d := range durations {
			if err := graph.Sleep(ctx, "nap", d); err != nil {
				return err
			}
		}
		sign(t)
		return nil
	}
}

// wantDue checks that the thread is paused until the given time, and that the saver's
// index says so.
func wantDue(t *testing.T, g *graph.Graph, snap *graph.Snapshot, due time.Time) {
	t.Helper()
	equal(t, snap.Status, checkpoint.Paused)
	equal(t, snap.Due(), due.UTC())
	equal(t, stateOf(t, g).Due(), due.UTC())
	equal(t, dueTimes(t, g), []time.Time{due.UTC()})
}

// dueTimes returns those in the saver's index.
func dueTimes(t *testing.T, g *graph.Graph) (times []time.Time) {
	t.Helper()
	for m, err := range inboxOf(g).Due(t.Context()) {
		noError(t, err)
		times = append(times, m.Due)
	}
	return times
}

func inboxOf(g *graph.Graph) checkpoint.InboxSaver {
	saver, _ := g.Checkpointer().(checkpoint.InboxSaver)
	return saver
}

func TestASleepKeepsItsTimeAtAnyDepth(t *testing.T) {
	atDepths(t, []int{0, 1, 3}, func(t *testing.T, depth int) {
		inEachMode(t, func(t *testing.T, opts graph.Options) {
			synctest.Test(t, func(t *testing.T) {
				p := newPlan(t)
				p.node("a", napping(time.Hour))
				p.chain("a")
				g := p.nested(depth).saved()
				due := time.Now().Add(time.Hour)

				snap := invoke(t, g, graph.Input{}, opts)
				wantDue(t, g, snap, due)
				equal(t, len(snap.Interrupts), 0)
				equal(t, snap.Waits, []graph.Wait{{Kind: graph.WaitSleep, Namespace: snap.Waits[0].Namespace, Node: "a", Key: "nap", Until: due.UTC()}})

				time.Sleep(time.Hour - time.Microsecond)
				wantDue(t, g, invoke(t, g, graph.Resume(), opts), due)
				p.wantRan("a:1")

				time.Sleep(time.Microsecond)
				wantTrail(t, invoke(t, g, graph.Resume(), opts), "a")
				p.wantRan("a:2")
			})
		})
	})
}

func TestSleepsUnderOneKeyFollowEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlan(t)
		p.node("a", napping(0, time.Hour, -time.Hour, time.Minute))
		p.chain("a")
		g := p.saved()

		wantDue(t, g, invoke(t, g, graph.Input{}), time.Now().Add(time.Hour))
		time.Sleep(2 * time.Hour)
		wantDue(t, g, invoke(t, g, graph.Resume()), time.Now().Add(time.Minute))
		time.Sleep(time.Minute)
		wantTrail(t, invoke(t, g, graph.Resume()), "a")
	})
}

func TestOnlyTheSleeperThatIsDueRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlan(t)
		p.node("a", napping(time.Hour))
		p.node("b", napping(time.Minute))
		p.node("c", ask)
		p.fork(graph.Start, "a", "b", "c")
		g := p.saved()
		start := time.Now()

		wantDue(t, g, invoke(t, g, graph.Input{}), start.Add(time.Minute))
		time.Sleep(time.Minute)
		snap := invoke(t, g, graph.Wake())
		wantDue(t, g, snap, start.Add(time.Hour))
		equal(t, len(snap.Interrupts), 1)
		p.wantRan("a:1 b:2 c:1")
	})
}

func TestWakePassesNoBreakpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlan(t)
		inner := p.child("inner")
		inner.signs("held")
		inner.chain("held")
		p.Subgraph("sub", inner.compile(graph.Config{PauseBefore: []string{"held"}}))
		p.node("a", napping(time.Hour))
		p.fork(graph.Start, "a", "sub")
		g := p.saved()

		invoke(t, g, graph.Input{})
		invoke(t, g, graph.Wake())
		time.Sleep(time.Hour)
		wantNext(t, invoke(t, g, graph.Wake()), checkpoint.Paused, "sub")
		p.wantRan("a:2")
		wantTrail(t, invoke(t, g, graph.Resume()), "a held")
	})
}

func TestWakeLeavesAFailedThreadAlone(t *testing.T) {
	p := newPlan(t)
	p.flaky("a", 1)
	p.chain("a")
	g := p.saved()
	fails(t, g, graph.Input{}, errBoom)
	fails(t, g, graph.Wake(), graph.ErrUnfinished, "not paused")
	equal(t, stateOf(t, g).Status, checkpoint.Failed)
}

func TestASleepSurvivesEditsPruningAndARollback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlan(t)
		p.node("a", napping(time.Hour))
		p.chain("a")
		g := p.nested(1).saved()
		archive := graph.Archive{Saver: g.Checkpointer()}
		due := time.Now().Add(time.Hour)
		invoke(t, g, graph.Input{})

		snap, err := g.Update(t.Context(), onThread, level.Of(1))
		noError(t, err)
		wantDue(t, g, snap, due)
		noError(t, archive.Prune(t.Context(), "t", 1))
		wantDue(t, g, stateOf(t, g), due)

		head, err := g.Checkpointer().Thread(t.Context(), "t")
		noError(t, err)
		time.Sleep(time.Hour)
		equal(t, invoke(t, g, graph.Resume()).Status, checkpoint.Done)
		noError(t, archive.Rollback(t.Context(), head, nil))
		wantDue(t, g, stateOf(t, g), due)
	})
}

func TestWhatCannotWaitSaysWhy(t *testing.T) {
	expiring := graph.Question[string, string]{Key: "query", Expires: time.Hour}
	for feature, fn := range map[string]nodeFunc{
		`sleep "nap"`: napping(time.Hour),
		"deadline": func(_ context.Context, t *graph.Task) error {
			_, err := expiring.Ask(t, "")
			return err
		},
	} {
		p := newPlan(t)
		p.node("a", fn)
		p.chain("a")
		fails(t, p.bare(), graph.Input{}, graph.ErrNoCheckpointer)
		fails(t, p.on(noInbox{new(checkpoint.Memory)}), graph.Input{}, graph.ErrNoInbox, feature)

		outer := p.child("outer")
		outer.Subgraph("sub", p.compile(graph.Config{NeedsInbox: true}))
		outer.chain("sub")
		_, err := outer.Compile(graph.Config{Checkpointer: noInbox{new(checkpoint.Memory)}})
		wantError(t, err, graph.ErrNoInbox, "sleeps or deadlines")
	}
}

func TestARetrysLongWaitIsASleep(t *testing.T) {
	atDepths(t, []int{0, 2}, func(t *testing.T, depth int) {
		synctest.Test(t, func(t *testing.T) {
			p := newPlan(t)
			var attempts []int
			p.node("a", func(_ context.Context, t *graph.Task) error {
				attempts = append(attempts, t.Attempt())
				return errBoom
			}, graph.NodeOptions{Retry: graph.Retry{Attempts: 4, Initial: time.Minute, Factor: 10, Max: 24 * time.Hour, NoJitter: true}})
			p.chain("a")
			g := p.nested(depth).saved()

			snap := invoke(t, g, graph.Input{}) // It sits out the first minute.
			wantDue(t, g, snap, time.Now().Add(10*time.Minute))
			equal(t, snap.Waits[0].Kind, graph.WaitRetry)
			invoke(t, g, graph.Resume())
			equal(t, attempts, []int{1, 2})

			time.Sleep(10 * time.Minute)
			wantDue(t, g, invoke(t, g, graph.Resume()), time.Now().Add(100*time.Minute))
			time.Sleep(100 * time.Minute)
			fails(t, g, graph.Resume(), errBoom)
			equal(t, attempts, []int{1, 2, 3, 4})

			invoke(t, g, graph.Resume())
			equal(t, attempts, []int{1, 2, 3, 4, 1, 2})
		})
	})
}

// expiring returns a graph whose node asks for an hour, and appends the answer or "expired".
func expiring(t *testing.T, depth int) *graph.Graph {
	p := newPlan(t)
	p.node("a", func(_ context.Context, t *graph.Task) error {
		q := query
		q.Expires = time.Hour
		answer, err := q.Ask(t, "sure?")
		if errors.Is(err, graph.ErrExpired) {
			answer, err = "expired", nil
		}
		trail.Append(t, answer)
		return err
	})
	p.chain("a")
	return p.nested(depth).saved()
}

func TestAnAnswerCountsOnlyBeforeItsDeadline(t *testing.T) {
	atDepths(t, []int{0, 2}, func(t *testing.T, depth int) {
		for _, late := range []bool{false, true} {
			t.Run(fmt.Sprint("late=", late), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					g := expiring(t, depth)
					deadline := time.Now().Add(time.Hour).UTC()
					snap := invoke(t, g, graph.Input{})
					wantDue(t, g, snap, deadline)
					equal(t, snap.Interrupts[0].Deadline, deadline)

					time.Sleep(time.Hour - time.Microsecond)
					want := "yes"
					in := answering(snap, "yes")
					if late {
						time.Sleep(time.Microsecond)
						wantError(t, snap.CheckAnswers(in.Answers()...), graph.ErrExpired)
						wantError(t, g.CheckAnswers(t.Context(), "t", in.Answers()...), graph.ErrAnswer)
						fails(t, g, in, graph.ErrExpired, "expired at")
						want = "expired"
						in = graph.Resume()
					}
					wantTrail(t, invoke(t, g, in), want)

					decisions, err := graph.Archive{Saver: g.Checkpointer()}.Decisions(t.Context(), "t")
					noError(t, err)
					equal(t, len(decisions), 1)
					equal(t, decisions[0].Expired, late)
					equal(t, decisions[0].Answer == nil, late)
					equal(t, decisions[0].Deadline, deadline)
				})
			})
		}
	})
}

func TestAnAnswerIsJudgedAtTheTimeItWasGiven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := expiring(t, 0)
		in := answering(invoke(t, g, graph.Input{}), "yes").At(time.Now())
		time.Sleep(2 * time.Hour)
		wantTrail(t, invoke(t, g, in), "yes")
	})
}

func TestAWithdrawnAnswersDeadlineIsSetInTheSameWrite(t *testing.T) {
	for nth := int64(1); nth <= 6; nth++ {
		db := new(spy)
		build := func(key string) *graph.Graph {
			p := newPlan(t)
			inner := p.child("inner")
			inner.node("a", func(_ context.Context, t *graph.Task) error {
				_, err := graph.Question[string, string]{Key: query.Key, Expires: time.Hour}.Ask(t, "")
				return err
			})
			inner.chain("a")
			child := inner.bare()
			p.node("call", func(ctx context.Context, _ *graph.Task) error {
				_, err := child.Invoke(ctx, graph.With(level.Of(1)), graph.Options{Key: key})
				return err
			})
			p.chain("call")
			return p.on(db)
		}
		g := build("k")
		paused := invoke(t, g, graph.Input{})
		db.failAt("write", nth)
		fails(t, build("k2"), answering(paused, "yes"), nil)
		db.hook = nil
		if snap := stateOf(t, g); len(snap.Interrupts) > 0 {
			wantDue(t, g, snap, paused.Due())
		}
	}
}
