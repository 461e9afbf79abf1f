package graph_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

func TestQuestionAtAnyDepth(t *testing.T) {
	atDepths(t, []int{0, 1, 2}, func(t *testing.T, depth int) {
		inEachMode(t, func(t *testing.T, opts graph.Options) {
			p := newPlan(t)
			p.signs("a", "sibling", "b")
			p.node("ask", ask)
			p.chain("a", "ask", "b")
			p.Edge("a", "sibling")
			g := p.nested(depth).saved()

			snap := invoke(t, g, graph.With(trail.Of("in")), opts)
			equal(t, snap.Status, checkpoint.Paused)
			equal(t, len(snap.Interrupts), 1)
			equal(t, stateOf(t, g).Interrupts, snap.Interrupts)
			in := snap.Interrupts[0]
			equal(t, regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString(in.ID), true)
			equal(t, strings.Count(in.Namespace, "sub:"), depth)
			equal(t, []string{in.Node, in.Key, string(in.Value)}, []string{"ask", "query", `"ask"`})

			// With no answer there is nothing to run.
			equal(t, invoke(t, g, graph.Resume(), opts).Interrupts, snap.Interrupts)
			p.wantRan("a:1 ask:1 sibling:1")

			snap = invoke(t, g, answering(snap, "yes"), opts)
			wantNext(t, snap, checkpoint.Done, "")
			wantTrail(t, snap, "in a ask=yes sibling b")
			equal(t, dump(t, stateOf(t, g)), dump(t, snap))
			p.wantRan("a:1 ask:2 b:1 sibling:1")
		})
	})
}

func TestTwoQuestionsInTurn(t *testing.T) {
	text := state.Value[string]("text")
	p := newPlan(t, text)
	p.node("ask", func(_ context.Context, t *graph.Task) error {
		for _, prompt := range []string{"first", "second"} {
			answer, err := query.Ask(t, prompt)
			if err != nil {
				return err
			}
			text.Set(t, text.Get(t)+" "+answer)
		}
		return nil
	})
	p.chain("ask")
	g := p.saved()
	first := invoke(t, g, graph.With(text.Of("DE")))
	edit := func(w state.Writer) { text.Set(w, text.Get(w)+" foofoo") }
	second := invoke(t, g, answering(first, "answer 1").With(edit))
	for _, snap := range []*graph.Snapshot{second, stateOf(t, g)} {
		wantNext(t, snap, checkpoint.Paused, "ask")
		equal(t, len(snap.Interrupts), 1)
		equal(t, string(snap.Interrupts[0].Value), `"second"`)
	}
	// A repeated request must not answer the next question.
	fails(t, g, answering(first, "answer 1"), graph.ErrAnswer)
	equal(t, text.Get(invoke(t, g, answering(second, "answer 2"))), "DE foofoo answer 1 answer 2")
}

func TestAskUntilValid(t *testing.T) {
	age := graph.Question[string, int]{Key: "age"}
	p := newPlan(t)
	p.node("ask", func(_ context.Context, t *graph.Task) error {
		for prompt := "how old?"; ; prompt = "invalid response" {
			if n, err := age.Ask(t, prompt); err != nil || n >= 18 {
				level.Set(t, n)
				return err
			}
		}
	})
	p.chain("ask")
	g := p.saved()
	snap := invoke(t, g, graph.Input{})
	for _, n := range []int{13, 15} {
		snap = invoke(t, g, graph.Resume(age.Answer(snap.Interrupts[0].ID, n)))
		shown, _ := age.Read(snap.Interrupts[0])
		equal(t, shown, "invalid response")
	}
	equal(t, level.Get(invoke(t, g, graph.Resume(age.Answer(snap.Interrupts[0].ID, 19)))), 19)
}

func TestParallelQuestions(t *testing.T) {
	build := func(t *testing.T) (plan, *graph.Graph, *graph.Snapshot) {
		p := newPlan(t)
		p.node("a", ask)
		p.node("b", ask)
		p.fork(graph.Start, "a", "b")
		g := p.saved()
		return p, g, invoke(t, g, graph.Input{})
	}
	t.Run("together", func(t *testing.T) {
		_, g, snap := build(t)
		fails(t, g, graph.Resume(query.Answer("", "to whom?")), graph.ErrAnswer, snap.Interrupts[0].ID, snap.Interrupts[1].ID)
		wantTrail(t, invoke(t, g, answering(snap, "x")), "a=x b=x")
	})
	t.Run("one at a time", func(t *testing.T) {
		p, g, snap := build(t)
		rest := invoke(t, g, graph.Resume(query.Answer(snap.Interrupts[1].ID, "2")))
		p.wantRan("a:1 b:2")
		equal(t, rest.Interrupts, snap.Interrupts[:1])
		equal(t, stateOf(t, g).Interrupts, snap.Interrupts[:1])
		wantTrail(t, invoke(t, g, answering(rest, "1")), "a=1 b=2")
		p.wantRan("a:2 b:2")
	})
}

