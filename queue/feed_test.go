package queue_test

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// talker returns a graph that reports each number from lines as progress.
func talker(t *testing.T, db checkpoint.Saver, lines <-chan int) *graph.Graph {
	return oneNode(t, graph.Config{Checkpointer: db}, func(ctx context.Context, t *graph.Task) error {
		for {
			select {
			case n, more := <-lines:
				if !more {
					return nil
				}
				t.Progress(n)
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}, order, trail)
}

func progressOf(s *shop, run queue.Run, after int) iter.Seq2[queue.Event, error] {
	return s.Stream(s.t.Context(), run.Thread, run.ID, queue.StreamOptions{After: after, Events: graph.EventProgress})
}

func numbered(e queue.Event) string {
	progress, _ := e.Progress.(json.RawMessage)
	return fmt.Sprintf("%d:%s:%s", e.Seq, e.Kind, progress)
}

func TestEventsAreSeenBeforeTheyAreStoredAndRejoinIsExact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, lines := steady(), make(chan int)
		s := openFor(t, talker(t, db, lines), queue.Config{})
		run := s.submit(request("a"))

		var live []string
		after := 0
		for n := range 30 {
			writes := db.count()
			lines <- n
			for e, err := range progressOf(s, run, after) {
				noError(t, err)
				live = append(live, numbered(e))
				after = e.Seq
				break
			}
			equal(t, db.count(), writes)
			time.Sleep(99 * time.Millisecond)
			synctest.Wait()
		}
		if db.count() < 3 || db.count() > 10 {
			t.Fatalf("30 events in 3 seconds took %d writes", db.count())
		}
		close(lines)
		for e, err := range progressOf(s, run, after) {
			noError(t, err)
			live = append(live, numbered(e))
		}

		var stored []string
		for e, err := range progressOf(s, run, 0) {
			noError(t, err)
			stored = append(stored, numbered(e))
		}
		equal(t, len(stored), 31)
		equal(t, live, stored)
	})
}

func TestAReaderMissesNothingAfterEventsAreLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		db, lines := steady(), make(chan int, 2000)
		db.fault = func(int, checkpoint.Batch) (bool, bool) { return down.Load(), false }
		s := openFor(t, talker(t, db, lines), queue.Config{})
		run := s.submit(request("a"))
		down.Store(true)
		for n := range cap(lines) {
			lines <- n
		}
		synctest.Wait()
		if len(lines) < 1000 {
			t.Fatalf("the graph got %d events ahead of the storage", cap(lines)-len(lines))
		}

		reading, stop := context.WithTimeout(t.Context(), time.Second)
		defer stop()
		seen := 0
		for e, err := range s.Stream(reading, run.Thread, run.ID, queue.StreamOptions{}) {
			if err == nil {
				seen = e.Seq
			}
		}
		if seen < 500 {
			t.Fatalf("a reader saw only %d events during the outage", seen)
		}
		s.kill()

		down.Store(false)
		again := make(chan int, 1)
		again <- 7
		close(again)
		s = openFor(t, talker(t, db, again), queue.Config{})
		var kinds []graph.EventKind
		for e, err := range s.Stream(t.Context(), run.Thread, run.ID, queue.StreamOptions{After: seen}) {
			noError(t, err)
			equal(t, e.Attempt, 2)
			kinds = append(kinds, e.Kind)
		}
		if kinds[0] != graph.EventValues || !slices.Contains(kinds, graph.EventProgress) {
			t.Fatalf("after rejoining it got %v", kinds)
		}
	})
}

func TestTheLastTokenWaitsForNoWriteAndItsResultDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		db, lines := steady(), make(chan int, 1)
		db.fault = func(int, checkpoint.Batch) (bool, bool) { return down.Load(), false }
		s := openFor(t, talker(t, db, lines), queue.Config{})
		run := s.submit(request("a"))
		down.Store(true)
		lines <- 1
		close(lines)

		var seen graph.EventKind
		reading, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		for e, err := range s.Stream(reading, run.Thread, run.ID, queue.StreamOptions{After: 1}) {
			if err == nil {
				seen |= e.Kind
			}
		}
		equal(t, seen, graph.EventTaskStart|graph.EventProgress)
		down.Store(false)
		s.wait(run, nil)
	})
}
