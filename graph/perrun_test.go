package graph_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

func TestNewInputEmptiesTheChannelsOfOneRun(t *testing.T) {
	var (
		draft = state.Value[string]("draft").PerRun()
		notes = state.List[string]("notes").PerRun()
		cache = state.Map[int]("cache").PerRun()
		count = state.Reduce("count", func(cur, in int) int { return cur + in }).PerRun()
	)
	p := newPlan(t, draft, notes, cache, count)
	p.does("write", func(t *graph.Task) {
		draft.Set(t, strings.Repeat("long enough for a delta ", 20))
		notes.Append(t, "note")
		cache.Put(t, "key", 1)
		count.Add(t, 1)
	})
	p.node("ask", ask)
	p.fork(graph.Start, "write", "ask")
	saver := new(checkpoint.Memory)
	g := p.on(saver)
	const fresh = `map[cache:{} notes:["given"] trail:["ask=yes"]]`

	snap := invoke(t, g, answering(invoke(t, g, graph.With()), "yes"))
	equal(t, notes.Get(snap), []string{"note"}) // A resume keeps them.

	// The second input follows a finished run, and the third abandons one with a finished task.
	for range 2 {
		opts := graph.Options{Thread: "t", Abandon: true, PauseBefore: []string{"write"}}
		equal(t, dump(t, invoke(t, g, graph.With(notes.Of("given")), opts)), fresh)
		equal(t, dump(t, stateOf(t, p.on(saver))), fresh)
		stored, err := graph.Archive{Saver: saver}.State(t.Context(), onThread)
		noError(t, err)
		equal(t, dump(t, stored), fresh)

		invoke(t, g, graph.Resume())
		snap = stateOf(t, p.on(saver))
		equal(t, []int{count.Get(snap), len(draft.Get(snap))}, []int{1, 480})
	}
}

func TestAChildCannotDisagreeAboutPerRun(t *testing.T) {
	p := newPlan(t)
	p.Subgraph("sub", prebuilt(t, func(context.Context, *graph.Task) error { return nil }, trail.PerRun()))
	p.chain("sub")
	_, err := p.Compile(graph.Config{})
	wantError(t, err, nil, `channel "trail" is PerRun in the child and not in the parent`)

	_, err = newPlan(t, trail.PerRun()).Compile(graph.Config{})
	wantError(t, err, nil, `channel "trail" is declared with PerRun and without`)
}

func TestASnapshotsJSONHasItsState(t *testing.T) {
	hidden := state.Value[int]("hidden").Internal()
	p := newPlan(t, hidden)
	p.node("ask", ask)
	p.chain("ask")
	snap := invoke(t, p.saved(), graph.With(level.Of(3), hidden.Of(4)))

	data, err := json.Marshal(struct{ Pointer, Value, Zero any }{snap, *snap, graph.Snapshot{}})
	noError(t, err)
	var got map[string]struct {
		Values     map[string]int
		Status     checkpoint.Status
		Interrupts []graph.Interrupt
	}
	noError(t, json.Unmarshal(data, &got))
	equal(t, got["Pointer"].Values, map[string]int{"level": 3})
	equal(t, got["Pointer"].Status, checkpoint.Paused)
	equal(t, got["Pointer"].Interrupts[0].ID, snap.Interrupts[0].ID)
	equal(t, got["Value"], got["Pointer"])
}
