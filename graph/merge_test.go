package graph_test

import (
	"fmt"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// writers returns a plan whose nodes a, b, c... make one update each, in one step.
func writers(t *testing.T, opts graph.NodeOptions, updates ...state.Update) plan {
	p := newPlan(t)
	for i, update := range updates {
		name := string(rune('a' + i))
		p.does(name, func(t *graph.Task) { update(t) }, opts)
		p.chain(name)
	}
	return p
}

// wantMerged checks the state that p reaches: unsaved, saved, loaded, and
// handed back by a child.
func wantMerged(t *testing.T, p plan, in graph.Input, want string) {
	t.Helper()
	equal(t, dump(t, invoke(t, p.bare(), in)), want)
	for _, g := range []*graph.Graph{p.saved(), p.nested(1).saved()} {
		equal(t, dump(t, invoke(t, g, in)), want)
		equal(t, dump(t, stateOf(t, g)), want)
	}
}

func resetTrail(items ...string) state.Update {
	return func(w state.Writer) { trail.Overwrite(w, items...) }
}

func resetTally(n int) state.Update { return func(w state.Writer) { tally.Overwrite(w, n) } }

func resetShelf(key string) state.Update {
	return func(w state.Writer) { shelf.Overwrite(w, map[string]string{key: "only"}) }
}

func TestConflicts(t *testing.T) {
	for _, c := range []struct {
		a, b state.Update
		word string
	}{
		{level.Of(5), level.Of(6), `channel "level"`},
		{level.Of(5), level.Of(5), `channel "level"`},
		{shelf.Of("k", "a"), shelf.Of("k", "b"), `key "k" of channel "shelf"`},
		{shelf.Of("k", "a"), func(w state.Writer) { shelf.Delete(w, "k") }, `key "k"`},
		{resetTrail("a"), resetTrail("b"), `overwrote channel "trail"`},
		{resetTally(1), resetTally(2), `overwrote channel "tally"`},
		{resetShelf("a"), resetShelf("b"), `overwrote channel "shelf"`},
	} {
		p := writers(t, graph.NodeOptions{}, c.a, c.b)
		fails(t, p.bare(), graph.Input{}, graph.ErrConflict, c.word)
		g := p.saved()
		fails(t, g, graph.Input{}, graph.ErrConflict, `node "b"`, `node "a"`, c.word)
		wantNext(t, stateOf(t, g), checkpoint.Failed, "b")
		fails(t, g, graph.Resume(), graph.ErrConflict)
		p.wantRan("a:2 b:3")
	}
}

func TestOneTaskMayWriteTwice(t *testing.T) {
	twice := func(w state.Writer) { level.Set(w, 5); level.Set(w, 6); shelf.Put(w, "k", "1"); shelf.Put(w, "k", "2") }
	wantMerged(t, writers(t, graph.NodeOptions{}, twice, shelf.Of("j", "3")), graph.Input{}, `map[level:6 shelf:{"j":"3","k":"2"}]`)
}

func TestReducerAcrossSteps(t *testing.T) {
	eitherWay(t, func(t *testing.T, saver checkpoint.Saver) {
		p := writers(t, graph.NodeOptions{}, tally.Of(1), tally.Of(2), tally.Of(3))
		p.does("d", func(t *graph.Task) { tally.Add(t, 4) })
		p.Edge("a", "d")
		var seen []int
		for _, e := range eventsOf(t, p.on(saver), graph.Input{}, graph.EventValues) {
			seen = append(seen, tally.Get(e.State))
		}
		equal(t, seen, []int{0, 6, 10, 10})
	})
}

func TestOverwriteBeatsTheRestOfItsStep(t *testing.T) {
	p := newPlan(t)
	p.signs("a", "c", "d")
	p.does("b", func(t *graph.Task) { trail.Overwrite(t, "b") })
	p.chain("a", "b", "d")
	p.chain("a", "c", "d")
	wantMerged(t, p, graph.With(trail.Of("START")), `map[trail:["b","d"]]`)

	add := func(w state.Writer) {
		trail.Append(w, "lost")
		tally.Add(w, 100)
		shelf.Put(w, "lost", "")
		state.Messages.Add(w, note("lost", "lost"))
	}
	reset := func(w state.Writer) {
		add(w)
		trail.Overwrite(w)
		tally.Overwrite(w, 1)
		tally.Add(w, 2)
		resetShelf("k")(w)
		state.Messages.Overwrite(w)
	}
	wantMerged(t, writers(t, graph.NodeOptions{}, add, reset, add), graph.With(add), `map[messages:[] shelf:{"k":"only"} tally:3 trail:[]]`)
}

func TestOnConflict(t *testing.T) {
	on := func(fn func(*graph.Task, graph.Conflict)) graph.NodeOptions {
		return graph.NodeOptions{OnConflict: func(t *graph.Task, c graph.Conflict) error { fn(t, c); return nil }}
	}
	get := func(r state.Reader) string { v, _ := shelf.Get(r, "k"); return v }
	puts := []state.Update{shelf.Of("k", "a"), shelf.Of("k", "b"), shelf.Of("k", "c")}

	t.Run("later write stands", func(t *testing.T) {
		tell := on(func(t *graph.Task, c graph.Conflict) {
			trail.Append(t, fmt.Sprint(c.Channel, "/", c.Key, " ", get(c.Earlier), get(t)))
		})
		wantMerged(t, writers(t, tell, puts...), graph.Input{}, `map[shelf:{"k":"c"} trail:["shelf/k ab","shelf/k bc"]]`)
	})
	t.Run("each sees the last settlement", func(t *testing.T) {
		join := on(func(t *graph.Task, c graph.Conflict) { shelf.Put(t, "k", get(c.Earlier)+get(t)) })
		wantMerged(t, writers(t, join, puts...), graph.Input{}, `map[shelf:{"k":"abc"}]`)
	})
	t.Run("later write stands over a settlement", func(t *testing.T) {
		onlyB := func(update state.Update) graph.NodeOptions {
			return on(func(t *graph.Task, _ graph.Conflict) {
				if t.Node() == "b" {
					update(t)
				}
			})
		}
		wantMerged(t, writers(t, onlyB(shelf.Of("k", "ab")), puts...), graph.Input{}, `map[shelf:{"k":"c"}]`)
		wantMerged(t, writers(t, onlyB(resetTrail("ab")), resetTrail("a"), resetTrail("b"), resetTrail("c")), graph.Input{}, `map[trail:["c"]]`)
	})
	t.Run("what a settlement writes can conflict", func(t *testing.T) {
		p := writers(t, on(func(t *graph.Task, _ graph.Conflict) { level.Set(t, 1) }), puts[:2]...)
		p.does("z", func(t *graph.Task) { level.Set(t, 2) })
		p.chain("z")
		fails(t, p.bare(), graph.Input{}, graph.ErrConflict, `node "z"`, `node "b"`, `"level"`)
	})
	t.Run("error", func(t *testing.T) {
		refuse := graph.NodeOptions{OnConflict: func(*graph.Task, graph.Conflict) error { return errBoom }}
		fails(t, writers(t, refuse, puts...).bare(), graph.Input{}, errBoom, `node "b"`)
	})
	t.Run("cannot ask", func(t *testing.T) {
		asks := graph.NodeOptions{OnConflict: func(t *graph.Task, _ graph.Conflict) error { _, err := query.Ask(t, "?"); return err }}
		fails(t, writers(t, asks, puts...).saved(), graph.Input{}, nil, "not running")
	})
}
