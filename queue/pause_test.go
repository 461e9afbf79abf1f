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

// overHTTP is a request as the server makes them.
func overHTTP(what string) queue.Request {
	req := request(what)
	req.KeepLaterPause = true
	return req
}

func TestInputWaitsBehindAPause(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		s.submit(patient("hold"))
		s.submit(patient("ask"))
		before := s.submit(patient("b"))
		close(s.release)
		synctest.Wait()
		during := s.submit(patient("c"))

		s.kill()
		s = openShop(t, s.db, queue.Config{})
		time.Sleep(time.Hour)
		s.wantRuns("done paused pending pending")
		s.wantWaiting(before, queue.ForPause)
		s.wantWaiting(during, queue.ForPause)
		equal(t, s.look(before).Attempt, 0)

		s.submit(s.yes())
		wantTrail(t, s.wait(during, nil), "in first:hold second:hold in first:ask second:ask yes in first:b second:b in first:c second:c")
		s.wantRuns("done paused done done done")
	})
}

func TestInputWaitsBehindEachPause(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		breakpoint := patient("ask")
		breakpoint.Options.PauseBefore = []string{"second"}
		s.submit(breakpoint)
		next := s.submit(patient("b"))
		s.submit(resuming())
		s.wantWaiting(next, queue.ForPause)
		s.submit(s.yes())
		wantTrail(t, s.wait(next, nil), "in first:ask second:ask yes in first:b second:b")
	})
}

func TestAnAnswerLeavesTheInputThatItPasses(t *testing.T) {
	for _, strategy := range []queue.Strategy{queue.Reject, queue.Interrupt, queue.Rollback} {
		inShop(t, func(t *testing.T, s *shop) {
			s.submit(patient("ask"))
			s.submit(patient("b"))
			s.submit(with(s.yes(), strategy))
			s.wantRuns("paused done done")
		})
	}
}

func TestAFullQueueTakesTheAnswerThatWouldEmptyIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t, new(checkpoint.Memory), queue.Config{Limit: 1})
		s.submit(patient("ask"))
		s.submit(patient("b"))
		s.refuses(patient("c"), queue.ErrFull)
		s.submit(s.yes())
		s.wantRuns("paused done done")
	})
}

func TestAbandoningKeepsInputInOrder(t *testing.T) {
	for _, abandon := range []queue.Request{request("c"), overHTTP("c")} {
		inShop(t, func(t *testing.T, s *shop) {
			s.submit(patient("ask"))
			s.submit(patient("b"))
			wantTrail(t, s.wait(s.submit(abandon), nil), "in first:ask in first:b second:b in first:c second:c")
		})
	}
}

func TestAPauseThatTheSenderCouldNotSeeIsKept(t *testing.T) {
	t.Run("sent before any", func(t *testing.T) {
		inShop(t, func(t *testing.T, s *shop) {
			s.submit(patient("hold"))
			s.submit(patient("ask"))
			late := s.submit(overHTTP("c"))
			close(s.release)
			synctest.Wait()
			s.wantWaiting(late, queue.ForPause)
			s.submit(s.yes())
			wantTrail(t, s.wait(late, nil), "in first:hold second:hold in first:ask second:ask yes in first:c second:c")
		})
	})
	t.Run("sent during an earlier one", func(t *testing.T) {
		inShop(t, func(t *testing.T, s *shop) {
			s.submit(patient("ask"))
			s.submit(patient("ask"))
			late := s.submit(overHTTP("c"))
			s.wantWaiting(late, queue.ForPause)
			s.submit(s.yes())
			wantTrail(t, s.wait(late, nil), "in first:ask in first:ask second:ask yes in first:c second:c")
		})
	})
}

func TestADirectAnswerReleasesTheInput(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		s.submit(patient("ask"))
		s.submit(patient("b"))
		_, err := s.graph.Invoke(t.Context(), s.yes().Input, graph.Options{Thread: "t"})
		noError(t, err)
		time.Sleep(time.Minute)
		wantTrail(t, s.state(), "in first:ask second:ask yes in first:b second:b")
	})
}

func TestCancellingHeldInputLeavesThePause(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		s.submit(patient("ask"))
		held := s.submit(patient("b"))
		noError(t, s.Cancel(t.Context(), "t", held.ID))
		s.wait(held, context.Canceled)
		wantTrail(t, s.wait(s.submit(s.yes()), nil), "in first:ask second:ask yes")
	})
}

func TestATakeoverWaitsForADirectCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t, new(checkpoint.Memory), queue.Config{Executor: idle{}})
		direct := make(chan error)
		go func() {
			_, err := s.graph.Invoke(t.Context(), request("hold").Input, graph.Options{Thread: "t"})
			direct <- err
		}()
		synctest.Wait()
		s.submit(patient("b"))
		wantError(t, s.Execute(t.Context(), "t", checkpoint.Token{Generation: 1}), checkpoint.ErrClaimed)
		close(s.release)
		noError(t, <-direct)
		noError(t, s.Execute(t.Context(), "t", checkpoint.Token{Generation: 2}))
		wantTrail(t, s.state(), "in first:hold second:hold in first:b second:b")
	})
}
