package queue_test

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

var manuscript = state.Value[string]("manuscript")

// noise returns n bytes of text that has nothing in common with that of another seed.
func noise(seed, n int) string {
	r := rand.New(rand.NewPCG(uint64(seed), 0))
	text := make([]byte, n)
	for i := range text {
		text[i] = byte('a' + r.IntN(26))
	}
	return string(text)
}

const manuscriptSize = 50_000

// openPress returns a queue whose runs edit a large value and add large items:
// alone, in a child run and in parallel.
func openPress(t *testing.T) *shop {
	edit := func(_ context.Context, t *graph.Task) error {
		text := manuscript.Get(t)
		if text == "" {
			text = noise(0, manuscriptSize)
		}
		manuscript.Set(t, text+noise(len(text), 20))
		return nil
	}
	add := func(_ context.Context, t *graph.Task) error {
		trail.Append(t, "short", t.Node()+noise(len(manuscript.Get(t)), 600))
		return nil
	}
	both := func(ctx context.Context, t *graph.Task) error {
		_ = add(ctx, t)
		return edit(ctx, t)
	}
	b := graph.New("g", manuscript, order, trail)
	b.Node("edit", edit)
	b.Subgraph("child", oneNode(t, graph.Config{}, both, manuscript, trail))
	b.Node("left", both)
	b.Node("right", add)
	b.Node("last", both)
	b.Edge(graph.Start, "edit")
	b.Edge("edit", "child")
	b.Edge("child", "left")
	b.Edge("child", "right")
	b.Edge("left", "last")
	g, err := b.Compile(graph.Config{Checkpointer: new(checkpoint.Memory)})
	noError(t, err)
	return openFor(t, g, queue.Config{Retention: time.Hour})
}

// updates returns the JSON of a run's updates after the given event, by their Seq.
func (s *shop) updates(run queue.Run, after int) map[int]string {
	s.t.Helper()
	all := map[int]string{}
	for e, err := range s.Stream(s.t.Context(), run.Thread, run.ID, queue.StreamOptions{Events: graph.EventUpdate, After: after}) {
		noError(s.t, err)
		if e.Kind == graph.EventUpdate {
			data, err := json.Marshal(e.Update)
			noError(s.t, err)
			all[e.Seq] = string(data)
		}
	}
	return all
}

// wantUpdates checks a run's updates, for readers that join at each of them.
func (s *shop) wantUpdates(run queue.Run, want map[int]string) {
	s.t.Helper()
	equal(s.t, len(want), 6)
	for first := range want {
		got := s.updates(run, first-1)
		for seq := range want {
			if seq >= first && got[seq] != want[seq] {
				s.t.Fatalf("read from %d, update %d has %d bytes, and is not the %d that it was", first, seq, len(got[seq]), len(want[seq]))
			}
		}
	}
}

func (s *shop) prune(keep int) {
	s.t.Helper()
	noError(s.t, graph.Archive{Saver: s.db}.Prune(s.t.Context(), "t", keep))
}

// itemBytes returns the size of what is kept for the thread's events.
func (s *shop) itemBytes() (size int) {
	for rec, err := range s.db.Read(s.t.Context(), "t", "event-items", 0) {
		noError(s.t, err)
		size += len(rec.Data)
	}
	return size
}

func TestUpdatesOutliveTheirCheckpoints(t *testing.T) {
	for seed := range 10 {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(uint64(seed), 0))
			s := openPress(t)
			var runs []queue.Run
			var want []map[int]string
			for range 4 {
				before, _ := s.db.Thread(t.Context(), "t") // At first there is none.
				before.ID = "t"
				run := s.submit(request("a"))
				runs = append(runs, run)
				want = append(want, s.updates(run, 0))
				switch r.IntN(4) {
				case 0:
					noError(t, graph.Archive{Saver: s.db}.Rollback(t.Context(), before, nil))
				case 1:
					s.prune(1 + r.IntN(8))
					s.prune(1)
				case 2:
					s.prune(1 + r.IntN(8))
				}
			}
			for i, run := range runs {
				s.wantUpdates(run, want[i])
			}
		})
	}
}

func TestWhatPruningKeepsForEventsFollowsTheEdits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const runs = 30
		s := openPress(t)
		for range runs {
			s.submit(request("a"))
		}
		s.prune(1000)
		equal(t, s.itemBytes() < 2*manuscriptSize+runs*2000, true) // Only the children have gone.
		s.prune(1)
		size := s.itemBytes()
		if size == 0 || size > 2*manuscriptSize+runs*5000 {
			t.Errorf("%d bytes are kept for %d runs", size, runs)
		}
	})
}

func TestWhatPruningKeepsGoesWithTheLastEventsThatNeedIt(t *testing.T) {
	for name, drop := range map[string]func(*shop, queue.Run){
		"expiry": func(*shop, queue.Run) { time.Sleep(40 * time.Minute) },
		"Delete": func(s *shop, run queue.Run) { noError(s.t, s.Delete(s.t.Context(), "t", run.ID)) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := openPress(t)
				first := s.submit(request("a"))
				time.Sleep(30 * time.Minute)
				second := s.submit(request("a"))
				want := s.updates(second, 0)
				s.prune(1)

				drop(s, first)
				s.wantUpdates(second, want)
				third := s.submit(request("a"))
				want = s.updates(third, 0)

				drop(s, second)
				equal(t, s.itemBytes(), 0)
				s.wantUpdates(third, want)
			})
		})
	}
}

func TestPruningAThreadThatWasRolledBackToNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openPress(t)
		run := s.submit(request("a"))
		want := s.updates(run, 0)
		noError(t, graph.Archive{Saver: s.db}.Rollback(t.Context(), checkpoint.Thread{ID: "t"}, nil))
		s.prune(1)
		s.wantUpdates(run, want)
	})
}

func TestNothingIsKeptForEventsThatAreGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openPress(t)
		s.submit(request("a"))
		time.Sleep(2 * time.Hour)
		s.prune(1)
		equal(t, s.itemBytes(), 0)
	})
}

func TestNothingIsKeptForARunThatIsRolledBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := graph.New("g", order, trail)
		b.Node("write", func(_ context.Context, t *graph.Task) error {
			trail.Append(t, noise(0, 600))
			return nil
		})
		b.Node("hold", func(ctx context.Context, t *graph.Task) error {
			if order.Get(t) == "hold" {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		b.Edge(graph.Start, "write")
		b.Edge("write", "hold")
		g, err := b.Compile(graph.Config{Checkpointer: new(checkpoint.Memory)})
		noError(t, err)
		s := openFor(t, g, queue.Config{})
		s.submit(request("hold"))
		time.Sleep(time.Minute) // Its events are stored.
		s.wait(s.submit(with(request("a"), queue.Rollback)), nil)
		equal(t, s.itemBytes(), 0)
	})
}
