package graph_test

import (
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

func TestPauseAfterEveryNode(t *testing.T) {
	inEachMode(t, func(t *testing.T, opts graph.Options) {
		p := newPlan(t)
		for _, name := range []string{"1", "2", "3"} {
			p.does(name, func(*graph.Task) {})
		}
		p.chain("1", "2", "3")
		g, in := p.saved(), graph.Input{}
		opts.PauseAfter = []string{"*"}
		for i, next := range []string{"2", "3", ""} {
			status := checkpoint.Paused
			if next == "" {
				status = checkpoint.Done
			}
			wantNext(t, invoke(t, g, in, opts), status, next)
			wantNext(t, stateOf(t, g), status, next)
			equal(t, len(historyOf(t, g)), 2+i)
			in = graph.Resume()
		}
	})
}

func TestPauseBefore(t *testing.T) {
	p := newPlan(t)
	p.signs("a", "sibling")
	p.does("b", func(t *graph.Task) { level.Set(t, level.Get(t)+1) })
	p.chain("a", "b")
	p.Edge("a", "sibling")
	p.Route("b", until(2, "b"), "b", graph.End)
	g := p.compile(graph.Config{Checkpointer: new(checkpoint.Memory), PauseAfter: []string{"a"}, PauseBefore: []string{"b"}})
	wantNext(t, invoke(t, g, graph.Input{}), checkpoint.Paused, "b sibling")
	fails(t, g, graph.Input{}, graph.ErrUnfinished)
	wantNext(t, invoke(t, g, graph.Resume()), checkpoint.Paused, "b")
	wantNext(t, invoke(t, g, graph.Resume()), checkpoint.Done, "")
	p.wantRan("a:1 b:2 sibling:1")

	none := graph.Options{Thread: "t", PauseBefore: []string{}, PauseAfter: []string{}}
	wantNext(t, invoke(t, g, graph.Input{}, none), checkpoint.Done, "")
	_, err := g.Invoke(t.Context(), graph.Input{}, graph.Options{Thread: "t", PauseBefore: []string{"typo"}})
	wantError(t, err, nil, `"typo"`)
}

func TestResumeWithTargetsAtABreakpoint(t *testing.T) {
	g := newPlan(t).lineOf("node1", "node2").compile(graph.Config{Checkpointer: new(checkpoint.Memory), PauseBefore: []string{"node1"}})
	invoke(t, g, graph.With(trail.Of("abc")))
	wantTrail(t, invoke(t, g, graph.Resume().And(graph.Goto("node2"), graph.Goto("node1"))), "abc node1 node2 node2")
}

// guarded returns a graph with a breakpoint between a and b, depth levels down.
func guarded(p plan, depth int, saver checkpoint.Saver) *graph.Graph {
	config := graph.Config{PauseBefore: []string{"b"}, Checkpointer: saver}
	if depth == 0 {
		return p.lineOf("a", "b").compile(config)
	}
	outer := p.child("outer")
	outer.Subgraph("sub", p.lineOf("a", "b").compile(config))
	outer.chain("sub")
	return outer.nested(depth - 1).on(saver)
}

func TestBreakpointInAChild(t *testing.T) {
	atDepths(t, []int{1, 2}, func(t *testing.T, depth int) {
		p := newPlan(t)
		g := guarded(p, depth, new(checkpoint.Memory))
		wantNext(t, invoke(t, g, graph.Input{}), checkpoint.Paused, "sub")
		equal(t, stateOf(t, g, innermost(t, g)).Next(), []string{"b"})
		wantTrail(t, invoke(t, g, graph.Resume()), "a b")
		p.wantRan("a:1 b:1")
	})
}

// Wherever the process dies, b runs only after the thread was seen paused.
func TestCrashDoesNotSkipABreakpoint(t *testing.T) {
	atDepths(t, []int{0, 1, 2}, func(t *testing.T, depth int) {
		for n := int64(1); ; n++ {
			p, db := newPlan(t), new(spy)
			g := guarded(p, depth, db)
			db.failAt("written", n)
			_, err := g.Invoke(t.Context(), graph.Input{}, onThread)
			if err == nil {
				return
			}
			db.hook = nil
			if stateOf(t, g).Status != checkpoint.Paused {
				equal(t, invoke(t, g, graph.Resume()).Status, checkpoint.Paused)
			}
			p.wantRan("a:1")
			wantTrail(t, invoke(t, g, graph.Resume()), "a b")
		}
	})
}

func TestBreakpointStaysPassedAfterAFailure(t *testing.T) {
	p := newPlan(t)
	p.flaky("a", 1)
	p.chain("a")
	g := p.compile(graph.Config{Checkpointer: new(checkpoint.Memory), PauseBefore: []string{"a"}})
	invoke(t, g, graph.Input{})
	fails(t, g, graph.Resume(), errBoom)
	wantNext(t, invoke(t, g, graph.Resume()), checkpoint.Done, "")
}
