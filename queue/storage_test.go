package queue_test

import (
	"bytes"
	"context"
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
	"github.com/deepgraph-go/deepgraph/state"
)

// refusing returns a saver that fails with err the writes that match, for as
// long as on is set.
func refusing(err error, on *atomic.Bool, match func(checkpoint.Batch) bool) *shaky {
	fault := func(_ int, b checkpoint.Batch) (fail, apply bool) { return on.Load() && match(b), false }
	return &shaky{Memory: new(checkpoint.Memory), fault: fault, err: err}
}

func anyWrite(checkpoint.Batch) bool { return true }

// resultOfSecond matches the write that saves what the node "second" did.
func resultOfSecond(b checkpoint.Batch) bool {
	return slices.ContainsFunc(b.Append, func(r checkpoint.Record) bool {
		return r.Log == "" && bytes.Contains(r.Data, []byte("second:"))
	})
}

func TestRefusedWritesAreWaitedOut(t *testing.T) {
	for _, refusal := range []error{checkpoint.ErrFull, checkpoint.ErrReadOnly, checkpoint.ErrUnavailable} {
		for _, match := range []func(checkpoint.Batch) bool{anyWrite, resultOfSecond} {
			synctest.Test(t, func(t *testing.T) {
				var on atomic.Bool
				s := openShop(t, refusing(refusal, &on, match), queue.Config{})
				run := s.submit(request("hold"))
				on.Store(true)
				close(s.release)
				time.Sleep(time.Hour)
				wantError(t, s.wantWaiting(run, queue.ForStorage).Err, refusal)

				on.Store(false)
				wantTrail(t, s.wait(run, nil), "in first:hold second:hold")
				s.wantRan("first:hold second:hold")
				equal(t, s.look(run).Attempt, 1)
			})
		}
	}
}

func TestAFullDiskIsNamedToARunThatCannotStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var on atomic.Bool
		db := refusing(checkpoint.ErrFull, &on, anyWrite)
		run := openShop(t, db, queue.Config{Executor: idle{}}).submit(request("a"))
		on.Store(true)
		s := openShop(t, db, queue.Config{})
		s.refuses(request("b"), checkpoint.ErrFull)
		time.Sleep(time.Hour)
		wantError(t, s.wantWaiting(run, queue.ForStorage).Err, checkpoint.ErrFull)
		on.Store(false)
		s.wait(run, nil)
	})
}

func TestARunOnAFullDiskCanBeStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var on atomic.Bool
		on.Store(true)
		db := refusing(checkpoint.ErrFull, &on, resultOfSecond)
		s := openShop(t, db, queue.Config{})
		run := s.submit(request("a"))
		for range 20 { // None of these restarts may pass for a crash.
			time.Sleep(time.Second)
			noError(t, s.Shutdown(t.Context()))
			s.wantRuns("pending")
			s = openShop(t, db, queue.Config{})
		}
		noError(t, s.Cancel(t.Context(), "t", run.ID))
		s.wait(run, context.Canceled)
	})
}

func TestAWriteThatCanNeverSucceedFailsItsRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var on atomic.Bool
		on.Store(true)
		s := openShop(t, refusing(errBoom, &on, resultOfSecond), queue.Config{})
		wantTrail(t, s.wait(s.submit(request("a")), errBoom), "in first:a")
		s.wantRan("first:a second:a")
	})
}

func TestAWithdrawnAnswerIsReportedAfterACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var changed, dead atomic.Bool
		// The process dies just after it has put the question back.
		db := refusing(checkpoint.ErrFenced, &changed, func(b checkpoint.Batch) bool {
			return dead.Load() || b.Status == checkpoint.Paused && dead.Swap(true)
		})
		g := oneNode(t, graph.Config{Checkpointer: db}, func(_ context.Context, t *graph.Task) error {
			if changed.Load() {
				return graph.ErrChanged
			}
			_, err := query.Ask(t, "sure?")
			return err
		}, order, trail)
		s := openFor(t, g, queue.Config{})
		s.submit(request("ask"))
		changed.Store(true)
		run := s.submit(s.yes())
		s.kill()

		changed.Store(false)
		s = openFor(t, g, queue.Config{})
		equal(t, len(s.wait(run, graph.ErrChanged).Interrupts), 1)
		equal(t, s.wait(s.submit(s.yes()), nil).Status, checkpoint.Done)
	})
}

// A blinking saver fails one read each time that it is told to.
type blinking struct {
	*checkpoint.Memory
	failNext atomic.Bool
}

func (b *blinking) Read(ctx context.Context, thread, log string, upTo uint64) iter.Seq2[checkpoint.Record, error] {
	if !b.failNext.Swap(false) {
		return b.Memory.Read(ctx, thread, log, upTo)
	}
	return func(yield func(checkpoint.Record, error) bool) { yield(checkpoint.Record{}, checkpoint.ErrUnavailable) }
}

func TestAnAnswerIsWithdrawnDespiteAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := &blinking{Memory: new(checkpoint.Memory)}
		attempts := 0
		g := oneNode(t, graph.Config{Checkpointer: db}, func(_ context.Context, t *graph.Task) error {
			attempts++
			if attempts == 1 {
				_, err := query.Ask(t, "sure?")
				return err
			}
			db.failNext.Store(attempts == 2)
			return graph.ErrChanged
		}, order, trail)
		s := openFor(t, g, queue.Config{})
		s.submit(request("ask"))
		s.wait(s.submit(s.yes()), graph.ErrChanged)
		equal(t, s.state().Status, checkpoint.Paused)
		equal(t, len(s.state().Interrupts), 1)
	})
}

func TestTheEventsOfEditsFollowTheEdits(t *testing.T) {
	const edits = 300
	text := state.Value[string]("text")
	b := graph.New("g", text, order, trail)
	b.Node("edit", func(_ context.Context, t *graph.Task) error {
		text.Set(t, text.Get(t)+fmt.Sprintf("%199d\n", t.Step()))
		if t.Step() < edits {
			t.Goto("edit")
		}
		return nil
	})
	b.Edge(graph.Start, "edit")
	synctest.Test(t, func(t *testing.T) {
		g, err := b.Compile(graph.Config{Checkpointer: new(checkpoint.Memory)})
		noError(t, err)
		s := openFor(t, g, queue.Config{})
		run := s.submit(request("a"))

		size := 0
		for rec, err := range s.db.Read(t.Context(), "t", "run-"+run.ID, 0) {
			noError(t, err)
			size += len(rec.Data)
		}
		if size > edits*1500 {
			t.Errorf("the events of %d edits of 200 bytes take %d bytes", edits, size)
		}
		seen := 0
		for e, err := range s.Stream(t.Context(), "t", run.ID, queue.StreamOptions{Events: graph.EventUpdate}) {
			noError(t, err)
			if e.Kind == graph.EventUpdate {
				seen++
				equal(t, len(text.Get(e.Update)), 200*seen)
			}
		}
		equal(t, seen, edits)
	})
}
