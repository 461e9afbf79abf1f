package queue_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
)

// meetOutage returns a run that has just met an outage.
func (s *shop) meetOutage() queue.Run {
	s.t.Helper()
	s.setTrouble(model.ErrUnavailable)
	run := s.submit(patient("flaky"))
	wantError(s.t, s.wantWaiting(run, queue.ForOutage).Err, model.ErrUnavailable)
	return run
}

func TestAnOutageIsWaitedOutHoldingNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := new(checkpoint.Memory)
		s := openShop(t, db, queue.Config{Concurrency: 1})
		run := s.meetOutage()
		next := s.submit(patient("b"))

		claimed, err := db.Claimed(t.Context(), "t")
		noError(t, err)
		equal(t, claimed, false)
		other := patient("other")
		other.Options.Thread = "other"
		equal(t, s.look(s.submit(other)).Status, queue.Done) // It got the only slot.

		time.Sleep(24 * time.Hour)
		s.wantRuns("pending pending")
		attempts := s.look(run).Attempt
		if attempts < 200 || attempts > 300 {
			t.Errorf("%d attempts in a day, want one about every five minutes", attempts)
		}
		s.setTrouble(nil)
		wantTrail(t, s.wait(next, nil), "in first:flaky second:flaky in first:b second:b")
		equal(t, s.look(run).Waiting, nil)
		s.wantRuns("done done")
	})
}

func TestAWaitSurvivesARestartAndHonoursRetryAfter(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		s.setTrouble(&model.Error{Kind: model.ErrRateLimit, RetryAfter: time.Hour})
		due := time.Now().Add(time.Hour)
		run := s.submit(patient("flaky"))
		noError(t, s.Shutdown(t.Context()))

		s = openShop(t, s.db, queue.Config{})
		equal(t, s.wantWaiting(run, queue.ForOutage).Until.Equal(due), true)
		s.wait(run, nil)
		equal(t, time.Since(due), 0)
		s.wantRan("second:flaky")
	})
}

func TestFailedModelCallsUseNoBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back := time.Now().Add(time.Hour)
		m := modeltest.Func(func(context.Context, model.Request) (model.Message, error) {
			if time.Now().Before(back) {
				return model.Message{}, model.ErrUnavailable
			}
			return model.Assistant("hello"), nil
		})
		g := oneNode(t, graph.Config{Checkpointer: new(checkpoint.Memory)}, func(ctx context.Context, t *graph.Task) error {
			_, err := t.Generate(ctx, m, model.Request{Messages: []model.Message{model.User("hi")}})
			return err
		})
		s := openFor(t, g, queue.Config{})
		run := s.submit(queue.Request{Graph: "shop", Options: graph.Options{Thread: "t", Budget: graph.Budget{Calls: 1}}})
		equal(t, s.wait(run, nil).Usage.Total().Calls, 1)
		equal(t, s.look(run).Attempt < 25, true)
	})
}

func TestOtherFailuresOfAModelAreNotRetried(t *testing.T) {
	for _, failure := range []error{model.ErrAuth, model.ErrBadRequest, errors.Join(model.ErrUnavailable, graph.ErrChanged)} {
		inShop(t, func(t *testing.T, s *shop) {
			s.setTrouble(failure)
			s.submit(patient("flaky"))
			s.wantRuns("failed")
		})
	}
}

func TestWhatEndsAWaitEarly(t *testing.T) {
	t.Run("cancel", func(t *testing.T) {
		inShop(t, func(t *testing.T, s *shop) {
			run := s.meetOutage()
			noError(t, s.Cancel(t.Context(), "t", run.ID))
			synctest.Wait()
			s.wantRuns("cancelled")
			s.wantRan("first:flaky second:flaky")
		})
	})
	t.Run("rollback", func(t *testing.T) {
		inShop(t, func(t *testing.T, s *shop) {
			s.meetOutage()
			s.submit(with(patient("b"), queue.Rollback))
			s.wantRuns("done")
			wantTrail(t, s.state(), "in first:b second:b")
		})
	})
	t.Run("resume", func(t *testing.T) {
		inShop(t, func(t *testing.T, s *shop) {
			run := s.meetOutage()
			s.submit(patient("b"))
			s.setTrouble(nil)
			s.submit(resuming())
			s.wantRuns("done done done")
			wantTrail(t, s.wait(run, nil), "in first:flaky second:flaky")
		})
	})
}

func TestARunThatWaitedNeverContinuesOtherWork(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		run := s.meetOutage()
		_, err := s.graph.Invoke(t.Context(), request("fail").Input, request("fail").Options)
		wantError(t, err, errBoom)
		s.wait(run, context.Canceled)
		s.wantRan("first:flaky second:flaky first:fail second:fail")
	})
}

func TestARunWaitsForItsGraphToReachTheWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t, new(checkpoint.Memory), queue.Config{Executor: idle{}})
		old, err := queue.New(queue.Config{Graphs: map[string]*graph.Graph{"other": s.graph}, Executor: idle{}, Logger: quiet})
		noError(t, err)
		defer func() { noError(t, old.Shutdown(t.Context())) }()
		work := func(q *queue.Queue) {
			time.Sleep(10 * time.Minute)
			generation, err := q.Generation(t.Context(), "t")
			noError(t, err)
			noError(t, q.Execute(t.Context(), "t", checkpoint.Token{Generation: generation}))
		}

		run := s.submit(patient("a"))
		work(old)
		equal(t, strings.Contains(s.wantWaiting(run, queue.ForOutage).Err.Error(), `graph "shop"`), true)
		work(s.Queue)
		wantTrail(t, s.wait(run, nil), "in first:a second:a")

		run = s.submit(patient("b"))
		for range 11 {
			work(old)
		}
		s.wait(run, checkpoint.ErrNotFound)
	})
}
