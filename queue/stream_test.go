package queue_test

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

func describe(e graph.Event) string {
	s := fmt.Sprint(e.Seq, " ", e.Kind, " ", e.Node, e.Step)
	switch {
	case e.State != nil:
		return fmt.Sprint(s, trail.Get(e.State), e.State.Next(), len(e.State.Interrupts))
	case e.Update != nil:
		return fmt.Sprint(s, trail.Get(e.Update))
	case e.Interrupt != nil:
		return s + string(e.Interrupt.Value)
	case e.Progress != nil:
		data, _ := json.Marshal(e.Progress)
		return s + string(data)
	}
	return fmt.Sprint(s, e.Err)
}

func (s *shop) events(run queue.Run, opts queue.StreamOptions) (all []string) {
	for e, err := range s.Stream(s.t.Context(), run.Thread, run.ID, opts) {
		if e.Kind == 0 {
			s.t.Fatal(err)
		}
		all = append(all, describe(e.Event))
	}
	return all
}

func TestStreamMatchesTheGraphsOwn(t *testing.T) {
	for _, what := range []string{"a", "ask", "fail", "chat"} {
		inShop(t, func(t *testing.T, s *shop) {
			req := request(what)
			var want []string
			for e, err := range s.graph.Stream(t.Context(), req.Input, graph.Options{Thread: "direct"}) {
				equal(t, err != nil, what == "fail" && e.Kind == graph.EventEnd)
				want = append(want, describe(e))
			}
			run, err := s.Submit(t.Context(), req)
			noError(t, err)
			equal(t, s.events(run, queue.StreamOptions{}), want) // live
			for _, after := range []int{0, 1, 3, 254, 255, 256, 257, 511, len(want) - 1, len(want), len(want) + 9} {
				equal(t, s.events(run, queue.StreamOptions{After: after}), want[min(after, len(want)-1):])
			}
		})
	}
}

func TestStreamIsLiveAndAStalledReaderHoldsUpNothing(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		run := s.submit(request("hold"))
		var got []string
		for e, err := range s.Stream(t.Context(), "t", run.ID, queue.StreamOptions{Events: graph.EventUpdate}) {
			noError(t, err)
			got = append(got, e.Node)
			if e.Node == "first" {
				s.release <- struct{}{}
				s.wait(run, nil) // while this reader is stuck
			}
		}
		equal(t, got, []string{"first", "second", ""})
	})
}

func TestLeavingAStreamLeavesTheRun(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		run := s.submit(request("hold"))
		for _, err := range s.Stream(t.Context(), "t", run.ID, queue.StreamOptions{}) {
			noError(t, err)
			break
		}
		synctest.Wait()
		s.wantRuns("running")
	})
}

func TestPauseIsReportedAfterTheThreadMovesOn(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		asked := s.submit(request("ask"))
		s.wait(s.submit(request("b")), nil)
		snap := s.wait(asked, nil)
		equal(t, snap.Status, checkpoint.Paused)
		equal(t, string(snap.Interrupts[0].Value), `"sure?"`)
	})
}

func TestEventsExpire(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		temporary := request("a")
		temporary.Options.Thread, temporary.Temporary = "gone", true
		s.submit(temporary)
		run := s.submit(request("a"))
		before, err := s.db.Thread(t.Context(), "t")
		noError(t, err)

		time.Sleep(14 * time.Minute)
		equal(t, len(s.events(run, queue.StreamOptions{})) > 1, true)
		_, err = s.db.Thread(t.Context(), "gone")
		noError(t, err)

		time.Sleep(2 * time.Minute)
		events := s.events(run, queue.StreamOptions{})
		equal(t, len(events), 1)
		equal(t, strings.Contains(events[0], "[in first:a second:a]"), true)
		logs, err := s.db.Logs(t.Context(), "t")
		noError(t, err)
		equal(t, logs, []string{""})
		after, err := s.db.Thread(t.Context(), "t")
		noError(t, err)
		equal(t, after, before)
		_, err = s.db.Thread(t.Context(), "gone")
		wantError(t, err, checkpoint.ErrNotFound)
	})
}

func TestEventsDoNotRepeatTheState(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		big := request("a")
		big.Input = big.Input.With(trail.Of(strings.Repeat("x", 1<<20)))
		s.wait(s.submit(big), nil)
		run, size := s.submit(request("b")), 0
		for rec, err := range s.db.Read(t.Context(), "t", "run-"+run.ID, 0) {
			noError(t, err)
			size += len(rec.Data)
		}
		if size == 0 || size > 4<<10 {
			t.Errorf("the run's log holds %d bytes", size)
		}
	})
}

func TestPruneKeepsAWaitingRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t, new(checkpoint.Memory), queue.Config{})
		done := s.submit(request("a"))
		s.kill()
		waiting := s.submit(request("b"))
		noError(t, graph.Archive{Saver: s.db}.Prune(t.Context(), "t", 1))

		s = openShop(t, s.db, queue.Config{})
		wantTrail(t, s.wait(waiting, nil), "in first:a second:a in first:b second:b")
		equal(t, len(s.events(done, queue.StreamOptions{Events: graph.EventValues})), 2) // the one kept, and the end
	})
}

// reading is a saver that counts the bytes read from it.
type reading struct {
	*checkpoint.Memory
	bytes atomic.Int64
}

func (r *reading) Read(ctx context.Context, thread, log string, upTo uint64) iter.Seq2[checkpoint.Record, error] {
	return func(yield func(checkpoint.Record, error) bool) {
		for rec, err := range r.Memory.Read(ctx, thread, log, upTo) {
			r.bytes.Add(int64(len(rec.Data)))
			if !yield(rec, err) {
				return
			}
		}
	}
}

func TestARunOnALongThreadDoesNotReadItAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := &reading{Memory: new(checkpoint.Memory)}
		s := openShop(t, db, queue.Config{})
		for i := range 100 {
			s.submit(request(strings.Repeat(fmt.Sprint(i), 500)))
		}
		s.submit(request("short"))
		db.bytes.Store(0)
		snap := s.wait(s.submit(request("short")), nil) // The run has ended before anyone waits.
		equal(t, len(trail.Get(snap)), 3*102)
		if n := db.bytes.Load(); n > 5000 {
			t.Fatalf("it read %d bytes of a thread of 300 KB", n)
		}
	})
}

func TestAResultOutlivesAChangeToItsChannels(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		run := s.submit(request("a"))
		s.kill()
		changed := oneNode(t, graph.Config{Checkpointer: s.db}, func(context.Context, *graph.Task) error { return nil }, state.Value[int]("order"))
		wantTrail(t, openFor(t, changed, queue.Config{}).wait(run, nil), "in first:a second:a")
	})
}
