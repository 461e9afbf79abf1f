package graph_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

var howMany = graph.Question[string, int64]{Key: "how many"}

// huge is an integer to a schema, and overflows any of Go's.
const huge = "99999999999999999999"

// asking returns a node that adds a question's answer to the trail.
func asking[A any](q graph.Question[string, A]) nodeFunc {
	return func(_ context.Context, t *graph.Task) error {
		answer, err := q.Ask(t, "?")
		trail.Append(t, fmt.Sprint(answer))
		return err
	}
}

// givingJSON answers the first interrupts of a snapshot, in order.
func givingJSON(snap *graph.Snapshot, values ...string) graph.Input {
	var all []graph.Answer
	for i, value := range values {
		all = append(all, graph.Answer{ID: snap.Interrupts[i].ID, Value: json.RawMessage(value)})
	}
	return graph.Resume(all...)
}

func TestAnswerOfTheWrongTypeIsGivenBackWithTheReason(t *testing.T) {
	type order struct {
		Count uint16 `json:"count"`
	}
	for why, c := range map[string]struct {
		node      nodeFunc
		bad, good string
	}{
		"number " + huge + " does not fit in int64":     {asking(howMany), huge, `3`},
		"in count: number 7.5e1 does not fit in uint16": {asking(graph.Question[string, order]{Key: "k"}), `{"count":7.5e1}`, `{"count":7}`},
		"string does not fit in int":                    {asking(graph.Question[string, int]{Key: "k", Schema: json.RawMessage(`true`)}), `"x"`, `1`},
		`ParseAddr("home")`:                             {asking(graph.Question[string, netip.Addr]{Key: "k"}), `"home"`, `"::1"`},
	} {
		t.Run(why, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, opts graph.Options) {
				p := newPlan(t)
				p.node("ask", c.node, graph.NodeOptions{OnError: func(context.Context, *graph.Task, error) error { return errBoom }})
				p.chain("ask")
				g := p.saved()
				first := invoke(t, g, graph.Input{}, opts)
				for range 2 {
					snap, err := g.Invoke(t.Context(), givingJSON(first, c.bad), opts)
					wantError(t, err, graph.ErrAnswerType, why, first.Interrupts[0].ID)
					wantNext(t, snap, checkpoint.Paused, "ask")
					equal(t, snap.Interrupts, first.Interrupts)
					equal(t, stateOf(t, g).Interrupts, first.Interrupts)
				}
				equal(t, invoke(t, g, givingJSON(first, c.good), opts).Status, checkpoint.Done)

				decisions, err := graph.Archive{Saver: g.Checkpointer()}.Decisions(t.Context(), "t")
				noError(t, err)
				equal(t, len(decisions), 1)
				equal(t, string(decisions[0].Answer), c.good)
			})
		})
	}
}

func TestAnswerOfTheWrongTypeLeavesTheOthersInForce(t *testing.T) {
	p := newPlan(t)
	inner := p.child("inner")
	inner.node("a", asking(howMany))
	inner.node("b", asking(howMany))
	inner.fork(graph.Start, "a", "b")
	p.Subgraph("inner", inner.bare())
	p.chain("inner")
	saver := new(checkpoint.Memory)
	first := invoke(t, p.on(saver), graph.Input{})
	snap := fails(t, p.on(saver), givingJSON(first, huge, "2"), graph.ErrAnswerType)
	equal(t, snap.Interrupts, first.Interrupts[:1])
	equal(t, invoke(t, p.on(saver), graph.Resume()).Interrupts, first.Interrupts[:1])
	wantTrail(t, invoke(t, p.on(saver), givingJSON(first, "1")), "1 2")
}

