package graph_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// prebuilt returns a graph of one node, with only the given channels.
func prebuilt(t *testing.T, fn nodeFunc, channels ...state.Channel) *graph.Graph {
	t.Helper()
	b := graph.New("prebuilt", channels...)
	b.Node("work", fn)
	b.Edge(graph.Start, "work")
	g, err := b.Compile(graph.Config{})
	noError(t, err)
	return g
}

func TestLinksCarryEveryKindOfChannel(t *testing.T) {
	var (
		n     = state.Value[int]("n")
		items = state.List[string]("items")
		boxes = state.Map[string]("boxes")
		sum   = state.Reduce("sum", func(cur, in int) int { return cur + in })
	)
	child := prebuilt(t, func(_ context.Context, t *graph.Task) error {
		n.Set(t, n.Get(t)+1)
		items.Append(t, "new")
		boxes.Delete(t, "old")
		boxes.Put(t, "new", "1")
		sum.Add(t, 5)
		return nil
	}, n, items, boxes, sum)
	in := []graph.SubgraphOption{graph.In(level, n), graph.In(trail, items), graph.In(shelf, boxes), graph.In(tally, sum)}
	out := []graph.SubgraphOption{graph.Out(n, level), graph.Out(items, trail), graph.Out(boxes, shelf), graph.Out(sum, tally)}

	for want, links := range map[string][]graph.SubgraphOption{
		`map[level:3 shelf:{"old":"0"} tally:10 trail:["old"]]`:                 in,
		`map[level:1 shelf:{"new":"1","old":"0"} tally:15 trail:["old","new"]]`: out,
		`map[level:4 shelf:{"new":"1"} tally:15 trail:["old","new"]]`:           slices.Concat(in[:3], out),
	} {
		eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
			p := newPlan(t)
			p.Subgraph("sub", child, links...)
			p.chain("sub")
			input := graph.With(level.Of(3), trail.Of("old"), shelf.Of("old", "0"), tally.Of(10))
			equal(t, dump(t, invoke(t, p.on(saver), input)), want)
			if saver != nil {
				equal(t, dump(t, stateOf(t, p.on(saver))), want)
			}
		})
	}
}

// The parent has channels with the names of the child's, one of them of another type.
func TestALinkedChannelIsNotSharedByName(t *testing.T) {
	var (
		text     = state.Value[string]("level")
		result   = state.Value[string]("result")
		question = state.Value[string]("question")
		first    = state.Value[string]("first")
		second   = state.Value[string]("second")
		unset    = state.Value[string]("unset")
	)
	child := prebuilt(t, func(_ context.Context, t *graph.Task) error {
		given, ok := text.Lookup(t)
		answer, err := query.Ask(t, given)
		result.Set(t, fmt.Sprint(result.Get(t), given, ok, answer))
		return err
	}, text, result)

	p := newPlan(t, result, question, first, second, unset)
	p.Subgraph("a", child, graph.In(question, text), graph.Out(result, first))
	p.Subgraph("b", child, graph.In(unset, text), graph.NodeOptions{Defer: true}, graph.Out(result, second))
	p.fork(graph.Start, "a", "b")
	saver := new(checkpoint.Memory)
	snap := invoke(t, p.on(saver), graph.With(question.Of("q"), level.Of(1), result.Of("mine")))
	for range 2 {
		noError(t, p.on(saver).CheckThread(t.Context(), "t"))
		snap = invoke(t, p.on(saver), answering(snap, "!"))
	}
	equal(t, dump(t, snap), `map[first:"qtrue!" level:1 question:"q" result:"mine" second:"false!"]`)
}

func TestARoundTripKeepsWhatASiblingWrote(t *testing.T) {
	n, items, boxes := state.Value[int]("n"), state.List[string]("items"), state.Map[string]("boxes")
	child := prebuilt(t, func(_ context.Context, t *graph.Task) error {
		items.Append(t, "child")
		boxes.Put(t, "child", "1")
		return nil
	}, n, items, boxes)
	p := newPlan(t)
	p.Subgraph("sub", child, graph.In(level, n), graph.Out(n, level), graph.In(trail, items), graph.Out(items, trail), graph.In(shelf, boxes), graph.Out(boxes, shelf))
	p.does("z", func(t *graph.Task) {
		sign(t)
		level.Set(t, 2)
		shelf.Put(t, "old", "2")
	})
	p.fork(graph.Start, "sub", "z")
	snap := invoke(t, p.saved(), graph.With(level.Of(1), trail.Of("old"), shelf.Of("old", "0")))
	equal(t, dump(t, snap), `map[level:2 shelf:{"child":"1","old":"2"} trail:["old","child","z"]]`)
}

func TestARoundTripTakesAnOverwrite(t *testing.T) {
	items := state.List[string]("items")
	p := newPlan(t)
	child := prebuilt(t, func(_ context.Context, t *graph.Task) error {
		items.Overwrite(t, "b", "c")
		return nil
	}, items)
	p.Subgraph("sub", child, graph.In(trail, items), graph.Out(items, trail))
	p.chain("sub")
	wantTrail(t, invoke(t, p.saved(), graph.With(trail.Of("a", "b"))), "b c")
}

func TestMistakesInLinks(t *testing.T) {
	n := state.Value[int]("n")
	other := state.Value[int]("other")
	hidden := state.Value[int]("hidden").Internal()
	child := prebuilt(t, ask, n, tally)
	for want, links := range map[string][]graph.SubgraphOption{
		`node "sub": channel "n" is not declared`:                       {graph.In(n, n)},
		`node "sub": graph "prebuilt": channel "level" is not declared`: {graph.Out(level, level)},
		`channel "trail" is a list of string, and cannot be linked`:     {graph.In[state.Channel](trail, n)},
		`channel "n" of the subgraph has two inputs`:                    {graph.In(level, n), graph.In(other, n)},
		`channel "hidden" is internal`:                                  {graph.In(hidden, n)},
		"count it twice":                                                {graph.In(tally, tally), graph.Out(tally, tally)},
		"not made with a constructor":                                   {graph.Out(n, state.ValueChannel[int]{})},
	} {
		p := newPlan(t, other, hidden)
		p.Subgraph("sub", child, links...)
		p.chain("sub")
		_, err := p.Compile(graph.Config{})
		wantError(t, err, nil, want)
	}
}
