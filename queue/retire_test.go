package queue_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

const day = 24 * time.Hour

// retiring sweeps rarely, so that days pass quickly.
var retiring = queue.Config{PruneAfter: day, DeleteAfter: 3 * day, Sweep: 5 * time.Hour}

func (s *shop) wantCheckpoints(thread string, want int) {
	s.t.Helper()
	got := 0
	for _, err := range s.graph.History(s.t.Context(), graph.Options{Thread: thread}) {
		noError(s.t, err)
		got++
	}
	if got != want {
		s.t.Fatalf("thread %q has %d checkpoints, want %d", thread, got, want)
	}
}

func TestAFinishedThreadIsPrunedAndThenDeletedByItsAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t, new(checkpoint.Memory), retiring)
		s.submit(request("a"))
		pass(day / 2)
		s.submit(request("b"))
		pass(day - time.Second)
		s.wantCheckpoints("t", 6)
		pass(time.Second)
		s.wantCheckpoints("t", 1)
		wantTrail(t, s.state(), "in first:a second:a in first:b second:b")

		pass(2*day - time.Second)
		s.wantCheckpoints("t", 1)
		pass(time.Second)
		_, err := s.db.Thread(t.Context(), "t")
		wantError(t, err, checkpoint.ErrNotFound)
		s.wantEmptyInbox()
	})
}

func TestAThreadWithAnythingLeftToDoIsNotDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := retiring
		config.Notify = func(_ context.Context, n queue.Notice) error {
			if n.Run.Thread == "unnoticed" {
				return errBoom
			}
			return nil
		}
		s := openShop(t, new(checkpoint.Memory), config)
		on := func(thread string, req queue.Request) queue.Request {
			req.Options.Thread = thread
			return req
		}
		orders := map[string]string{"paused": "ask", "failed": "fail", "unnoticed": "a", "delayed": "a", "scheduled": "a"}
		for thread, what := range orders {
			s.submit(on(thread, request(what)))
		}
		later := on("delayed", request("a"))
		later.Delay = 30 * day
		s.submit(later)
		_, err := s.SetSchedule(t.Context(), queue.Schedule{Cron: "0 0 1 12 *", Request: on("scheduled", request("a"))})
		noError(t, err)

		pass(4 * day)
		for thread := range orders {
			_, err := s.db.Thread(t.Context(), thread)
			noError(t, err)
		}
		s.wantCheckpoints("paused", 2)
		s.wantCheckpoints("failed", 2)
	})
}

func TestANewSettingReachesThreadsThatFinishedBefore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := new(checkpoint.Memory)
		s := openShop(t, db, queue.Config{PruneAfter: 100 * day, Sweep: retiring.Sweep})
		s.submit(request("a"))
		_, err := s.graph.Invoke(t.Context(), graph.Input{}, graph.Options{Thread: "direct"})
		noError(t, err)
		s.kill()
		pass(2 * day)

		s = openShop(t, db, retiring)
		pass(0)
		s.wantCheckpoints("t", 1)
		s.wantCheckpoints("direct", 1)
		s.kill()

		// Without the setting, the timers that are left do nothing.
		s = openShop(t, db, queue.Config{Sweep: retiring.Sweep})
		pass(2 * day)
		s.wantCheckpoints("t", 1)
		s.wantEmptyInbox()
	})
}
