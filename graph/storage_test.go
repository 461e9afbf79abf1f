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

func TestStorageFailureFailsTheRun(t *testing.T) {
	for _, step := range []string{"claim", "thread", "read", "write", "written"} {
		inEachMode(t, func(t *testing.T, opts graph.Options) {
			db := new(spy)
			g := newPlan(t).lineOf("a", "b").on(db)
			invoke(t, g, graph.Input{})
			db.failAt(step, 1)
			snap, err := g.Invoke(t.Context(), graph.Input{}, opts)
			wantError(t, err, errDisk)
			equal(t, snap == nil || snap.Status == checkpoint.Failed, true)

			db.hook = nil // and the claim was given up
			invoke(t, g, graph.Input{}, abandoning)
		})
	}
}

// Taken for an old checkpoint, the newest would lose its unfinished work.
func TestFailedReadDoesNotMakeAFork(t *testing.T) {
	db := new(spy)
	g := newPlan(t).lineOf("ask").on(db)
	at, reads := invoke(t, g, graph.Input{}).At(), 0
	db.hook = func(step string) error {
		if step == "read" {
			reads++
			if reads == 1 {
				return errDisk
			}
		}
		return nil
	}
	_, err := g.Invoke(t.Context(), graph.Input{}, at)
	wantError(t, err, errDisk)
	reads = 0
	_, err = g.Update(t.Context(), at)
	wantError(t, err, errDisk)
}

func TestUnsavedPauseIsAFailure(t *testing.T) {
	inEachMode(t, func(t *testing.T, opts graph.Options) {
		p, db := newPlan(t), new(spy)
		db.hook = func(step string) error {
			if step == "write" && p.ran.get("asked") > 0 {
				return errDisk
			}
			return nil
		}
		p.node("ask", func(ctx context.Context, t *graph.Task) error { p.ran.add("asked"); return ask(ctx, t) })
		p.chain("ask")
		snap, err := p.on(db).Invoke(t.Context(), graph.Input{}, opts)
		wantError(t, err, errDisk)
		equal(t, snap.Status, checkpoint.Failed)
		equal(t, snap.Interrupts, nil)
	})
}

func TestNoNodeCanHandleAStorageFailure(t *testing.T) {
	p, db := newPlan(t), new(spy)
	child := p.lineOf("a", "b").bare()
	var halted error
	p.node("call", func(ctx context.Context, t *graph.Task) error {
		_, _ = child.Invoke(ctx, graph.Input{}, graph.Options{})
		halted = t.Halted()
		return nil
	}, graph.NodeOptions{Retry: graph.Retry{Attempts: 2}, OnError: recovers})
	p.signs("after", "rescue")
	p.chain("call", "after")
	db.failAt("write", 3)
	fails(t, p.on(db), graph.Input{}, errDisk)
	wantError(t, halted, errDisk)
	p.wantRan("a:1 call:1")
}

func TestDurabilityModes(t *testing.T) {
	type outcome struct {
		nodesDone time.Duration
		history   []string
	}
	outcomes, writes := map[graph.Durability]outcome{}, map[graph.Durability]int64{}
	for _, mode := range durabilities {
		synctest.Test(t, func(t *testing.T) {
			p, db, start := newPlan(t), new(spy), time.Now()
			db.hook = func(step string) error {
				if step == "write" {
					time.Sleep(time.Second)
				}
				return nil
			}
			var o outcome
			mine := []string{"in"}
			p.does("a", func(t *graph.Task) { synctest.Wait(); sign(t); mine[0] = "changed" })
			p.signs("b")
			p.does("c", func(t *graph.Task) { sign(t); o.nodesDone = time.Since(start) })
			p.chain("a", "b", "c")
			g := p.on(db)
			snap := invoke(t, g, graph.With(trail.Of(mine...)), graph.Options{Thread: "t", Durability: mode})
			trail.Get(snap)[0] = "changed"
			trail.Get(stateOf(t, g))[1] = "changed"
			o.history = outline(historyOf(t, g))
			outcomes[mode], writes[mode] = o, db.writes.Load()
		})
	}
	history := []string{"0 input [in] [a]", "1 step [in a] [b]", "2 step [in a b] [c]", "3 step [in a b c] []"}
	equal(t, outcomes, map[graph.Durability]outcome{graph.Sync: {3 * time.Second, history}, graph.Async: {0, history}, graph.Exit: {0, history}})
	equal(t, writes, map[graph.Durability]int64{graph.Sync: 4, graph.Async: 2, graph.Exit: 1})
}

