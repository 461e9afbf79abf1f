package graph_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// disturbed runs a maze to its end while the nth step of its storage fails,
// and in a crash all the later ones of that call too. It reports whether the
// run took that many.
func disturbed(t *testing.T, seed uint64, nth int64, crash bool) (final string, reached bool) {
	db := new(spy)
	m, g := newMaze(t, seed, db)
	opts := graph.Options{Thread: "t", Events: graph.EventUpdate, Durability: [...]graph.Durability{graph.Sync, graph.Async, graph.Sync, graph.Exit}[seed%4]}
	m.strict = opts.Durability == graph.Sync

	var steps atomic.Int64
	for range 1000 {
		db.hook = nil
		in := graph.With(trail.Of("in"))
		switch snap, err := g.State(t.Context(), onThread); {
		case errors.Is(err, checkpoint.ErrNotFound):
		case err != nil:
			t.Fatalf("failing step %d: %v", nth, err)
		case snap.Status == checkpoint.Done:
			return contents(snap), reached
		default:
			in = proceed(snap, 1+int(seed%3))
		}

		db.hook = func(string) error {
			if n := steps.Add(1); !reached && (n == nth || crash && nth > 0 && n > nth) {
				return errDisk
			}
			return nil
		}
		var err error
		for e, last := range g.Stream(t.Context(), in, opts) {
			err = last
			if e.Kind == graph.EventUpdate {
				m.saved.Store(e.TaskID, true)
			}
		}
		var want error
		if !reached && nth > 0 && steps.Load() >= nth {
			want, reached = errDisk, true
		}
		if !errors.Is(err, want) {
			t.Fatalf("failing step %d: got error %v, want %v", nth, err, want)
		}
	}
	t.Fatalf("failing step %d: the run does not end", nth)
	return "", false
}

func TestFailureAtEveryStorageCall(t *testing.T) {
	eachSeed(t, 4, func(t *testing.T, seed uint64) {
		want, _ := disturbed(t, seed, 0, false)
		for nth, reached := int64(1), true; reached; nth++ {
			var got string
			got, reached = disturbed(t, seed, nth, seed%5 < 2)
			if got != want {
				t.Fatalf("failing step %d:\ngot  %s\nwant %s", nth, got, want)
			}
		}
	})
}
