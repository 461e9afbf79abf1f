package graph_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// counting returns a loop that takes the level up to n, one step at a time.
func counting(t *testing.T, n int) plan {
	p := newPlan(t)
	p.Node("count", func(_ context.Context, t *graph.Task) error { level.Set(t, level.Get(t)+1); return nil })
	p.chain("count")
	p.Route("count", until(n, "count"), "count", graph.End)
	return p
}

func atMost(t *testing.T, what string, got, limit int64) {
	t.Helper()
	if got > limit {
		t.Fatalf("%s: %d, want at most %d", what, got, limit)
	}
}

func TestWritesPerStep(t *testing.T) {
	db := new(spy)
	invoke(t, counting(t, 100).on(db), graph.Input{})
	equal(t, db.writes.Load(), 1+100)

	p, db := newPlan(t), new(spy)
	p.signs("work")
	p.scatter("work", 10)
	invoke(t, p.on(db), graph.Input{}, graph.Options{Thread: "t", Concurrency: 1})
	equal(t, db.writes.Load(), 1+10) // the last task shares the commit's
}

func TestLoadingIsBounded(t *testing.T) {
	readsToLoad := func(g *graph.Graph, db *spy, at graph.Options, want int) {
		t.Helper()
		db.reads.Store(0)
		equal(t, level.Get(stateOf(t, g, at)), want)
		atMost(t, "records read", db.reads.Load(), 12)
	}
	t.Run("steps", func(t *testing.T) {
		db := new(spy)
		g := counting(t, 10_000).on(db)
		invoke(t, g, graph.Input{})
		readsToLoad(g, db, onThread, 10_000)
		readsToLoad(g, db, graph.Options{Thread: "t", Checkpoint: 5001}, 5000)
		atMost(t, "bytes a step", db.bytes.Load()/10_000, 80)
	})
	t.Run("runs", func(t *testing.T) {
		db := new(spy)
		g := counting(t, 0).on(db)
		for range 100 {
			invoke(t, g, graph.Input{})
		}
		readsToLoad(g, db, onThread, 100)
	})
	t.Run("edits", func(t *testing.T) {
		db := new(spy)
		g := counting(t, 0).on(db)
		for i := range 101 {
			update(t, g, onThread, level.Of(i))
		}
		readsToLoad(g, db, onThread, 100)
	})
}

func TestBytesAreLinearInTurns(t *testing.T) {
	text := strings.Repeat("x", 200)
	bytesFor := func(turns int) int64 {
		p, db := newPlan(t), new(spy)
		p.does("reply", func(t *graph.Task) {
			state.Messages.Add(t, model.Assistant(text))
			shelf.Put(t, fmt.Sprint(level.Get(t)), text)
			level.Set(t, level.Get(t)+1)
		})
		p.chain("reply")
		p.Route("reply", func(s state.Reader) string { return []string{graph.End, "reply"}[min(level.Get(s)%50, 1)] }, "reply", graph.End)
		g := p.on(db)
		for range turns / 50 {
			invoke(t, g, graph.With(state.Messages.Of(model.User(text))))
		}
		return db.bytes.Load()
	}
	half, whole := bytesFor(150), bytesFor(300)
	atMost(t, "bytes for twice the turns", whole, half*21/10)
	atMost(t, "bytes a turn", whole/300, int64(4*len(text)))
}

const large = 100_000

var largeText = strings.Repeat("x", large)

func TestLargeValueIsStoredOnce(t *testing.T) {
	db := new(spy)
	p := counting(t, 200)
	p.does("split", func(t *graph.Task) {
		for range 50 {
			t.Send("work", trail.Of(largeText+"!"))
		}
	})
	p.does("work", func(t *graph.Task) { tally.Add(t, len(trail.Get(t)[0])) })
	p.chain("split")
	g := p.on(db)
	invoke(t, g, graph.With(shelf.Of("k", largeText)))
	equal(t, tally.Get(stateOf(t, g)), 50*(large+1))
	atMost(t, "bytes", db.bytes.Load(), 2*large+large/2)
}

func TestChildDoesNotStoreWhatItInherits(t *testing.T) {
	db := new(spy)
	p := newPlan(t)
	p.Subgraph("sub", counting(t, 100).nested(1).bare(), graph.NodeOptions{OnConflict: func(*graph.Task, graph.Conflict) error { return nil }})
	p.scatter("sub", 3)
	g := p.on(db)
	invoke(t, g, graph.With(shelf.Of("k", largeText), trail.Of(largeText+"!")))
	atMost(t, "bytes", db.bytes.Load(), 2*large+large/2)
	wantTrail(t, stateOf(t, g, innermost(t, g)), largeText+"!")
}

func TestChildDoesNotStoreMessagesItBorrows(t *testing.T) {
	p, db := newPlan(t), new(spy)
	child := p.lineOf("ask").bare()
	p.node("call", func(ctx context.Context, t *graph.Task) error {
		held := state.Messages.Get(t)
		in := state.Messages.Of(held[0], held[1], note("3", "changed"), held[4], held[3], note("", "new"))
		_, err := child.Invoke(ctx, graph.With(in), graph.Options{})
		return err
	})
	p.chain("call")
	g := p.on(db)
	invoke(t, g, graph.With(state.Messages.Of(note("1", largeText+"1"), note("2", largeText+"2"), note("3", "3"), note("4", "4"), note("5", largeText+"5"))))
	atMost(t, "bytes", db.bytes.Load(), 3*large+large/10)
	equal(t, strings.ReplaceAll(texts(stateOf(t, g, innermost(t, g))), largeText, ""), "1 2 changed 5 4 new")
}

// A counted is a list item that counts how often it is encoded.
type counted struct{}

var encodings atomic.Int64

func (counted) MarshalJSON() ([]byte, error) {
	encodings.Add(1)
	return []byte(`"` + strings.Repeat("x", 500) + `"`), nil
}

func (*counted) UnmarshalJSON([]byte) error { return nil }

func TestGrowingList(t *testing.T) {
	items := state.List[counted]("items")
	grow := func(clearEvery int) (*graph.Graph, *spy) {
		p, db := newPlan(t, items), new(spy)
		p.does("grow", func(t *graph.Task) {
			level.Set(t, level.Get(t)+1)
			if level.Get(t)%clearEvery == 0 {
				items.Overwrite(t)
			}
			items.Append(t, counted{})
		})
		p.chain("grow")
		p.Route("grow", until(1000, "grow"), "grow", graph.End)
		g := p.on(db)
		invoke(t, g, graph.Input{})
		return g, db
	}
	encodings.Store(0)
	grow(5000)
	equal(t, encodings.Load(), 1000) // never again, to measure the state

	g, db := grow(10)
	equal(t, len(items.Get(stateOf(t, g))), 1)
	atMost(t, "records read of a list that is often emptied", db.reads.Load(), 40)
}

func TestHistoryStartsAtItsCheckpoint(t *testing.T) {
	p, db := newPlan(t), new(spy)
	p.Subgraph("sub", counting(t, 0).bare(), graph.NodeOptions{OnConflict: func(*graph.Task, graph.Conflict) error { return nil }})
	p.scatter("sub", 20)
	g := p.on(db)
	for range 30 {
		invoke(t, g, graph.Input{})
	}
	all := historyOf(t, g)
	for i, want := range all {
		db.reads.Store(0)
		from := historyOf(t, g, want.At())
		equal(t, len(from), i+1)
		equal(t, from[i].Tasks, want.Tasks)
		if i == 0 {
			atMost(t, "records read", db.reads.Load(), 300)
		}
	}
}
