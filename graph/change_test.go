package graph_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

type (
	orderV1 struct{ ID int }
	orderV2 struct {
		ID   int
		Note string
	}
)

// version returns a graph that asks, with the given channels and nodes after that.
func version(t *testing.T, db checkpoint.Saver, depth int, channels []state.Channel, asker string, then func(*graph.Task)) *graph.Graph {
	p := newPlan(t, channels...)
	p.node(asker, ask)
	p.chain(asker)
	if then != nil {
		p.does("added", then)
		p.Edge(asker, "added")
	}
	for range depth {
		p = withSub(p.child(fmt.Sprint("outer", len(channels)), channels...), p)
	}
	return p.on(db)
}

func TestAdditionsLoad(t *testing.T) {
	atDepths(t, []int{0, 1, 2}, func(t *testing.T, depth int) {
		db, v1, v2, added := new(checkpoint.Memory), state.Value[orderV1]("order"), state.Value[orderV2]("order"), state.List[int]("added")
		paused := invoke(t, version(t, db, depth, []state.Channel{v1}, "ask", nil), graph.With(v1.Of(orderV1{7})))
		// The graphs in between are renamed too.
		g := version(t, db, depth, []state.Channel{added, v2}, "ask", func(t *graph.Task) { added.Append(t, v2.Get(t).ID) })
		equal(t, dump(t, invoke(t, g, answering(paused, "x"))), `map[added:[7] order:{"ID":7,"Note":""} trail:["ask=x"]]`)
	})
}

func TestMisfitsLeaveTheThreadIntact(t *testing.T) {
	order := state.Value[orderV2]("order")
	for name, c := range map[string]struct {
		channel state.Channel
		asker   string
		word    string
	}{
		"missing node": {order, "renamed", `node "ask"`},
		"another type": {state.Value[string]("order"), "ask", `"order"`},
		"another kind": {state.List[orderV2]("order"), "ask", `"order"`},
		"lost field":   {state.Value[orderV1]("order"), "ask", `"Note"`},
	} {
		t.Run(name, func(t *testing.T) {
			atDepths(t, []int{0, 1, 2}, func(t *testing.T, depth int) {
				db := new(spy)
				old := version(t, db, depth, []state.Channel{order}, "ask", nil)
				paused, writes := invoke(t, old, graph.With(order.Of(orderV2{}))), db.writes.Load()
				g := version(t, db, depth, []state.Channel{c.channel}, c.asker, nil)
				fails(t, g, answering(paused, "x"), graph.ErrChanged, c.word)
				_, err := g.Invoke(t.Context(), graph.Replay(), innermost(t, g))
				wantError(t, err, graph.ErrChanged, c.word)
				equal(t, db.writes.Load(), writes)
				wantTrail(t, invoke(t, old, answering(paused, "x")), "ask=x")
			})
		})
	}
}

func TestWorkOfAMissingNodeCanBeReadAndAbandoned(t *testing.T) {
	db := new(checkpoint.Memory)
	invoke(t, version(t, db, 0, nil, "ask", nil), graph.Input{})
	g := version(t, db, 0, nil, "renamed", nil)
	wantNext(t, stateOf(t, g), checkpoint.Paused, "ask")
	wantNext(t, invoke(t, g, graph.Input{}, abandoning), checkpoint.Paused, "renamed")
}

func TestMissingNodeThatIsYetToBeReached(t *testing.T) {
	for name, reach := range map[string]func(p plan){
		"goto":     func(p plan) { p.does("a", func(t *graph.Task) { t.Goto("gone") }); p.signs("gone") },
		"deferred": func(p plan) { p.signs("a"); p.does("gone", sign, graph.NodeOptions{Defer: true}); p.chain("gone") },
		"join":     func(p plan) { p.signs("a", "gone"); p.Join([]string{graph.Start, "ask"}, "gone") },
	} {
		t.Run(name, func(t *testing.T) {
			db := new(checkpoint.Memory)
			old, now := newPlan(t).lineOf("ask"), newPlan(t).lineOf("ask")
			reach(old)
			old.chain("a")
			now.signs("a")
			paused := invoke(t, old.on(db), graph.Input{})
			fails(t, now.on(db), answering(paused, "x"), graph.ErrChanged, `"gone"`)
			// An edit must not be a way to drop the work unseen.
			_, err := now.on(db).UpdateAs(t.Context(), onThread, "ask")
			wantError(t, err, graph.ErrChanged, `"gone"`)
			wantNext(t, updateAs(t, now.on(db), onThread, graph.End), checkpoint.Done, "")
		})
	}
}

func TestUnlistedChildThatNoLongerFits(t *testing.T) {
	p := newPlan(t)
	old := p.lineOf("ask").bare()
	child := old
	p.node("call", func(ctx context.Context, _ *graph.Task) error {
		_, _ = child.Invoke(ctx, graph.Input{}, graph.Options{Key: "k"}) // not the node's to swallow
		return nil
	})
	p.chain("call")
	g := p.saved()
	paused := invoke(t, g, graph.Input{})
	child = p.lineOf("other").bare()
	fails(t, g, answering(paused, "x"), graph.ErrChanged, `"line of ask"`)
	wantNext(t, stateOf(t, g), checkpoint.Paused, "call")
	child = old
	wantTrail(t, invoke(t, g, answering(paused, "x")), "ask=x")
}

func TestChannelThatIsNoLongerDeclaredIsKept(t *testing.T) {
	db, retired := new(checkpoint.Memory), state.List[int]("retired")
	old := version(t, db, 0, []state.Channel{retired}, "ask", nil)
	update(t, old, onThread, retired.Of(1, 2))
	snap := invoke(t, counting(t, 200).on(db), graph.Input{}) // long enough to be stored whole
	equal(t, retired.Get(snap), []int{1, 2})
	noError(t, archiveOf(old).Prune(t.Context(), "t", 1))
	equal(t, retired.Get(stateOf(t, old)), []int{1, 2})
}

func TestDurableResultOfAnotherType(t *testing.T) {
	p := newPlan(t)
	step := func(ctx context.Context) error { _, err := durably(ctx, orderV2{}); return err }
	p.node("a", func(ctx context.Context, t *graph.Task) error {
		if err := step(ctx); err != nil {
			return err
		}
		return ask(ctx, t)
	})
	p.chain("a")
	g := p.saved()
	paused := invoke(t, g, graph.Input{})
	step = func(ctx context.Context) error { _, err := durably(ctx, struct{ Other int }{}); return err }
	fails(t, g, answering(paused, "x"), graph.ErrChanged, `"k"`)
}
