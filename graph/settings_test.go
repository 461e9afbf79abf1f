package graph_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
)

type account struct {
	Tenant string `json:"tenant"`
	Plan   string `json:"plan,omitempty"`
}

var tenant = graph.Context[account]()

// identify is a node that appends who the run acts for to the trail.
func identify(ctx context.Context, t *graph.Task) error {
	who, err := tenant.From(ctx)
	trail.Append(t, t.Principal()+"@"+who.Tenant+"/"+t.Label("team"))
	return err
}

func asksThenIdentifies(t *testing.T, depth int) *graph.Graph {
	p := newPlan(t)
	p.node("ask", ask)
	p.node("identify", identify)
	p.chain("ask", "identify")
	return p.nested(depth).saved()
}

func asOwner(opts graph.Options) graph.Options {
	opts.Principal = "owner"
	opts.Context = tenant.Of(account{Tenant: "acme"})
	opts.Labels = map[string]string{"team": "red"}
	return opts
}

func TestAResumeActsForWhoStartedTheRun(t *testing.T) {
	atDepths(t, []int{0, 2}, func(t *testing.T, depth int) {
		inEachMode(t, func(t *testing.T, opts graph.Options) {
			g := asksThenIdentifies(t, depth)
			paused := invoke(t, g, graph.Input{}, asOwner(opts))
			update(t, g, onThread, level.Of(1))
			noError(t, archiveOf(g).Prune(t.Context(), "t", 1))
			equal(t, stateOf(t, g).Run.Principal, "owner")

			opts.Principal = "reviewer"
			wantTrail(t, invoke(t, g, answering(paused, "x"), opts), "ask=x owner@acme/red")
		})
	})
}

func TestTheNextRunInheritsNothing(t *testing.T) {
	g := asksThenIdentifies(t, 1)
	invoke(t, g, answering(invoke(t, g, graph.Input{}, asOwner(onThread)), "x"))
	paused := invoke(t, g, graph.Input{})
	equal(t, paused.Run, graph.Run{})
	fails(t, g, answering(paused, "y"), nil, "the run has no context")

	// A replay of the first run is that run again.
	paused = invoke(t, g, graph.Replay(), before(t, g, "sub"))
	wantTrail(t, invoke(t, g, answering(paused, "z")), "ask=z owner@acme/red")
}

func TestAContextCannotChange(t *testing.T) {
	g := asksThenIdentifies(t, 0)
	paused := invoke(t, g, graph.Input{}, asOwner(onThread))
	_, err := g.Invoke(t.Context(), answering(paused, "x"), graph.Options{Thread: "t", Context: tenant.Of(account{Tenant: "other"})})
	wantError(t, err, nil, "keeps the context")
	equal(t, stateOf(t, g).Interrupts, paused.Interrupts)
	invoke(t, g, answering(paused, "x"), asOwner(onThread))
}

func TestAContextOfAnotherTypeIsAnError(t *testing.T) {
	p := newPlan(t)
	p.node("identify", identify)
	p.chain("identify")
	for _, other := range []graph.ContextValue{graph.Context[int]().Of(7), graph.Context[map[string]int]().Of(map[string]int{"user": 1})} {
		_, err := p.bare().Invoke(t.Context(), graph.Input{}, graph.Options{Context: other})
		wantError(t, err, nil, "does not fit")
	}
	huge := tenant.Of(account{Plan: strings.Repeat("x", 1<<20)})
	_, err := p.bare().Invoke(t.Context(), graph.Input{}, graph.Options{Context: huge})
	wantError(t, err, graph.ErrLimit)
}

func TestAResumeReplacesOnlyTheLimitsThatItSets(t *testing.T) {
	g := spender(t, graph.Budget{}).saved()
	first := graph.Options{Thread: "t", StepLimit: 9, Budget: graph.Budget{Calls: 2, Tokens: 500}, Labels: map[string]string{"a": "1", "b": "1"}}
	fails(t, g, answering(invoke(t, g, graph.Input{}, first), "x"), graph.ErrBudget, "2 model calls")

	snap := invoke(t, g, graph.Resume(), graph.Options{Thread: "t", Budget: graph.Budget{Calls: 3}, Labels: map[string]string{"b": "2"}})
	want := graph.Run{StepLimit: 9, Budget: graph.Budget{Calls: 3, Tokens: 500}, Labels: map[string]string{"a": "1", "b": "2"}}
	equal(t, snap.Run, want)
	equal(t, stateOf(t, g).Run, want)
}

