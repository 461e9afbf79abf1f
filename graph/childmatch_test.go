package graph_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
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

// fallsBack returns a graph whose node calls one child with level 1 and, if that
// fails, with level 2. The child fails at level 1 while *refuses is set.
func fallsBack(p plan, refuses *bool, second nodeFunc, after nodeFunc) *graph.Graph {
	c := p.child("child")
	c.does("begin", func(t *graph.Task) { trail.Append(t, fmt.Sprint("begin", level.Get(t))) })
	c.node("work", func(ctx context.Context, t *graph.Task) error {
		switch {
		case level.Get(t) == 2:
			return second(ctx, t)
		case *refuses:
			return errBoom
		}
		return nil
	})
	c.chain("begin", "work")
	child := c.bare()
	p.node("call", func(ctx context.Context, t *graph.Task) error {
		_, err := child.Invoke(ctx, graph.With(level.Of(1)), graph.Options{})
		if errors.Is(err, errBoom) {
			_, err = child.Invoke(ctx, graph.With(level.Of(2)), graph.Options{})
		}
		if err != nil {
			return err
		}
		return after(ctx, t)
	})
	p.chain("call")
	return p.saved()
}

func TestChildrenUnderOneKeyEachKeepTheirProgress(t *testing.T) {
	nothing := func(context.Context, *graph.Task) error { return nil }
	for name, c := range map[string]struct {
		second, after nodeFunc
		stillRefuses  bool
		want          string
	}{
		"the second asks":        {ask, nothing, true, "begin2 work=x"},
		"the second is finished": {nothing, ask, true, "begin2 call=x"},
		"the first recovers":     {ask, nothing, false, "begin1"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlan(t)
			refuses := true
			g := fallsBack(p, &refuses, c.second, c.after)
			paused := invoke(t, g, graph.Input{})
			refuses = c.stillRefuses
			wantTrail(t, invoke(t, g, answering(paused, "x")), c.want)
			equal(t, p.ran.get("begin"), 2)
		})
	}
}

// asksAbout returns a graph whose node gives a child that asks the input order.
func asksAbout[T any](p plan, saver checkpoint.Saver, order T) *graph.Graph {
	orders := state.Value[T]("order")
	c := p.child("child", orders)
	c.node("ask", ask)
	c.chain("ask")
	child := c.bare()
	p = p.child("main")
	p.node("call", func(ctx context.Context, _ *graph.Task) error {
		_, err := child.Invoke(ctx, graph.With(orders.Of(order)), graph.Options{})
		return err
	})
	p.chain("call")
	return p.on(saver)
}

func TestAFieldThatIsAddedToAChildsInputIsNoChangeUntilItIsSet(t *testing.T) {
	type oldLine struct{ Item string }
	type oldOrder struct {
		Lines  []oldLine
		Counts map[string]int
		Due    time.Time
	}
	type line struct {
		Gift *bool
		Name string `json:"Item"`
	}
	type order struct {
		Due     time.Time
		Address struct{ Street string }
		Lines   []line
		Counts  map[string]int
	}
	due := time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC)
	p, saver := newPlan(t), new(checkpoint.Memory)
	paused := invoke(t, asksAbout(p, saver, oldOrder{[]oldLine{{"tea"}}, map[string]int{"a": 0}, due}), graph.Input{})
	same := func() order { return order{Due: due, Lines: []line{{Name: "tea"}}, Counts: map[string]int{"a": 0}} }

	for _, change := range []func(*order){
		func(o *order) { o.Address.Street = "High" },
		func(o *order) { o.Lines[0].Gift = new(false) },
		func(o *order) { o.Lines = append(o.Lines, line{}) },
		func(o *order) { o.Counts = map[string]int{"b": 0} },
		func(o *order) { o.Due = due.Add(time.Second) },
	} {
		other := same()
		change(&other)
		fails(t, asksAbout(p, saver, other), answering(paused, "x"), graph.ErrChanged, "other input")
	}
	wantTrail(t, invoke(t, asksAbout(p, saver, same()), answering(paused, "x")), "ask=x")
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
