package deepagent_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/graph/graphtest"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

type parcel struct {
	Kilos int `json:"kilos"`
}

type quote struct {
	Price int `json:"price"`
}

var (
	parcels = state.Value[parcel]("parcel")
	quotes  = state.Value[quote]("quote")
	confirm = graph.Question[int, bool]{Key: "confirm"}
)

type nodeFunc = func(context.Context, *graph.Task) error

// chain returns a graph that runs the functions in order.
func chain(t *testing.T, channels []state.Channel, nodes ...nodeFunc) *graph.Graph {
	t.Helper()
	b := graph.New("pricer", channels...)
	last := graph.Start
	for i, fn := range nodes {
		name := fmt.Sprint("step", i)
		b.Node(name, fn)
		b.Edge(last, name)
		last = name
	}
	g, err := b.Compile(graph.Config{})
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// price quotes any parcel that weighs something.
func price(_ context.Context, t *graph.Task) error {
	if kilos := parcels.Get(t).Kilos; kilos > 0 {
		quotes.Set(t, quote{2 * kilos})
	}
	return nil
}

func askToConfirm(_ context.Context, t *graph.Task) error {
	_, err := confirm.Ask(t, parcels.Get(t).Kilos)
	return err
}

// A form is one of the two ways to give an agent a typed graph.
type form bool

const asTool, asSubagent form = true, false

func inBothForms(t *testing.T, test func(*testing.T, form)) {
	t.Run("tool", func(t *testing.T) { test(t, asTool) })
	t.Run("subagent", func(t *testing.T) { test(t, asSubagent) })
}

func (f form) call(id, input string) model.Call {
	if f == asTool {
		return call(id, "pricer", input)
	}
	return task(id, "pricer", input)
}

func withTyped[In, Out any](f form, m model.Model, g *graph.Graph, in state.ValueChannel[In], out compiled.Output[Out]) deepagent.Config {
	c := deepagent.Config{Model: m, GeneralPurpose: deepagent.GeneralPurpose{Disabled: true}}
	if f == asTool {
		c.Tools = []tool.Tool{agent.GraphTool("pricer", "Prices.", g, in, out)}
	} else {
		c.CompiledSubAgents = []compiled.SubAgent{{Name: "pricer", Description: "Prices.", Runnable: compiled.Typed(g, in, out)}}
	}
	return c
}

func TestATypedGraphTakesAndGivesJSON(t *testing.T) {
	inBothForms(t, func(t *testing.T, f form) {
		m := script("done", turn(f.call("a", `{"kilos":1}`), f.call("b", `{"kilos":2.0}`), f.call("bad", `{"kilos":"two"}`), f.call("prose", "two kilos"), f.call("none", `{"kilos":0}`)))
		c := withTyped(f, m, chain(t, []state.Channel{parcels, quotes}, price), parcels, quotes)
		c.Channels = []state.Channel{parcels, quotes}
		snap := invoke(t, build(t, c), agent.Ask("go").With(parcels.Of(parcel{9}), quotes.Of(quote{99})))

		wantText(t, everything(m), "kilos", "integer")
		wantReport(t, m, "a", `{"price":2}`)
		wantReport(t, m, "b", `{"price":4}`)
		wantError(t, m, "bad", "kilos", "integer")
		wantError(t, m, "prose", "JSON")
		wantError(t, m, "none", `without writing its output, the channel "quote"`)
		if parcels.Get(snap).Kilos != 9 || quotes.Get(snap).Price != 99 {
			t.Errorf("the parent's channels hold %v and %v", parcels.Get(snap), quotes.Get(snap))
		}
	})
}

func TestOtherTypesOfInputAndOutput(t *testing.T) {
	text, day, numbers := state.Value[string]("text"), state.Value[time.Time]("day"), state.Value[[]int]("numbers")
	words, sum := state.List[string]("words"), state.Reduce("sum", func(a, b int) int { return a + b })
	g := chain(t, []state.Channel{text, day, numbers, words, sum}, func(_ context.Context, t *graph.Task) error {
		words.Append(t, strings.Fields(text.Get(t))...)
		text.Set(t, strings.ToUpper(text.Get(t)))
		for _, n := range numbers.Get(t) {
			sum.Add(t, n)
		}
		return nil
	})
	for _, c := range []struct {
		runnable   compiled.Runnable
		task, want string
	}{
		{compiled.Typed(g, text, text), `"a" <b>`, `"A" <B>`},
		{compiled.Typed(g, text, words), "a <b>", `["a","<b>"]`},
		{compiled.Typed(g, numbers, words), "[]", `[]`},
		{compiled.Typed(g, numbers, text), "[]", `""`},
		{compiled.Typed(g, numbers, sum), "```json\n[1, -1]\n```", `0`},
		{compiled.Typed(g, numbers, sum), "[]", `without writing its output`},
		{compiled.Typed(g, day, day), "2026-01-02T03:04:05Z", `2026-01-02T03:04:05Z`},
		{compiled.Typed(g, day, day), "tomorrow", `date-time`},
	} {
		m := script("done", turn(task("a", "s", c.task)))
		invoke(t, build(t, deepagent.Config{Model: m, CompiledSubAgents: []compiled.SubAgent{{Name: "s", Description: "Does.", Runnable: c.runnable}}}), agent.Ask("go"))
		res := resultOf(t, m, "a")
		if res.Text() != c.want && (!res.IsError || !strings.Contains(res.Text(), c.want)) {
			t.Errorf("the task %q gave %q, want %q", c.task, res.Text(), c.want)
		}
	}

	m := script("done", turn(call("a", "pricer", `{"input":[1,2]}`)))
	invoke(t, build(t, withTyped(asTool, m, g, numbers, sum)), agent.Ask("go"))
	wantReport(t, m, "a", "3")
}

func TestTheConversationDoesNotReachThroughATypedGraph(t *testing.T) {
	inBothForms(t, func(t *testing.T, f form) {
		inner := chain(t, []state.Channel{state.Messages, quotes}, func(_ context.Context, t *graph.Task) error {
			quotes.Set(t, quote{len(state.Messages.Get(t))})
			state.Messages.Add(t, model.Assistant("leaked"))
			return nil
		})
		g := chain(t, []state.Channel{parcels, quotes}, func(ctx context.Context, _ *graph.Task) error {
			_, err := inner.Invoke(ctx, graph.Input{}, graph.Options{})
			return err
		}, askToConfirm)
		m := script("done", turn(f.call("a", `{"kilos":1}`)))
		restart := restarter(t, withTyped(f, m, g, parcels, quotes))
		snap := invoke(t, restart(), agent.Ask("go"))
		invoke(t, restart(), graph.Resume(confirm.Answer(snap.Interrupts[0].ID, true)))
		wantReport(t, m, "a", `{"price":0}`)
		wantNoText(t, everything(m), "leaked")
	})
}

func TestATypedGraphIsGatedOnceAndKeepsItsProgress(t *testing.T) {
	inBothForms(t, func(t *testing.T, f form) {
		begun, down := 0, true
		g := chain(t, []state.Channel{parcels, quotes}, func(context.Context, *graph.Task) error {
			begun++
			return nil
		}, askToConfirm, func(ctx context.Context, t *graph.Task) error {
			if down {
				return model.ErrUnavailable
			}
			return price(ctx, t)
		})
		m := script("done", turn(f.call("a", `{"kilos":1}`), f.call("bad", `{}`)))
		c := withTyped(f, m, g, parcels, quotes)
		c.InterruptOn = agent.Gate(agent.Writes)
		restart := restarter(t, c)
		snap := invoke(t, restart(), agent.Ask("go"))
		snap = invoke(t, restart(), graph.Resume(wantApprovals(t, snap, 1)[0].Approve()))
		_, err := restart().Invoke(t.Context(), graph.Resume(confirm.Answer(snap.Interrupts[0].ID, true)), thread)
		if !graph.IsOutage(err) {
			t.Fatalf("got %v, want the outage", err)
		}
		down = false
		invoke(t, restart(), graph.Resume())
		wantReport(t, m, "a", `{"price":2}`)
		if begun != 1 {
			t.Errorf("the first node ran %d times", begun)
		}
	})
}

func TestATypedGraphSurvivesEveryCrash(t *testing.T) {
	inBothForms(t, func(t *testing.T, f form) {
		graphtest.CheckCrashes(t, graphtest.Scenario{
			Input: agent.Ask("go"),
			Build: func(saver checkpoint.Saver, effects *graphtest.Effects) (*graph.Graph, error) {
				g := chain(t, []state.Channel{parcels, quotes}, askToConfirm, price)
				c := withTyped(f, script("done", turn(f.call("a", `{"kilos":1}`), f.call("b", `{"kilos":2}`))), g, parcels, quotes)
				c.Checkpointer = saver
				c.Middleware = []agent.Middleware{{After: func(_ context.Context, task *graph.Task) error {
					messages := state.Messages.Get(task)
					wantText(t, messages[2].Text()+messages[3].Text(), `{"price":2}{"price":4}`)
					return nil
				}}}
				return deepagent.New(c)
			},
			Answer: func(in graph.Interrupt) graph.Answer { return confirm.Answer(in.ID, true) },
		})
	})
}

func TestAnInputThatNoLongerFitsKeepsItsWork(t *testing.T) {
	inBothForms(t, func(t *testing.T, f form) {
		m := script("done", turn(f.call("a", `{"kilos":1}`)))
		c := withTyped(f, m, chain(t, []state.Channel{parcels, quotes}, askToConfirm, price), parcels, quotes)
		c.Checkpointer = new(checkpoint.Memory)
		answer := graph.Resume(confirm.Answer(invoke(t, build(t, c), agent.Ask("go")).Interrupts[0].ID, true))

		type inGrams struct {
			Grams int `json:"grams"`
		}
		grams := state.Value[inGrams]("parcel")
		changed := withTyped(f, m, chain(t, []state.Channel{grams, quotes}, askToConfirm, price), grams, quotes)
		changed.Checkpointer = c.Checkpointer
		if err := build(t, changed).CheckThread(t.Context(), "t"); !errors.Is(err, graph.ErrChanged) {
			t.Errorf("the check gave %v, want ErrChanged", err)
		}
		if _, err := build(t, changed).Invoke(t.Context(), answer, thread); !errors.Is(err, graph.ErrChanged) {
			t.Errorf("the resume gave %v, want ErrChanged", err)
		}
		if err := build(t, c).CheckThread(t.Context(), "t"); err != nil {
			t.Error(err)
		}
		invoke(t, build(t, c), answer)
		wantReport(t, m, "a", `{"price":2}`)
	})
}

func TestMistakesInATypedGraphFailTheBuild(t *testing.T) {
	g := chain(t, []state.Channel{parcels}, price)
	inBothForms(t, func(t *testing.T, f form) {
		wantBuildError(t, withTyped(f, script(""), g, parcels, quotes), `does not declare the output channel "quote"`)
		wantBuildError(t, withTyped(f, script(""), g, state.Value[int]("parcel"), parcels), `does not declare the input channel "parcel"`)
		wantBuildError(t, withTyped(f, script(""), nil, parcels, quotes), "the graph is nil")
		wantBuildError(t, withTyped[parcel, quote](f, script(""), g, parcels, nil), "the output channel was not made")

		gated := build(t, deepagent.Config{Model: script(""), InterruptOn: agent.Gate("ls"), Channels: []state.Channel{parcels}})
		_, err := build(t, withTyped(f, script(""), gated, parcels, parcels)).Invoke(t.Context(), agent.Ask("go"), graph.Options{})
		if !errors.Is(err, graph.ErrNoCheckpointer) {
			t.Errorf("a gate below and no checkpointer gave %v", err)
		}
	})
	c := withTyped(asSubagent, script(""), g, parcels, parcels)
	c.CompiledSubAgents[0].Mode = compiled.Fork
	c.FollowUp = []string{"pricer"}
	wantBuildError(t, c, "cannot be a fork", "no conversation to go on with")
}
