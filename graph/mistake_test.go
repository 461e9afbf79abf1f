package graph_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

func untilCancelled(ctx context.Context, _ *graph.Task) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestGoexitFailsAParallelNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlan(t)
		p.node("a", untilCancelled) // which keeps the caller's goroutine busy
		p.does("b", func(*graph.Task) { runtime.Goexit() })
		p.fork(graph.Start, "a", "b")
		g := p.saved()
		equal(t, fails(t, g, graph.With(), nil, `node "b"`, "Goexit").Status, checkpoint.Failed)
		equal(t, stateOf(t, g).Tasks[1].Error != "", true)
	})
}

func TestGoexitOnTheRunsOwnGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlan(t)
		p.does("a", func(*graph.Task) {
			synctest.Wait()
			runtime.Goexit()
		})
		p.node("b", untilCancelled)
		p.fork(graph.Start, "a", "b")
		g := p.saved()
		for range 2 { // the thread is free again
			var last error
			for _, last = range g.Stream(t.Context(), graph.With(), graph.Options{Thread: "t", Abandon: true}) {
				continue
			}
			wantError(t, last, nil, "Goexit")
		}
	})
}

func TestUnfinishedSaysWhy(t *testing.T) {
	var stop func()
	for want, node := range map[string]nodeFunc{
		"it is paused: answer":    ask,
		"last run failed: retry":  func(context.Context, *graph.Task) error { return errBoom },
		"cancelled or cut short:": func(ctx context.Context, _ *graph.Task) error { stop(); return ctx.Err() },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		stop = cancel
		p := newPlan(t)
		p.node("a", node)
		p.chain("a")
		g := p.saved()
		snap, _ := g.Invoke(ctx, graph.With(), onThread)
		equal(t, snap.Next(), []string{"a"})
		fails(t, g, graph.With(), graph.ErrUnfinished, want)
		cancel()
	}
}

func TestAStaleAnswerIsCalledOne(t *testing.T) {
	p := newPlan(t)
	p.node("a", ask)
	p.node("b", ask)
	p.chain("a", "b")
	g := p.saved()
	stale := answering(invoke(t, g, graph.With()), "yes")
	second := invoke(t, g, stale)
	fails(t, g, stale, graph.ErrAnswer, "answered already", second.Interrupts[0].ID)
	invoke(t, g, answering(second, "yes"))
	fails(t, g, stale, graph.ErrAnswer, "answered already", "nor any other")
}

func TestAChildGivenItsParentsThread(t *testing.T) {
	db := new(checkpoint.Memory)
	for _, saver := range []checkpoint.Saver{nil, db} {
		p := newPlan(t)
		c := p.child("inner")
		c.signs("x")
		c.chain("x")
		child := c.on(saver)
		p.node("a", func(ctx context.Context, _ *graph.Task) error {
			_, err := child.Invoke(ctx, graph.With(), onThread)
			return err
		})
		p.chain("a")
		_, err := p.on(db).Invoke(t.Context(), graph.With(), graph.Options{Thread: "t", Abandon: true})
		wantError(t, err, nil, `"inner" as a child, leave Options.Thread empty`)
	}
}

func TestACheckpointerThatWasNeverOpened(t *testing.T) {
	p := newPlan(t)
	p.signs("a")
	p.chain("a")
	_, err := p.Compile(graph.Config{Checkpointer: (*checkpoint.Memory)(nil)})
	wantError(t, err, nil, "Checkpointer is a nil *checkpoint.Memory")
}

func TestStateWithNoThread(t *testing.T) {
	_, err := graph.Archive{Saver: new(checkpoint.Memory)}.State(t.Context(), graph.Options{})
	equal(t, err.Error(), "a graph with a checkpointer needs Options.Thread")
}