func TestConcurrentQuestionsOfOneTask(t *testing.T) {
	p := newPlan(t)
	p.does("ask", func(t *graph.Task) {
		var wg sync.WaitGroup
		for _, key := range []string{"x", "y", "z"} {
			wg.Go(func() {
				answer, _ := query.For(key).Ask(t, key) // the task pauses regardless
				shelf.Put(t, key, answer)
			})
		}
		wg.Wait()
	})
	p.chain("ask")
	g := p.saved()
	snap := invoke(t, g, graph.Input{})
	for left := 3; left > 0; left-- {
		equal(t, len(snap.Interrupts), left)
		equal(t, shelf.Len(snap), 0)
		key, _ := query.Read(snap.Interrupts[0])
		snap = invoke(t, g, graph.Resume(query.Answer(snap.Interrupts[0].ID, "for "+key)))
	}
	equal(t, dump(t, snap), `map[shelf:{"x":"for x","y":"for y","z":"for z"}]`)
}

func TestInvalidAnswerChangesNothing(t *testing.T) {
	p, db := newPlan(t), new(spy)
	p.node("a", ask)
	p.node("b", ask)
	p.fork(graph.Start, "a", "b")
	g := p.on(db)
	old := invoke(t, g, graph.Input{})
	invoke(t, g, answering(old, "x"))
	snap := invoke(t, g, graph.Input{})
	good, id := query.Answer(snap.Interrupts[0].ID, "ok"), snap.Interrupts[1].ID

	writes := db.writes.Load()
	for _, bad := range []graph.Answer{
		query.Answer(old.Interrupts[1].ID, "stale"),
		query.Answer(strings.Repeat("0", 32), "unknown"),
		good,
		{ID: id},
		{ID: id, Value: json.RawMessage(`{`)},
		{ID: id, Value: json.RawMessage(`7`)},
		graph.Question[string, func()]{}.Answer(id, func() {}),
	} {
		fails(t, g, graph.Resume(good, bad).With(level.Of(1)), graph.ErrAnswer)
	}
	fails(t, g, graph.Resume(good).With(state.Value[int]("undeclared").Of(1)), nil, "undeclared")
	equal(t, db.writes.Load(), writes)
	equal(t, stateOf(t, g).Interrupts, snap.Interrupts)
}

func TestEmptyAnswersCount(t *testing.T) {
	maybe := graph.Question[string, *bool]{Key: "maybe", Schema: json.RawMessage(`{"type":["boolean","null"]}`)}
	for _, answer := range []*bool{nil, new(false)} {
		p := newPlan(t)
		got := new(true)
		p.does("ask", func(t *graph.Task) { got, _ = maybe.Ask(t, "?") })
		p.chain("ask")
		g := p.saved()
		id := invoke(t, g, graph.Input{}).Interrupts[0].ID
		wantNext(t, invoke(t, g, graph.Resume(maybe.Answer(id, answer))), checkpoint.Done, "")
		equal(t, got, answer)
	}
}

func TestSendsIntoAnAskingSubgraph(t *testing.T) {
	p := newPlan(t)
	c := p.child("child")
	c.node("ask", ask)
	c.chain("ask")
	p.Subgraph("sub", c.bare())
	p.does("cleanup", func(*graph.Task) {})
	p.Fanout(graph.Start, func(state.Reader) []graph.Target { return []graph.Target{graph.Send("sub"), graph.Send("sub")} }, "sub")
	p.Edge("sub", "cleanup")
	g := p.saved()

	snap := invoke(t, g, graph.Input{})
	snap = invoke(t, g, graph.Resume(query.Answer(snap.Interrupts[0].ID, "1")))
	var updates []string
	for _, e := range eventsOf(t, g, answering(snap, "2"), graph.EventUpdate) {
		if e.Kind == graph.EventUpdate && e.Namespace == "" {
			updates = append(updates, fmt.Sprint(e.Node, trail.Get(e.Update)))
		}
	}
	equal(t, updates, []string{"sub[ask=2]", "cleanup[]"}) // the first was announced by its own call
	wantTrail(t, stateOf(t, g), "ask=1 ask=2")
	p.wantRan("ask:4 cleanup:1")
}

func TestResumeNamingTheNewestCheckpoint(t *testing.T) {
	for _, named := range []bool{false, true} {
		p := newPlan(t)
		c := p.child("child")
		c.signs("a", "b")
		c.node("ask", ask)
		c.chain("a", "ask", "b")
		p.Subgraph("sub", c.bare())
		p.signs("first", "sibling")
		p.chain("first", "sub")
		p.Edge("first", "sibling")
		g := p.saved()
		snap, opts := invoke(t, g, graph.Input{}), onThread

		_, err := g.Invoke(t.Context(), answering(snap, "x"), before(t, g, "first"))
		wantError(t, err, nil, "Replay")
		if named {
			opts = snap.At()
		}
		wantTrail(t, invoke(t, g, answering(snap, "x"), opts), "first sibling a ask=x b")
		p.wantRan("a:1 ask:2 b:1 first:1 sibling:1")
	}
}

