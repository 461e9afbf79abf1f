package graph_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

func TestChain(t *testing.T) {
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		p := newPlan(t)
		p.signs("b", "a", "unreachable")
		p.chain("b", "a", graph.End)
		snap := invoke(t, p.on(saver), graph.With(trail.Of("in")))
		wantTrail(t, snap, "in b a")
		wantNext(t, snap, checkpoint.Done, "")
		equal(t, snap.Step, 2)
		equal(t, snap.Checkpoint != 0, saver != nil)
	})
}

func TestLoop(t *testing.T) {
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		p := newPlan(t)
		p.does("count", func(t *graph.Task) { level.Set(t, level.Get(t)+1) })
		p.chain("count")
		p.Route("count", until(5, "count"), "count", graph.End)
		equal(t, level.Get(invoke(t, p.on(saver), graph.Input{})), 5)
		p.wantRan("count:5")
	})
}

// until routes to node while the level is below n.
func until(n int, node string) func(state.Reader) string {
	return func(s state.Reader) string {
		if level.Get(s) < n {
			return node
		}
		return graph.End
	}
}

func TestRouteAfterSends(t *testing.T) {
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		p := newPlan(t)
		p.signs("1", "2", "3")
		p.chain("1")
		p.Fanout("1", func(state.Reader) []graph.Target { return []graph.Target{graph.Send("2"), graph.Send("2")} }, "2")
		p.Route("2", func(state.Reader) string { p.ran.add("route"); return "3" }, "3")
		wantTrail(t, invoke(t, p.on(saver), graph.With(trail.Of("0"))), "0 1 2 2 3")
		p.wantRan("1:1 2:2 3:1 route:2")
	})
}

func TestRouteSeesOnlyItsOwnTask(t *testing.T) {
	p := newPlan(t)
	p.signs("a", "b")
	p.fork(graph.Start, "a", "b")
	var seen []string
	p.Route("b", func(s state.Reader) string { seen = trail.Get(s); return graph.End }, graph.End)
	invoke(t, p.bare(), graph.With(trail.Of("in")))
	equal(t, seen, []string{"in", "b"})
}

func TestRouteFromStart(t *testing.T) {
	p := newPlan(t)
	p.signs("low")
	p.Route(graph.Start, until(1, "low"), "low", graph.End)
	g := p.saved()
	wantNext(t, invoke(t, g, graph.With(level.Of(1))), checkpoint.Done, "")
	p.wantRan("")
	wantTrail(t, invoke(t, g, graph.With(level.Of(0))), "low")
}

func TestGotoAddsToEdges(t *testing.T) {
	p := newPlan(t)
	p.does("a", func(t *graph.Task) { t.Goto("c"); t.Goto("b"); t.Goto(graph.End) })
	p.signs("b", "c")
	p.chain("a", "b")
	wantTrail(t, invoke(t, p.bare(), graph.Input{}), "b c")
}

func TestUnevenBranchesMeetTwice(t *testing.T) {
	p := newPlan(t)
	p.signs("long1", "long2", "short", "meet")
	p.chain("long1", "long2", "meet")
	p.chain("short", "meet")
	wantTrail(t, invoke(t, p.bare(), graph.Input{}), "long1 short long2 meet meet")
}

func TestSendArguments(t *testing.T) {
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		p := newPlan(t)
		p.does("split", func(t *graph.Task) {
			t.Send("work", level.Of(1), trail.Of("arg"), tally.Of(5))
			t.Send("work", trail.Of())
			t.Send("work")
		})
		p.does("work", func(t *graph.Task) {
			trail.Append(t, "own")
			trail.Append(t, fmt.Sprint(level.Get(t), tally.Get(t), trail.Get(t)))
		})
		p.chain("split")
		snap := invoke(t, p.on(saver), graph.With(level.Of(9), trail.Of("in"), tally.Of(2)))
		wantTrail(t, snap, "in own 1 5 [arg own] own 9 2 [own] own 9 2 [in own]")
		equal(t, [2]int{level.Get(snap), tally.Get(snap)}, [2]int{9, 2})
	})
}

func TestInputTargets(t *testing.T) {
	p := newPlan(t)
	p.signs("a", "b", "c")
	p.chain("b")
	g := p.saved()
	wantTrail(t, invoke(t, g, graph.With().And(graph.Send("a"), graph.Goto("c")).With(trail.Of("in"))), "in b c a")
	fails(t, g, graph.With().And(graph.Goto("nowhere")), nil, `"nowhere"`)
}

