package graph_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// replying returns a plan whose node adds a message that counts those before it.
func replying(t *testing.T) plan {
	p := newPlan(t)
	p.does("reply", func(t *graph.Task) {
		state.Messages.Add(t, model.Assistant(fmt.Sprint(len(state.Messages.Get(t)), trail.Get(t))))
	})
	p.chain("reply")
	return p
}

// bulky is input that is large enough for a graph to keep the state.
func bulky(more ...state.Update) graph.Input {
	return graph.With(state.Messages.Of(model.User(strings.Repeat("x", 40<<10)))).With(more...)
}

func lastText(r state.Reader) string {
	messages := state.Messages.Get(r)
	return messages[len(messages)-1].Text()
}

func TestShortRunsDoNotLoadALongThread(t *testing.T) {
	db := new(spy)
	g := replying(t).on(db)
	invoke(t, g, bulky())
	db.reads.Store(0)
	for i := range 200 {
		equal(t, lastText(invoke(t, g, graph.Input{})), fmt.Sprint(2+i, " []"))
	}
	atMost(t, "records read", db.reads.Load(), 200)
	equal(t, lastText(stateOf(t, g)), "201 []")
}

func TestKeptStateIsNotTheCallers(t *testing.T) {
	g := replying(t).saved()
	snap := invoke(t, g, bulky(trail.Of("kept")))
	trail.Get(snap)[0] = "changed"
	state.Messages.Get(snap)[1].Parts[0].Text = "changed"
	next := invoke(t, g, graph.Input{})
	equal(t, state.Messages.Get(next)[1].Text()+", "+lastText(next), "1 [kept], 2 [kept]")
}

func TestKeptStateIsDroppedOnceTheThreadMovesOn(t *testing.T) {
	db := new(checkpoint.Memory)
	g, other := replying(t).on(db), replying(t).on(db)
	invoke(t, g, bulky(trail.Of("a")))
	invoke(t, other, graph.With(trail.Of("b")))
	equal(t, lastText(invoke(t, g, graph.Input{})), "3 [a b]")

	update(t, g, onThread, trail.Of("c"))
	equal(t, lastText(invoke(t, g, graph.Input{})), "4 [a b c]")

	// A new thread of the same name and length.
	archive := graph.Archive{Saver: db}
	noError(t, archive.Delete(t.Context(), "t"))
	invoke(t, g, bulky(trail.Of("old")))
	noError(t, archive.Delete(t.Context(), "t"))
	invoke(t, other, bulky(trail.Of("new")))
	equal(t, lastText(invoke(t, g, graph.Input{})), "2 [new]")
}

func TestKeptStateOfAPausedStep(t *testing.T) {
	p := newPlan(t)
	p.signs("done")
	p.node("ask", ask)
	p.fork(graph.Start, "ask", "done")
	g := p.saved()
	paused := invoke(t, g, bulky())
	wantTrail(t, invoke(t, g, answering(paused, "yes").With(level.Of(1))), "ask=yes done")
	wantTrail(t, invoke(t, g, answering(invoke(t, g, graph.Input{}), "no")), "ask=yes done ask=no done")
	wantTrail(t, stateOf(t, g), "ask=yes done ask=no done")
}
