package queue_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

func (s *shaky) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writes
}

func steady() *shaky {
	return &shaky{Memory: new(checkpoint.Memory), fault: func(int, checkpoint.Batch) (bool, bool) { return false, false }}
}

func TestARunOnAnIdleThreadCostsOneWriteMoreThanItsSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := steady()
		s := openShop(t, db, queue.Config{})
		for _, want := range []int{3, 6} {
			run := s.submit(request("a"))
			equal(t, run.Status, queue.Pending)
			s.wait(run, nil)
			equal(t, db.count(), want)
		}
	})
}

// routed returns a shop whose input goes through route on its way to the only node.
func routed(t *testing.T, db checkpoint.Saver, route func()) *shop {
	b := graph.New("g", order, trail)
	b.Node("work", func(_ context.Context, t *graph.Task) error {
		trail.Append(t, order.Get(t))
		return nil
	})
	b.Route(graph.Start, func(state.Reader) string { route(); return "work" }, "work")
	g, err := b.Compile(graph.Config{Checkpointer: db})
	noError(t, err)
	return openFor(t, g, queue.Config{})
}

func TestSubmitDoesNotWaitForAGraphThatIsSlowToStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		s := routed(t, new(checkpoint.Memory), func() { <-release })
		run := s.submit(request("a"))
		equal(t, s.look(run).Status, queue.Pending)
		close(release)
		wantTrail(t, s.wait(run, nil), "in a")
	})
}

func TestASubmitThatIsCancelledBeforeItsWriteStoresNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		s := routed(t, new(checkpoint.Memory), func() { cancel(); time.Sleep(time.Millisecond) })
		_, err := s.Submit(ctx, request("a"))
		wantError(t, err, context.Canceled)
		time.Sleep(time.Minute)
		_, err = s.db.Thread(t.Context(), "t")
		wantError(t, err, checkpoint.ErrNotFound)
	})
}

// careless is a saver whose claims exclude no one, like one that puts them off.
type careless struct{ *checkpoint.Memory }

type noClaim struct {
	db     careless
	thread string
}

func (db careless) Claim(_ context.Context, thread string, _ checkpoint.Token) (checkpoint.Claim, error) {
	return noClaim{db, thread}, nil
}

func (db careless) Amend(ctx context.Context, thread string, _ checkpoint.Claim, plan func(checkpoint.Agenda) (checkpoint.Amendment, error)) error {
	return db.Memory.Amend(ctx, thread, nil, plan)
}

func (c noClaim) Write(ctx context.Context, b checkpoint.Batch) error {
	return c.db.Amend(ctx, c.thread, nil, func(checkpoint.Agenda) (checkpoint.Amendment, error) { return checkpoint.Amendment{Batch: b}, nil })
}

func (noClaim) Release(context.Context) error { return nil }

func TestARunIsQueuedIfItsThreadChangesBeforeItsFirstWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := careless{new(checkpoint.Memory)}
		other := routed(t, db, func() {})
		overtaken := false
		s := routed(t, db, func() {
			if !overtaken {
				overtaken = true
				_, err := other.graph.Invoke(t.Context(), graph.With(order.Of("direct")), graph.Options{Thread: "t"})
				noError(t, err)
			}
		})
		wantTrail(t, s.wait(s.submit(request("a")), nil), "direct in a")
	})
}

func TestALastStepThatCannotBeStoredFailsTheRunUnseen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := steady()
		db.err = errors.New("too large")
		db.fault = func(_ int, b checkpoint.Batch) (bool, bool) { return b.Status == checkpoint.Done, false }
		s := openShop(t, db, queue.Config{})
		run := s.submit(request("a"))
		var updated []string
		var last error
		for e, err := range s.Stream(t.Context(), run.Thread, run.ID, queue.StreamOptions{Events: graph.EventUpdate}) {
			updated = append(updated, e.Node)
			last = err
		}
		equal(t, updated, []string{"first", ""})
		wantError(t, last, db.err)
		s.wantRan("first:a second:a")
		wantTrail(t, s.state(), "in first:a")
	})
}
