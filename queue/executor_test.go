package queue_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/watch"
	"github.com/deepgraph-go/deepgraph/queue"
)

type idle struct{}

func (idle) Wake(context.Context, string) error   { return nil }
func (idle) Revive(context.Context, string) error { return nil }

func TestATakeoverStopsAfterAHundredRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t, new(checkpoint.Memory), queue.Config{Executor: idle{}})
		for range 102 {
			s.submit(request("a"))
		}
		for _, want := range []int{2, 0} {
			generation, err := s.Generation(t.Context(), "t")
			noError(t, err)
			noError(t, s.Execute(t.Context(), "t", checkpoint.Token{Generation: generation, Attempt: 1}))
			left, err := s.db.Backlog(t.Context())
			noError(t, err)
			equal(t, left, want)
		}
	})
}

// An outage is a saver that says that threads have changed, as one does when it
// loses its server, and then cannot read their runs.
type outage struct {
	checkpoint.RunSaver
	watchers watch.Set
	down     atomic.Bool
	refused  atomic.Int64
}

func (o *outage) Watch(ctx context.Context, thread string) <-chan struct{} {
	return o.watchers.Watch(ctx, thread)
}

func (o *outage) Run(ctx context.Context, thread, id string) (checkpoint.Run, error) {
	if o.down.Load() {
		o.refused.Add(1)
		return checkpoint.Run{}, checkpoint.ErrUnavailable
	}
	return o.RunSaver.Run(ctx, thread, id)
}

func TestANodeOutlastsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := &outage{RunSaver: new(checkpoint.Memory)}
		s := openShop(t, db, queue.Config{})
		s.submit(request("hold"))
		time.Sleep(time.Second)

		db.down.Store(true)
		db.watchers.SignalAll()
		time.Sleep(time.Second)
		db.down.Store(false)
		equal(t, db.refused.Load(), 1)

		close(s.release)
		synctest.Wait()
		s.wantRuns("done")
		s.wantRan("first:hold second:hold")
	})
}

func TestACancellationOutlastsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := &outage{RunSaver: new(checkpoint.Memory)}
		s := openShop(t, db, queue.Config{})
		held := s.submit(request("hold"))
		time.Sleep(time.Second)

		noError(t, s.Cancel(t.Context(), "t", held.ID))
		db.down.Store(true)
		db.watchers.SignalAll() // the only word of it
		time.Sleep(time.Second)
		db.down.Store(false)
		time.Sleep(time.Second)
		s.wantRuns("cancelled")
	})
}

// picky is an executor that refuses the thread "bad", and hangs on "slow".
type picky struct {
	idle
	revived chan string
}

func (p picky) Revive(ctx context.Context, thread string) error {
	p.revived <- thread
	switch thread {
	case "bad":
		return errBoom
	case "slow":
		<-ctx.Done()
	}
	return ctx.Err()
}

func TestASweepPassesARefusalButNotATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		executor := picky{revived: make(chan string, 10)}
		s := openShop(t, new(checkpoint.Memory), queue.Config{Executor: executor, Sweep: time.Minute})
		synctest.Wait()
		for _, thread := range []string{"bad", "good", "slow", "late"} {
			req := request("a")
			req.Options.Thread = thread
			s.submit(req)
		}
		time.Sleep(90 * time.Second)
		equal(t, len(executor.revived), 3)
	})
}
