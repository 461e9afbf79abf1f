package queue_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

var total = state.Reduce("total", func(sum, n int) int { return sum + n })

// inWideStep gives test a shop whose one step has a task that finishes, "a", and
// two that ask.
func inWideStep(t *testing.T, test func(*testing.T, *shop)) {
	synctest.Test(t, func(t *testing.T) {
		b := graph.New("g", order, trail, total)
		for _, name := range []string{"a", "b", "c"} {
			b.Node(name, func(_ context.Context, t *graph.Task) (err error) {
				trail.Append(t, name)
				total.Add(t, 1)
				if name != "a" {
					_, err = query.Ask(t, name)
				}
				return err
			})
			b.Edge(graph.Start, name)
		}
		g, err := b.Compile(graph.Config{Checkpointer: new(checkpoint.Memory)})
		noError(t, err)
		test(t, openFor(t, g, queue.Config{}))
	})
}

func TestWaitShowsAPartWayStepAsItsRunLeftIt(t *testing.T) {
	inWideStep(t, func(t *testing.T, s *shop) {
		run := s.submit(request("tea"))
		check := func() {
			t.Helper()
			snap := s.wait(run, nil)
			wantTrail(t, snap, "in a")
			equal(t, total.Get(snap), 1)
			equal(t, strings.Join(snap.Next(), " "), "b c")
			equal(t, len(snap.Interrupts), 2)
		}
		check()
		s.submit(s.yes())
		check()
		s.submit(s.yes())
		check()
		time.Sleep(time.Hour) // The events expire.
		check()
	})
}

func TestResumedRunsFirstValuesHaveTheFinishedTasks(t *testing.T) {
	inWideStep(t, func(t *testing.T, s *shop) {
		s.submit(request("tea"))
		s.submit(s.yes())
		run := s.submit(s.yes())
		var totals []int
		for e, err := range s.Stream(t.Context(), "t", run.ID, queue.StreamOptions{Events: graph.EventValues}) {
			noError(t, err)
			totals = append(totals, total.Get(e.State))
		}
		equal(t, totals, []int{2, 3, 3})
	})
}