func TestAnswerOfTheWrongTypeIsNamedBesideAFailure(t *testing.T) {
	asked := make(chan struct{}, 2)
	p := newPlan(t)
	p.node("a", func(ctx context.Context, t *graph.Task) error {
		defer func() { asked <- struct{}{} }()
		return asking(howMany)(ctx, t)
	})
	p.node("b", func(ctx context.Context, t *graph.Task) error {
		<-asked
		_, err := howMany.Ask(t, "?")
		return errors.Join(err, errBoom)
	})
	p.fork(graph.Start, "a", "b")
	g := p.saved()
	first := invoke(t, g, graph.Input{})
	snap, err := g.Invoke(t.Context(), givingJSON(first, huge, "2"), onThread)
	wantError(t, err, errBoom, "number "+huge+" does not fit in int64")
	equal(t, errors.Is(err, graph.ErrAnswerType), false)
	equal(t, snap.Status, checkpoint.Failed)
	equal(t, snap.Interrupts, first.Interrupts[:1])
}

func TestAnswerOfTheWrongTypeKeepsTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := howMany
		q.Expires = time.Hour
		p := newPlan(t)
		p.node("ask", asking(q))
		p.chain("ask")
		g := p.saved()
		first := invoke(t, g, graph.Input{})
		time.Sleep(time.Minute)
		equal(t, fails(t, g, givingJSON(first, huge), graph.ErrAnswerType).Due(), first.Due())
		time.Sleep(59 * time.Minute)
		fails(t, g, graph.Resume(), graph.ErrExpired)
	})
}

func TestAnswerOfTheWrongTypeDoesNotStand(t *testing.T) {
	type ruling[N any] struct {
		Always bool `json:"always"`
		Limit  N    `json:"limit"`
	}
	wide := graph.Question[string, ruling[float64]]{Key: "k", Scope: "s"}
	narrow := graph.Question[string, ruling[int64]]{Key: "k", Scope: "s"}
	p := newPlan(t)
	p.node("a", asking(wide))
	p.node("b", asking(narrow))
	p.node("c", asking(wide))
	p.chain("a", "b", "c")
	g := p.saved()

	// The standing answer does not fit b, which asks for its own.
	atB := invoke(t, g, givingJSON(invoke(t, g, graph.Input{}), `{"always":true,"limit":1e30}`))
	wantNext(t, atB, checkpoint.Paused, "b")
	fails(t, g, givingJSON(atB, `{"always":true,"limit":2e30}`), graph.ErrAnswerType)
	wantTrail(t, invoke(t, g, givingJSON(atB, `{"always":false,"limit":1}`)), "{true 1e+30} {false 1} {true 1e+30}")
}

func TestAnswerOfTheWrongTypeOutlivesAFailedWrite(t *testing.T) {
	for nth := int64(1); nth <= 4; nth++ {
		saver := &spy{}
		p := newPlan(t)
		p.node("ask", asking(howMany))
		p.chain("ask")
		first := invoke(t, p.on(saver), graph.Input{})
		saver.failAt("write", nth)
		_, _ = p.on(saver).Invoke(t.Context(), givingJSON(first, huge), onThread)
		saver.hook = nil

		snap, err := p.on(saver).Invoke(t.Context(), graph.Resume(), onThread)
		equal(t, err == nil || errors.Is(err, graph.ErrAnswerType), true)
		equal(t, snap.Interrupts, first.Interrupts)
		wantTrail(t, invoke(t, p.on(saver), givingJSON(first, "1")), "1")
	}
}

func TestUsedAnswerThatNoLongerDecodesIsKeptAndAskedAnew(t *testing.T) {
	saver := new(checkpoint.Memory)
	deploy := func(first nodeFunc) *graph.Graph {
		p := newPlan(t)
		p.node("ask", func(ctx context.Context, t *graph.Task) error {
			if err := first(ctx, t); err != nil {
				return err
			}
			effect, err := t.Effect(ctx, "pay")
			if err != nil {
				return err
			}
			return errors.Join(effect.Start("paying"), errBoom)
		})
		p.chain("ask")
		return p.on(saver)
	}
	old := deploy(asking(graph.Question[string, float64]{Key: howMany.Key}))
	first := invoke(t, old, graph.Input{})
	fails(t, old, givingJSON(first, huge), errBoom)

	snap := invoke(t, deploy(asking(howMany)), graph.Resume())
	equal(t, snap.Interrupts[0].ID != first.Interrupts[0].ID, true)
	decisions, err := graph.Archive{Saver: saver}.Decisions(t.Context(), "t")
	noError(t, err)
	equal(t, string(decisions[0].Answer), huge)
}
