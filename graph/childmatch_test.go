package graph_test

import (
	"cmp"
	"context"
	"fmt"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// callsChild returns a plan whose one node runs *child with the level *input, and
// then fails with *after.
func callsChild(p plan, child **graph.Graph, input *int, after *error, opts ...graph.NodeOptions) plan {
	p.node("call", func(ctx context.Context, _ *graph.Task) error {
		_, err := (*child).Invoke(ctx, graph.With(level.Of(*input)), graph.Options{})
		return cmp.Or(err, *after)
	}, opts...)
	p.chain("call")
	return p
}

func showsLevel(p plan, name string) *graph.Graph {
	child := p.child(name)
	child.does("show", func(t *graph.Task) { trail.Append(t, fmt.Sprint(level.Get(t))) })
	child.chain("show")
	return child.bare()
}

func TestAChildNeverAnswersForOtherInput(t *testing.T) {
	for input, want := range map[int]string{1: "call:2 show:1", 2: "call:2 show:2"} {
		p := newPlan(t)
		child, now, after := showsLevel(p, "child"), 1, errBoom
		g := callsChild(p, &child, &now, &after).saved()
		fails(t, g, graph.Input{}, errBoom)
		now, after = input, nil
		wantTrail(t, invoke(t, g, graph.Resume()), fmt.Sprint(input))
		p.wantRan(want)
	}
}

func TestARetryWithOtherInputRunsTheChildAgain(t *testing.T) {
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		p := newPlan(t)
		child, input, after := showsLevel(p, "child"), 1, errBoom
		retry := graph.Retry{Attempts: 2, Initial: 1, If: func(error) bool { input, after = 2, nil; return true }}
		wantTrail(t, invoke(t, callsChild(p, &child, &input, &after, graph.NodeOptions{Retry: retry}).on(saver), graph.Input{}), "2")
	})
}

func TestAWaitingChildIsNotReplaced(t *testing.T) {
	p := newPlan(t)
	asking := func(name string) *graph.Graph {
		child := p.child(name)
		child.node("ask", ask)
		child.chain("ask")
		return child.bare()
	}
	old := asking("child")
	child, input, after := old, 1, error(nil)
	g := callsChild(p, &child, &input, &after).saved()
	paused := invoke(t, g, graph.Input{})

	for word, deploy := range map[string]func(){"other input": func() { input = 2 }, `"renamed"`: func() { child = asking("renamed") }} {
		deploy()
		snap := fails(t, g, answering(paused, "x"), graph.ErrChanged, word)
		wantNext(t, snap, checkpoint.Paused, "call")
		equal(t, stateOf(t, g).Interrupts, paused.Interrupts)
		child, input = old, 1
	}
	wantTrail(t, invoke(t, g, answering(paused, "x")), "ask=x")
}

func TestAChildThatStartedAnEffectIsNotReplaced(t *testing.T) {
	p := newPlan(t)
	child, input, after := payer(t, succeeds).bare(), 1, errBoom
	g := callsChild(p, &child, &input, &after).saved()
	fails(t, g, graph.Input{}, errBoom)
	input, after = 2, nil
	fails(t, g, graph.Resume(), graph.ErrChanged, "started an effect")
}

func TestAbandoningReachesUnfinishedChildren(t *testing.T) {
	p := newPlan(t)
	hook := graph.NodeOptions{OnAbandon: func(_ context.Context, t *graph.Task) error {
		p.ran.add(fmt.Sprint("dropped ", t.Node(), " at ", level.Get(t)))
		sign(t)
		return nil
	}}
	p.node("ask", ask, hook)
	p.does("quick", func(*graph.Task) {}, hook)
	p.fork(graph.Start, "ask", "quick")
	g := p.nested(2).saved()
	invoke(t, g, graph.With(level.Of(7)))
	wantTrail(t, invoke(t, g, graph.With(level.Of(8)), abandoning), "")
	p.wantRan("ask:2 dropped ask at 7:1 quick:2")
}