func TestUndeclaredTarget(t *testing.T) {
	only := graph.NodeOptions{Goto: []string{"b"}}
	picks := func(to graph.Target) func(state.Reader) []graph.Target {
		return func(state.Reader) []graph.Target { return []graph.Target{to} }
	}
	for name, c := range map[string]struct {
		build func(plan)
		word  string
	}{
		"goto unknown":  {func(p plan) { p.does("a", func(t *graph.Task) { t.Goto("x") }) }, `"x"`},
		"goto start":    {func(p plan) { p.does("a", func(t *graph.Task) { t.Goto(graph.Start) }) }, graph.Start},
		"goto unlisted": {func(p plan) { p.does("a", func(t *graph.Task) { t.Goto("c") }, only) }, `"c"`},
		"send unknown":  {func(p plan) { p.does("a", func(t *graph.Task) { t.Send("x") }) }, `"x"`},
		"send unlisted": {func(p plan) { p.does("a", func(t *graph.Task) { t.Send("c") }, only) }, `"c"`},
		"send to end":   {func(p plan) { p.does("a", func(t *graph.Task) { t.Send(graph.End) }) }, graph.End},
		"exit from top": {func(p plan) { p.does("a", func(t *graph.Task) { t.Exit() }) }, "no parent"},
		"route":         {func(p plan) { p.signs("a"); p.Route("a", until(1, "c"), "b") }, `"c"`},
		"fanout":        {func(p plan) { p.signs("a"); p.Fanout("a", picks(graph.Send("c")), "b") }, `"c"`},
		"zero target":   {func(p plan) { p.signs("a"); p.Fanout("a", picks(graph.Target{}), "b") }, `""`},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlan(t)
			p.signs("b", "c")
			p.chain("a")
			c.build(p)
			wantTrail(t, fails(t, p.bare(), graph.Input{}, nil, `node "a"`, c.word), "")
			p.wantRan("a:1")
		})
	}
}

func TestFailedRouteFailsItsTask(t *testing.T) {
	p := newPlan(t)
	p.signs("a", "b")
	p.chain("a")
	p.Route("a", func(state.Reader) string {
		if p.ran.get("a") == 1 {
			panic("once")
		}
		return "b"
	}, "b")
	g := p.saved()
	wantNext(t, fails(t, g, graph.Input{}, nil, "once"), checkpoint.Failed, "a")
	wantTrail(t, invoke(t, g, graph.Resume()), "a b")
	p.wantRan("a:2 b:1")
}

func TestJoin(t *testing.T) {
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		p := newPlan(t)
		p.signs("q", "an")
		p.does("r1", func(t *graph.Task) { trail.Append(t, "doc1", "doc2") })
		p.does("r2", func(t *graph.Task) { trail.Append(t, "doc3", "doc4") })
		p.does("qa", func(t *graph.Task) { trail.Append(t, fmt.Sprint("qa saw ", len(trail.Get(t)))) })
		p.chain("q", "an", "r1")
		p.Edge("q", "r2")
		p.Join([]string{"r1", "r2"}, "qa")
		wantTrail(t, invoke(t, p.on(saver), graph.Input{}), "q an doc3 doc4 doc1 doc2 qa saw 6")
	})
}

func TestJoinWaitsAgainAndAcrossPauses(t *testing.T) {
	p := newPlan(t)
	p.signs("top", "quick", "slow")
	p.node("ask", ask)
	p.does("meet", func(t *graph.Task) { sign(t); level.Set(t, level.Get(t)+1) })
	p.chain("top", "slow", "ask")
	p.Edge("top", "quick")
	p.Join([]string{"quick", "ask"}, "meet")
	p.Route("meet", until(2, "top"), "top", graph.End)
	g := p.saved()
	snap := invoke(t, g, answering(invoke(t, g, graph.Input{}), "1"))
	wantTrail(t, invoke(t, g, answering(snap, "2")), "top quick slow ask=1 meet top quick slow ask=2 meet")
}

func TestHalfFilledJoin(t *testing.T) {
	p := newPlan(t)
	p.signs("a", "b", "c")
	p.Route(graph.Start, func(s state.Reader) string { return []string{"a", "b"}[level.Get(s)] }, "a", "b")
	p.Join([]string{"a", "b"}, "c")
	g := p.saved()
	// The second run would complete the join, if the first's progress were kept.
	for i, missing := range []string{"b", "a"} {
		_, err := g.Invoke(t.Context(), graph.With(level.Of(i)), onThread)
		equal(t, errorAs[*graph.JoinError](t, err).Joins, []graph.OpenJoin{{Node: "c", Missing: []string{missing}}})
		wantError(t, err, nil, `"c"`, `"`+missing+`"`)
		wantNext(t, stateOf(t, g), checkpoint.Failed, "")
	}
	wantTrail(t, stateOf(t, g), "a b")

	_, err := g.Update(t.Context(), onThread, level.Of(0))
	noError(t, err)
	wantNext(t, stateOf(t, g), checkpoint.Failed, "")
}

func TestDeferredNode(t *testing.T) {
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		p := newPlan(t)
		p.signs("q", "r1", "r2", "an")
		p.does("qa", sign, graph.NodeOptions{Defer: true})
		p.chain("q", "r1", "an")
		p.Edge("q", "r2")
		p.Edge("r1", "qa")
		p.Edge("r2", "qa")
		wantTrail(t, invoke(t, p.on(saver), graph.Input{}), "q r1 r2 an qa")
	})
}

func TestDeferredNodeWaitsForSendsAndPauses(t *testing.T) {
	p := newPlan(t)
	p.node("a", func(_ context.Context, t *graph.Task) error { t.Send("ask"); t.Send("last"); return nil })
	p.node("ask", ask)
	p.does("last", sign, graph.NodeOptions{Defer: true})
	p.chain("a", "last")
	g := p.saved()
	snap := invoke(t, g, graph.Input{})
	wantTrail(t, snap, "last") // the Send's
	wantTrail(t, invoke(t, g, answering(snap, "x")), "ask=x last last")
}
