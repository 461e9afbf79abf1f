package graph_test

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

func jsonOf(t *testing.T, v *graph.Values) string {
	t.Helper()
	values, err := v.JSON()
	noError(t, err)
	data, err := json.Marshal(values)
	noError(t, err)
	return string(data)
}

func wantText(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func said(id string) model.Message {
	m := model.User(id)
	m.ID = id
	return m
}

func TestEncodedInputDoesTheSame(t *testing.T) {
	p := newPlan(t)
	p.signs("a")
	p.does("count", func(t *graph.Task) { level.Set(t, len(trail.Get(t))) })
	p.chain("a")
	g := p.saved()
	for _, in := range []graph.Input{
		graph.With(trail.Of("x"), shelf.Of("k", "v"), tally.Of(2), state.Messages.Of(said("1"), said("2"))),
		graph.With(tally.Of(3), func(w state.Writer) {
			shelf.Delete(w, "k")
			state.Messages.Remove(w, "1")
			trail.Overwrite(w, "y")
		}),
		graph.Input{}.And(graph.Send("count", trail.Of())), // which hides the thread's trail
		graph.Resume().With(level.Of(7)).And(graph.Goto("a")),
	} {
		data, err := g.EncodeInput(in)
		noError(t, err)
		decoded, err := g.DecodeInput(data)
		noError(t, err)
		equal(t, jsonOf(t, &invoke(t, g, decoded, onThread).Values), jsonOf(t, &invoke(t, g, in, graph.Options{Thread: "direct"}).Values))
	}
}

func TestInputThatCannotBeEncodedOrDecoded(t *testing.T) {
	g := newPlan(t).lineOf("a").saved()
	_, err := g.EncodeInput(graph.With(func(w state.Writer) { level.Set(w, level.Get(w)+1) }))
	wantText(t, err, `cannot read channel "level"`)
	_, err = g.EncodeInput(graph.Input{}.And(graph.Goto("b")))
	wantText(t, err, `no node "b"`)
	_, err = g.DecodeInput([]byte(`{"mode":9}`))
	wantText(t, err, "not an input")

	with := func(more ...state.Channel) *graph.Graph {
		p := newPlan(t, more...)
		p.signs("a")
		p.chain("a")
		return p.saved()
	}
	data, err := with(state.Value[int]("extra")).EncodeInput(graph.With(state.Value[int]("extra").Of(1)))
	noError(t, err)
	for _, changed := range []*graph.Graph{with(), with(state.Value[string]("extra")), with(state.List[int]("extra"))} {
		_, err = changed.DecodeInput(data)
		wantError(t, err, graph.ErrChanged)
		wantText(t, err, `"extra"`)
	}
}

func TestDecodeUpdate(t *testing.T) {
	g := newPlan(t).lineOf("a").saved()
	in := graph.With(shelf.Of("old", "v"), tally.Of(1))
	for name, value := range map[string]string{
		"level": `3`, "tally": `4`, "trail": `["x","y"]`, "shelf": `{"old": null, "new": "v"}`,
		"messages": `[{"id":"m","role":"user"}]`,
	} {
		update, err := g.DecodeUpdate(name, json.RawMessage(value))
		noError(t, err)
		in = in.With(update)
	}
	equal(t, jsonOf(t, &invoke(t, g, in, onThread).Values),
		`{"level":3,"messages":[{"id":"m","role":"user"}],"shelf":{"new":"v"},"tally":5,"trail":["x","y","a"]}`)

	for _, c := range [][3]string{
		{"height", `3`, `no channel "height"; there are ["level"`},
		{"level", `"3"`, `channel "level" is a value of int`},
		{"level", `3 4`, "not JSON"},
		{"trail", `"x"`, "give it an array"},
		{"shelf", `[]`, "give it an object"},
		{"messages", `[{"content":"hi"}]`, `unknown field "content"`},
	} {
		_, err := g.DecodeUpdate(c[0], json.RawMessage(c[1]))
		wantText(t, err, c[2])
	}
}

func TestRollbackKeepsEffects(t *testing.T) {
	p, db := newPlan(t), new(checkpoint.Memory)
	var starts []int
	p.node("pay", func(ctx context.Context, t *graph.Task) error {
		if err := ask(ctx, t); err != nil {
			return err
		}
		effect, err := t.Effect(ctx, "payment")
		if err != nil {
			return err
		}
		starts = append(starts, effect.Starts)
		return effect.Start("")
	})
	p.chain("pay")
	g := p.nested(2).on(db)
	paused := invoke(t, g, graph.Input{}, onThread)
	head, err := db.Thread(t.Context(), "t")
	noError(t, err)
	wantTrail(t, invoke(t, g, answering(paused, "x"), onThread), "pay=x")

	noError(t, graph.Archive{Saver: db}.Rollback(t.Context(), head, nil))
	wantNext(t, stateOf(t, g), checkpoint.Paused, "sub")
	equal(t, stateOf(t, g).Interrupts, paused.Interrupts)
	wantTrail(t, invoke(t, g, answering(paused, "y"), onThread), "pay=y")
	equal(t, starts, []int{0, 1})
}

func TestConfirmStopsARunThatWasTakenOver(t *testing.T) {
	p, db := newPlan(t), new(checkpoint.Memory)
	p.node("a", func(ctx context.Context, task *graph.Task) error {
		noError(t, task.Confirm(ctx))
		_, err := db.Claim(ctx, "t", checkpoint.Token{Generation: 1})
		noError(t, err)
		wantError(t, task.Confirm(ctx), checkpoint.ErrFenced)
		wantError(t, task.Halted(), checkpoint.ErrFenced)
		return nil
	})
	p.chain("a")
	fails(t, p.on(db), graph.Input{}, checkpoint.ErrFenced)
}

func TestRunsDoNotShareADecodedInput(t *testing.T) {
	numbers := state.Value[[]int]("numbers")
	p := newPlan(t, numbers)
	p.signs("a")
	p.chain("a")
	g := p.saved()
	data, err := g.EncodeInput(graph.With(numbers.Of([]int{1}), state.Messages.Of(said("1"))))
	noError(t, err)
	in, err := g.DecodeInput(data)
	noError(t, err)

	var wg sync.WaitGroup // for the race detector
	for _, thread := range []string{"a", "b", "c"} {
		wg.Go(func() {
			if _, err := g.Invoke(t.Context(), in, graph.Options{Thread: thread}); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()

	bare := p.bare()
	first, second := numbers.Get(invoke(t, bare, in)), numbers.Get(invoke(t, bare, in))
	equal(t, second, []int{1})
	equal(t, &first[0] == &second[0], false)
}
