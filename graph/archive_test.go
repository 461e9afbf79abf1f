package graph_test

import (
	"context"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

func archiveOf(g *graph.Graph) graph.Archive { return graph.Archive{Saver: g.Checkpointer()} }

func TestArchiveNeedsNoGraph(t *testing.T) {
	p := newPlan(t)
	p.does("a", func(t *graph.Task) { tally.Add(t, 2); shelf.Put(t, "<k>", "v"); state.Messages.Add(t, note("m", "hi")) })
	p.does("b", func(t *graph.Task) { sign(t); tally.Add(t, 100) })
	p.node("ask", ask)
	p.chain("a", "ask")
	p.Edge("a", "b")
	g := p.saved()
	live := invoke(t, g, graph.With(tally.Of(1), level.Of(4)))

	snap, err := archiveOf(g).State(t.Context(), onThread)
	noError(t, err)
	wantNext(t, snap, checkpoint.Paused, "ask")
	equal(t, snap.Interrupts, live.Interrupts)
	equal(t, snap.Channels(), []string{"level", "messages", "shelf", "tally", "trail"})
	equal(t, dump(t, snap), `map[level:4 messages:[{"id":"m","role":"user","parts":[{"kind":"text","text":"hi"}]}] shelf:{"\u003ck\u003e":"v"} tally:3 trail:["b"]]`)
	equal(t, [2]int{tally.Get(snap), tally.Get(live)}, [2]int{3, 103})

	equal(t, state.List[int]("unwritten").Get(snap), nil)
	noError(t, snap.Err())
	equal(t, state.Value[string]("level").Get(snap), "")
	wantError(t, snap.Err(), graph.ErrChanged, `"level"`)

	// What JSON returns is the caller's.
	all, err := snap.JSON()
	noError(t, err)
	all["level"][0] = '5'
	equal(t, level.Get(snap), 4)
}

func TestFinishedChildIsFoundByItsKey(t *testing.T) {
	p := newPlan(t)
	child := p.lineOf("a").nested(1).bare()
	p.node("call", func(ctx context.Context, t *graph.Task) error {
		key := trail.Get(t)[0]
		_, err := child.Invoke(ctx, graph.With(trail.Of(key)), graph.Options{Key: key})
		return err
	})
	p.Fanout(graph.Start, func(state.Reader) []graph.Target {
		return []graph.Target{graph.Send("call", trail.Of("call_1")), graph.Send("call", trail.Of("call_2"))}
	}, "call")
	g := p.saved()
	invoke(t, g, graph.Input{})
	var found []string
	for _, c := range childrenOf(t, g) {
		found = append(found, c.Key+" "+dump(t, stateOf(t, g, graph.Options{Thread: "t", Namespace: c.Namespace})))
	}
	equal(t, found, []string{
		`call_1 map[trail:["call_1","a"]]`, `sub map[trail:["call_1","a"]]`,
		`call_2 map[trail:["call_2","a"]]`, `sub map[trail:["call_2","a"]]`,
	})
	equal(t, len(historyOf(t, g)[0].Tasks[1].Children), 1)
}

func TestPrune(t *testing.T) {
	atDepths(t, []int{0, 1, 2}, func(t *testing.T, depth int) {
		for _, keep := range []int{1, 2, 100} {
			p := newPlan(t)
			p.Subgraph("finished", p.lineOf("f").bare())
			p.Subgraph("paused", p.lineOf("a", "ask").nested(depth).bare())
			p.does("sibling", func(t *graph.Task) { sign(t); t.Send("sent") })
			p.signs("first", "sent")
			p.chain("first", "finished", "paused")
			p.Edge("finished", "sibling")
			g := p.saved()
			paused := invoke(t, g, graph.With(trail.Of("in")))
			update(t, g, onThread, level.Of(1))
			update(t, g, onThread, level.Of(2))
			old, head := outline(historyOf(t, g)), stateOf(t, g)

			noError(t, archiveOf(g).Prune(t.Context(), "t", keep))
			want := old[max(0, len(old)-keep):]
			if keep <= 2 { // the checkpoint that the paused child inherits from stays too
				want = append([]string{old[2]}, want...)
			}
			equal(t, outline(historyOf(t, g)), want)
			equal(t, dump(t, stateOf(t, g)), dump(t, head))
			equal(t, len(childrenOf(t, g)), depth+1)
			wantTrail(t, invoke(t, g, answering(paused, "x")), "in first f a ask=x sibling sent")
			p.wantRan("a:1 ask:2 f:1 first:1 sent:1 sibling:1")

			noError(t, archiveOf(g).Prune(t.Context(), "t", 1))
			equal(t, outline(historyOf(t, g)), []string{"6 step [in first f a ask=x sibling sent] []"})
			logs, err := g.Checkpointer().Logs(t.Context(), "t")
			noError(t, err)
			equal(t, logs, []string{"", "decisions"})
		}
	})
}

func TestPruneKeepsEffects(t *testing.T) {
	result := errBoom
	g := payer(t, func() error { return result }).saved()
	fails(t, g, graph.Input{}, errBoom)
	noError(t, archiveOf(g).Prune(t.Context(), "t", 1))
	result = nil
	wantTrail(t, invoke(t, g, graph.Resume()), "1/try1")
	noError(t, archiveOf(g).Prune(t.Context(), "t", 2))
	wantTrail(t, invoke(t, g, graph.Replay(), before(t, g, "pay")), "2/try2")
	noError(t, archiveOf(g).Prune(t.Context(), "t", 1))
	wantTrail(t, invoke(t, g, graph.Input{}), "2/try2 3/try3")
}

func TestPruneLeavesTheHeadAlone(t *testing.T) {
	g := spender(t, graph.Budget{}).saved()
	wantError(t, archiveOf(g).Prune(t.Context(), "t", 1), checkpoint.ErrNotFound)
	invoke(t, g, graph.Input{})
	wantError(t, archiveOf(g).Prune(t.Context(), "t", 0), nil, "delete")
	was, err := g.Checkpointer().Thread(t.Context(), "t")
	noError(t, err)
	noError(t, archiveOf(g).Prune(t.Context(), "t", 1))
	now, err := g.Checkpointer().Thread(t.Context(), "t")
	noError(t, err)
	equal(t, now, was)
}

func TestDelete(t *testing.T) {
	g, other := newPlan(t).lineOf("ask").nested(1).saved(), graph.Options{Thread: "other"}
	invoke(t, g, graph.With(trail.Of("old")))
	paused := invoke(t, g, graph.Input{}, other)
	for range 2 {
		noError(t, archiveOf(g).Delete(t.Context(), "t"))
	}
	fails(t, g, graph.Resume(), checkpoint.ErrNotFound)
	equal(t, childrenOf(t, g), nil)
	wantTrail(t, invoke(t, g, graph.Input{}), "")
	wantTrail(t, invoke(t, g, answering(paused, "x"), other), "ask=x")
}