func TestClaimAndTakeover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, db, release := newPlan(t), new(checkpoint.Memory), make(chan struct{})
		p.signs("a", "c")
		p.does("b", func(t *graph.Task) {
			n := p.ran.get("b")
			if n == 1 {
				<-release
			}
			trail.Append(t, fmt.Sprint("b", n))
		})
		p.chain("a", "b", "c")
		g, displaced := p.on(db), make(chan error)
		go func() {
			_, err := g.Invoke(t.Context(), graph.Input{}, onThread)
			displaced <- err
		}()
		synctest.Wait()

		wantNext(t, stateOf(t, g), checkpoint.Running, "b")
		fails(t, g, graph.Resume(), checkpoint.ErrClaimed)
		_, edited := g.Update(t.Context(), onThread)
		archive := graph.Archive{Saver: db}
		for _, err := range []error{edited, archive.Prune(t.Context(), "t", 1), archive.Delete(t.Context(), "t")} {
			wantError(t, err, checkpoint.ErrClaimed)
		}

		claim, err := db.Claim(t.Context(), "t", checkpoint.Token{Generation: 1})
		noError(t, err)
		takeover := graph.Options{Thread: "t", Claim: claim}
		invoke(t, g, graph.Resume(), takeover)
		close(release)
		wantError(t, <-displaced, checkpoint.ErrFenced)
		wantNext(t, stateOf(t, g), checkpoint.Done, "")
		wantTrail(t, stateOf(t, g), "a b2 c")
		p.wantRan("a:1 b:2 c:1")

		fails(t, g, graph.Input{}, checkpoint.ErrClaimed) // a lent claim stays held
		noError(t, claim.Release(t.Context()))
		_, err = g.Invoke(t.Context(), graph.Input{}, takeover)
		wantError(t, err, checkpoint.ErrFenced)
	})
}

func TestThreadsByStatusAndMetadata(t *testing.T) {
	db := new(checkpoint.Memory)
	g := newPlan(t).lineOf("ask").on(db)
	list := func(q checkpoint.Query) (ids []string) {
		for head, err := range db.Threads(t.Context(), q) {
			noError(t, err)
			ids = append(ids, head.ID)
		}
		return ids
	}
	invoke(t, g, graph.Input{}, graph.Options{Thread: "waits", Metadata: map[string]string{"user": "1"}})
	snap := invoke(t, g, graph.Input{}, graph.Options{Thread: "t", Metadata: map[string]string{"user": "2"}})
	invoke(t, g, answering(snap, "x"), graph.Options{Thread: "t", Metadata: map[string]string{"by": "3"}})
	_, err := g.Invoke(t.Context(), graph.Input{}, graph.Options{Thread: "waits", Metadata: map[string]string{"user": "refused"}})
	equal(t, errors.Is(err, graph.ErrUnfinished), true)

	equal(t, list(checkpoint.Query{Status: checkpoint.Paused, Metadata: map[string]string{"user": "1"}}), []string{"waits"})
	equal(t, list(checkpoint.Query{Status: checkpoint.Done, Metadata: map[string]string{"user": "2", "by": "3"}}), []string{"t"})
}

func TestStatusIsRunningAgainAfterAResume(t *testing.T) {
	p := newPlan(t)
	var g *graph.Graph
	var seen []checkpoint.Status
	p.node("a", func(ctx context.Context, task *graph.Task) error {
		seen = append(seen, stateOf(t, g).Status)
		if len(seen) == 1 {
			return errBoom
		}
		return ask(ctx, task)
	})
	p.chain("a")
	g = p.saved()
	fails(t, g, graph.Input{}, errBoom)
	invoke(t, g, answering(invoke(t, g, graph.Resume()), "x"))
	equal(t, fmt.Sprint(seen), "[running running running]")
}
