package graph_test

import (
	"context"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

func TestAChannelCanBePrivateToOneChildRun(t *testing.T) {
	p := newPlan(t)
	inner := p.child("inner")
	inner.signs("first")
	inner.node("ask", ask)
	inner.chain("first", "ask")
	child := inner.bare()
	p.signs("before")
	p.node("call", func(ctx context.Context, task *graph.Task) error {
		out, err := child.Invoke(ctx, graph.Input{}, graph.Options{Private: []state.Channel{trail}})
		if err == nil {
			equal(t, trail.Get(out)[0], "first")
		}
		return err
	})
	p.chain("before", "call")
	g := p.saved()
	wantTrail(t, invoke(t, g, answering(invoke(t, g, graph.Input{}), "yes")), "before")
}

func TestAChildBorrowsFromEveryConversationOfItsParent(t *testing.T) {
	aside := state.Conversation("aside").Private()
	long := strings.Repeat("x", 10_000)
	a, b, c := note("a", "A"+long), note("b", "B"+long), note("c", "C"+long)
	given := []model.Message{c, a, note("new", "N"), b}

	p := newPlan(t, state.Messages, aside)
	inner := p.child("inner", state.Messages)
	inner.node("ask", ask)
	inner.chain("ask")
	child := inner.bare()
	p.node("call", func(ctx context.Context, _ *graph.Task) error {
		_, err := child.Invoke(ctx, graph.With(state.Messages.Of(given...)), graph.Options{})
		return err
	})
	p.chain("call")
	db := new(checkpoint.Memory)
	g := p.on(db)
	snap := invoke(t, g, graph.With(aside.Of(a, b), state.Messages.Of(c)))
	equal(t, state.Messages.Get(stateOf(t, g, innermost(t, g))), given)

	logs, err := db.Logs(t.Context(), snap.Thread)
	noError(t, err)
	size := 0
	for _, log := range logs {
		for r, err := range db.Read(t.Context(), snap.Thread, log, 0) {
			noError(t, err)
			size += len(r.Data)
		}
	}
	if size > 4*len(long) {
		t.Errorf("%d bytes are stored for three messages of %d", size, len(long))
	}
}