func TestBreakpointsOutlastTheCallThatSetThem(t *testing.T) {
	g := newPlan(t).lineOf("a", "b", "c").saved()
	wantNext(t, invoke(t, g, graph.Input{}, graph.Options{Thread: "t", PauseBefore: []string{"*"}}), checkpoint.Paused, "a")
	wantNext(t, invoke(t, g, graph.Resume()), checkpoint.Paused, "b")
	wantNext(t, invoke(t, g, graph.Resume(), graph.Options{Thread: "t", PauseBefore: []string{}}), checkpoint.Done, "")
}

func TestAReleasedBreakpointStaysReleasedAfterAKill(t *testing.T) {
	atDepths(t, []int{0, 2}, func(t *testing.T, depth int) {
		db, p := new(spy), newPlan(t)
		p.does("a", func(t *graph.Task) {
			if p.ran.get("a") == 1 {
				db.failAt("write", 1)
			}
		})
		p.chain("a")
		g := p.compile(graph.Config{Checkpointer: db, PauseBefore: []string{"a"}})
		for range depth {
			outer := p.child("outer")
			outer.Subgraph("sub", g)
			outer.chain("sub")
			g = outer.on(db)
		}
		equal(t, invoke(t, g, graph.Input{}).Status, checkpoint.Paused)
		fails(t, g, graph.Resume(), errDisk)
		db.hook = nil
		equal(t, invoke(t, g, graph.Resume()).Status, checkpoint.Done)
	})
}

func TestACapOnCostHoldsAcrossCallsAndChildren(t *testing.T) {
	name := costing(10).Info().String()
	prices := map[string]model.Price{name: {Input: 1e6, Output: 11e6}} // A call costs 20.
	g := spender(t, graph.Budget{}).compile(graph.Config{Checkpointer: new(checkpoint.Memory), Prices: prices, Budget: graph.Budget{Cost: 30}})
	fails(t, g, answering(invoke(t, g, graph.Input{}), "x"), graph.ErrBudget, "may cost 30 and has cost 40")
	equal(t, stateOf(t, g).Usage["child"].Cost, 20)
	equal(t, stateOf(t, g).ModelUsage[name].Cost, 40)

	// A model that no node lists is refused at its first call.
	unpriced := spender(t, graph.Budget{}).compile(graph.Config{Checkpointer: new(checkpoint.Memory), Budget: graph.Budget{Cost: 30}})
	snap := fails(t, unpriced, graph.Input{}, nil, "no price", name)
	equal(t, snap.Usage.Total().Calls, 0)
}

func TestAnOutageLetsTheStepFinishAndCostsNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outage := model.ErrUnavailable
		down := modeltest.Func(func(context.Context, model.Request) (model.Message, error) { return model.Assistant("up"), outage })
		p := newPlan(t)
		p.node("call", func(ctx context.Context, t *graph.Task) error {
			_, err := t.Generate(ctx, down, request)
			return err
		})
		p.node("slow", func(ctx context.Context, _ *graph.Task) error {
			time.Sleep(time.Hour)
			return ctx.Err()
		})
		p.fork(graph.Start, "call", "slow")
		g := p.compile(graph.Config{Checkpointer: new(checkpoint.Memory), Budget: graph.Budget{Calls: 1}})
		wantNext(t, fails(t, g, graph.Input{}, model.ErrUnavailable), checkpoint.Failed, "call")
		outage = nil
		invoke(t, g, graph.Resume())
		p.wantRan("call:2 slow:1")
	})
}

func TestAnEditStoresTheSettingsOfTheRunThatItBegins(t *testing.T) {
	p := newPlan(t)
	p.signs("a")
	p.does("b", func(*graph.Task) {})
	p.chain("a", "b")
	g := p.saved()
	invoke(t, g, graph.Input{}, graph.Options{Thread: "t", Principal: "ana", StepLimit: 9})

	opts := graph.Options{Thread: "t", Principal: "bo", Context: tenant.Of(account{Tenant: "acme"}), Budget: graph.Budget{Calls: 3}}
	_, err := g.UpdateAs(t.Context(), opts, "a")
	noError(t, err)
	_, err = g.Update(t.Context(), graph.Options{Thread: "t", Principal: "cy", Concurrency: 2}, level.Of(1))
	noError(t, err)
	_, err = g.Update(t.Context(), graph.Options{Thread: "t", Context: tenant.Of(account{Tenant: "other"})}, level.Of(2))
	wantError(t, err, nil, "keeps the context")

	done := invoke(t, g, graph.Resume(), graph.Options{Thread: "t", Principal: "di"})
	equal(t, done.Run, graph.Run{Principal: "bo", Context: []byte(`{"tenant":"acme"}`), Budget: opts.Budget, Concurrency: 2})
	equal(t, level.Get(done), 1)
}
