package graph_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

func TestAChannelPassesThroughGraphsThatDoNotDeclareIt(t *testing.T) {
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		region := state.Value[string]("region")
		p := newPlan(t, region)
		leaf := p.child("leaf", region)
		leaf.node("use", func(ctx context.Context, t *graph.Task) error {
			region.Set(t, region.Get(t)+" seen")
			if saver == nil {
				return nil
			}
			return ask(ctx, t)
		})
		leaf.chain("use")
		g := withSub(p, leaf.nested(2)).on(saver)
		snap := invoke(t, g, graph.With(region.Of("north")))
		if saver != nil {
			snap = invoke(t, g, answering(snap, "x"))
		}
		equal(t, region.Get(snap), "north seen")
	})
}

func TestAnUndeclaredReadStopsTheTask(t *testing.T) {
	undeclared := state.Value[string]("undeclared")
	for name, run := range map[string]func(func()){
		"in the node":    func(read func()) { read() },
		"in a goroutine": func(read func()) { var wg sync.WaitGroup; wg.Go(read); wg.Wait() },
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlan(t)
			p.does("a", func(t *graph.Task) {
				run(func() {
					undeclared.Get(t)
					p.ran.add("acted")
				})
			})
			p.chain("a")
			fails(t, p.bare(), graph.Input{}, nil, `"undeclared"`)
			p.wantRan("a:1")
		})
	}
}

func TestAnUndeclaredReadCancelsTheNodeThatWaitsForIt(t *testing.T) {
	undeclared := state.Value[string]("undeclared")
	atDepths(t, []int{0, 1}, func(t *testing.T, depth int) {
		synctest.Test(t, func(t *testing.T) {
			p := newPlan(t)
			p.node("a", func(ctx context.Context, t *graph.Task) error {
				result := make(chan string)
				go func() { result <- undeclared.Get(t) }()
				select {
				case <-result:
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			})
			p.chain("a")
			equal(t, fails(t, p.nested(depth).saved(), graph.Input{}, nil, `"undeclared"`).Status, checkpoint.Failed)
		})
	})
}

func TestChannelsDeclareWhoSeesAndWritesThem(t *testing.T) {
	open := state.Value[int]("prompt_sections") // No name is special.
	shown, hidden, own := state.Map[int]("shown").ReadOnly(), state.List[int]("hidden").Internal(), state.Value[int]("own").Private()
	p := newPlan(t, open, shown, hidden, own)
	p.signs("a")
	p.chain("a")
	g := p.saved()
	live := invoke(t, g, graph.With(open.Of(1), shown.Of("k", 2), hidden.Of(3), own.Of(4)))
	archived, err := archiveOf(g).State(t.Context(), onThread)
	noError(t, err)
	for _, snap := range []*graph.Snapshot{live, archived} {
		equal(t, dump(t, snap), `map[own:4 prompt_sections:1 shown:{"k":2} trail:["a"]]`)
		equal(t, hidden.Get(snap), []int{3})
	}

	_, err = g.DecodeUpdate("prompt_sections", []byte("1"))
	noError(t, err)
	for name, value := range map[string]string{"shown": "{}", "hidden": "[]", "own": "1"} {
		_, err := g.DecodeUpdate(name, []byte(value))
		wantError(t, err, nil, name)
	}
}
