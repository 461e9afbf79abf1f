package graph_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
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

func TestStateReadsOnlyTheNewSteps(t *testing.T) {
	db := new(spy)
	reader, worker := replying(t).on(db), replying(t).on(db)
	invoke(t, worker, bulky())
	for range 100 {
		invoke(t, worker, graph.Input{})
	}
	stateOf(t, reader)
	for i := range 20 {
		invoke(t, worker, graph.Input{})
		db.reads.Store(0)
		equal(t, lastText(stateOf(t, reader)), fmt.Sprint(102+i, " []"))
		atMost(t, "records read", db.reads.Load(), 8)
	}
}

func TestStateThatWasReadIsNotTheCallers(t *testing.T) {
	db := new(checkpoint.Memory)
	invoke(t, replying(t).on(db), bulky(trail.Of("kept")))
	g := replying(t).on(db)
	for range 3 {
		snap := stateOf(t, g)
		equal(t, fmt.Sprint(trail.Get(snap), lastText(snap)), "[kept]1 [kept]")
		trail.Get(snap)[0] = "changed"
		state.Messages.Get(snap)[1].Parts[0].Text = "changed"
	}
}

// Two graphs take turns at a large thread, with every kind of channel and with
// deltas. What each has kept of it must always agree with the saver.
func TestKeptStateAgreesWithTheSaver(t *testing.T) {
	p := newPlan(t)
	p.does("edit", func(t *graph.Task) {
		text, _ := shelf.Get(t, "file")
		shelf.Put(t, "file", text+strings.Repeat("y", 300))
		shelf.Delete(t, fmt.Sprint(tally.Get(t)-2))
		shelf.Put(t, fmt.Sprint(tally.Get(t)), "small")
		state.Messages.Add(t, note(fmt.Sprint(tally.Get(t)%6), text))
		tally.Add(t, 1)
	})
	p.does("count", func(t *graph.Task) { tally.Add(t, 1) })
	p.node("ask", ask)
	p.fork(graph.Start, "edit", "count", "ask")

	eachSeed(t, 10, func(t *testing.T, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		db := new(checkpoint.Memory)
		archive := graph.Archive{Saver: db}
		graphs := []*graph.Graph{p.on(db), p.on(db)}
		snap := invoke(t, graphs[0], bulky())
		var heads []checkpoint.Thread
		for range 40 {
			head, err := db.Thread(t.Context(), "t")
			noError(t, err)
			heads = append(heads, head)
			g := graphs[random.IntN(2)]
			switch move := random.IntN(10); {
			case move == 0:
				update(t, g, onThread, level.Of(len(heads)))
			case move == 1:
				history := historyOf(t, g)
				invoke(t, g, graph.Replay(), history[random.IntN(len(history))].At())
			case move == 2:
				_ = archive.Rollback(t.Context(), heads[random.IntN(len(heads))], nil) // It may have been pruned.
			case move == 3:
				noError(t, archive.Prune(t.Context(), "t", 3))
			case len(snap.Interrupts) > 0:
				invoke(t, g, answering(snap, "yes"))
			default:
				invoke(t, g, graph.Input{}, graph.Options{Thread: "t", Abandon: true})
			}
			snap = stateOf(t, p.on(db))
			equal(t, contents(stateOf(t, graphs[random.IntN(2)])), contents(snap))
		}
	})
}

func TestAnySnapshotCanBeReadAsJSON(t *testing.T) {
	g := replying(t).saved()
	snap := invoke(t, g, graph.With(trail.Of("a")))
	equal(t, state.List[json.RawMessage]("trail").Get(snap), []json.RawMessage{[]byte(`"a"`)})
	equal(t, len(state.Value[json.RawMessage]("level").Get(snap)), 0)
	noError(t, snap.Err())
}