func TestAnswersOutliveFailuresAndRetries(t *testing.T) {
	p := newPlan(t)
	p.node("ask", func(ctx context.Context, t *graph.Task) error {
		if err := ask(ctx, t); err != nil || p.ran.get("ask") > 4 {
			return err
		}
		return errBoom
	}, graph.NodeOptions{Retry: graph.Retry{Attempts: 2, Initial: 1}})
	p.chain("ask")
	g := p.saved()
	snap := invoke(t, g, graph.Input{})
	p.wantRan("ask:1") // a pause is not retried
	equal(t, len(fails(t, g, answering(snap, "x"), errBoom).Interrupts), 0)
	wantTrail(t, invoke(t, g, graph.Resume()), "ask=x")
	p.wantRan("ask:5")
}

func TestQuestionKeepsWhatItShowed(t *testing.T) {
	p := newPlan(t)
	var seen []string
	p.node("ask", func(_ context.Context, t *graph.Task) error {
		shown, ok := query.Asked(t)
		seen = append(seen, fmt.Sprint(shown, ok))
		_, err := query.For("one").Ask(t, fmt.Sprint("try ", p.ran.get("ask"), " "))
		return err
	})
	p.chain("ask")
	g := p.saved()
	snap := invoke(t, g, graph.Input{})
	invoke(t, g, answering(snap, "x"))
	equal(t, seen, []string{"false", "try 1 true"})

	_, ok := graph.Question[string, string]{Key: "quer"}.Read(snap.Interrupts[0])
	equal(t, ok, false)
	_, ok = graph.Question[int, string]{Key: "query"}.Read(snap.Interrupts[0])
	equal(t, ok, false)
}

func TestQuestionThatCannotBeSaved(t *testing.T) {
	type secret struct{ _, n int }
	for word, fn := range map[string]func(*graph.Task) error{
		"unexported": func(t *graph.Task) error {
			_, err := graph.Question[secret, bool]{Key: "q"}.Ask(t, secret{n: 1})
			return err
		},
		"invalid schema": func(t *graph.Task) error {
			_, err := graph.Question[int, bool]{Key: "q", Schema: json.RawMessage(`{"type":7}`)}.Ask(t, 1)
			return err
		},
	} {
		p := newPlan(t)
		p.node("ask", func(_ context.Context, t *graph.Task) error { return fn(t) })
		p.chain("ask")
		wantNext(t, fails(t, p.saved(), graph.Input{}, nil, `question "q"`, word), checkpoint.Failed, "ask")
	}
}

func TestPausingNeedsACheckpointer(t *testing.T) {
	p := newPlan(t)
	p.signs("a")
	p.node("ask", ask)
	p.chain("a", "ask")
	fails(t, p.bare(), graph.Resume(), graph.ErrNoCheckpointer)
	fails(t, p.bare(), graph.Replay(), graph.ErrNoCheckpointer)
	fails(t, p.compile(graph.Config{PauseAfter: []string{"a"}}), graph.Input{}, graph.ErrNoCheckpointer)

	outer := p.child("outer")
	outer.signs("first")
	outer.Subgraph("sub", p.compile(graph.Config{NeedsCheckpointer: true}))
	outer.chain("first", "sub")
	fails(t, outer.bare(), graph.Input{}, graph.ErrNoCheckpointer)
	p.wantRan("")

	fails(t, p.bare(), graph.Input{}, graph.ErrNoCheckpointer, `"query"`)
	wantNext(t, invoke(t, outer.saved(), graph.Input{}), checkpoint.Paused, "sub")
}

func TestErrPausedWithoutAQuestionIsAFailure(t *testing.T) {
	atDepths(t, []int{0, 1}, func(t *testing.T, depth int) {
		p := newPlan(t)
		p.node("a", func(context.Context, *graph.Task) error { return graph.ErrPaused })
		p.chain("a")
		equal(t, fails(t, p.nested(depth).saved(), graph.Input{}, graph.ErrPaused).Status, checkpoint.Failed)
	})
}

func TestHalted(t *testing.T) {
	p := newPlan(t)
	var halts []bool
	p.does("ask", func(t *graph.Task) {
		halts = append(halts, t.Halted() != nil)
		_, _ = query.Ask(t, "?")
		halts = append(halts, errors.Is(t.Halted(), graph.ErrPaused))
	})
	p.chain("ask")
	p.Route("ask", func(state.Reader) string { panic("a paused task is not routed") }, graph.End)
	snap := invoke(t, p.saved(), graph.Input{})
	equal(t, halts, []bool{false, true})
	equal(t, slices.Equal(snap.Next(), []string{"ask"}), true)
}
