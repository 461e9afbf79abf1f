package queue_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

var bell = graph.Signal[string]{Name: "bell"}

// nap is off the beat of the sweeps, so that only a timer can be punctual.
const nap = time.Hour + time.Second

// waiter is a node that does what its order says: "sleep" sleeps, "listen" waits for
// the bell, and "ask" asks with a deadline. It appends what came of that.
func waiter(ctx context.Context, t *graph.Task) (err error) {
	result := order.Get(t)
	switch result {
	case "sleep":
		err = graph.Sleep(ctx, "nap", nap)
	case "listen":
		result, err = bell.Wait(ctx)
	case "ask":
		q := query
		q.Expires = nap
		result, err = q.Ask(t, "sure?")
	}
	if errors.Is(err, graph.ErrExpired) {
		result, err = "expired", nil
	}
	trail.Append(t, result)
	return err
}

func waiterOn(t *testing.T, db checkpoint.Saver) *graph.Graph {
	return oneNode(t, graph.Config{Checkpointer: db, Signals: []graph.AnySignal{bell}}, waiter, order, trail)
}

func withWaiter(t *testing.T, test func(*testing.T, *shop)) {
	synctest.Test(t, func(t *testing.T) { test(t, openFor(t, waiterOn(t, new(checkpoint.Memory)), queue.Config{})) })
}

// pass lets time go by, and the queue do all that it then can.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// wantEmptyInbox checks that the thread is left with no message.
func (s *shop) wantEmptyInbox() {
	s.t.Helper()
	synctest.Wait()
	saver, _ := s.db.(checkpoint.InboxSaver)
	for m, err := range saver.Messages(s.t.Context(), "t", "") {
		s.t.Fatalf("the inbox has %+v, %v", m, err)
	}
}

func TestASleepingRunStaysOpenAndWakesOnTimeAfterARestart(t *testing.T) {
	withWaiter(t, func(t *testing.T, s *shop) {
		due := time.Now().Add(nap)
		run := s.submit(request("sleep"))
		next := s.submit(request("next"))
		equal(t, s.wantWaiting(run, queue.ForTime).Until, due.UTC())
		s.wantWaiting(next, queue.ForPause)
		s.refuses(with(request("other"), queue.Reject), queue.ErrBusy)

		s.kill()
		s = openFor(t, s.graph, queue.Config{})
		wantTrail(t, s.wait(run, nil), "in sleep")
		equal(t, time.Now(), due)
		wantTrail(t, s.wait(next, nil), "in sleep in next")
		s.wantRuns("done done")
		s.wantEmptyInbox()
	})
}

// bubbleGoroutines counts those on a fake clock. [runtime.NumGoroutine] also counts one that is exiting.
func bubbleGoroutines() int {
	stacks := make([]byte, 16<<20)
	return bytes.Count(stacks[:runtime.Stack(stacks, true)], []byte(", synctest bubble "))
}

func TestSleepingRunsHoldNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openFor(t, waiterOn(t, new(checkpoint.Memory)), queue.Config{Limit: 2})
		synctest.Wait()
		before := bubbleGoroutines()
		var runs []queue.Run
		for i := range 300 {
			req := request("sleep")
			req.Options.Thread = fmt.Sprint(i)
			runs = append(runs, s.submit(req))
		}
		if after := bubbleGoroutines(); before == 0 || after > before {
			t.Errorf("there were %d goroutines, and there are %d", before, after)
		}
		for run, err := range s.Runs(t.Context(), queue.Query{Open: true, Awake: true}) {
			t.Fatalf("%+v is awake, %v", run, err)
		}
		pass(nap)
		for _, run := range runs {
			equal(t, s.look(run).Status, queue.Done)
		}
	})
}

func TestASignalWakesItsRunAtOnce(t *testing.T) {
	withWaiter(t, func(t *testing.T, s *shop) {
		wantError(t, s.Signal(t.Context(), "t", bell.Of("", "lost")), checkpoint.ErrNotFound)
		run := s.submit(request("listen"))
		equal(t, s.wantWaiting(run, queue.ForSignal).Until, time.Time{})
		wantError(t, s.Signal(t.Context(), "t", graph.Signal[int]{Name: "bell"}.Of("", 1)), graph.ErrSignal)
		noError(t, s.Signal(t.Context(), "t", bell.Of("", "ding")))
		synctest.Wait()
		s.wantRuns("done")
		wantTrail(t, s.state(), "in ding")
		s.wantEmptyInbox()
	})
}

func TestCancellingASleepingRunStopsItsThread(t *testing.T) {
	withWaiter(t, func(t *testing.T, s *shop) {
		run := s.submit(request("sleep"))
		noError(t, s.Cancel(t.Context(), "t", run.ID))
		equal(t, s.wait(run, context.Canceled).Status, checkpoint.Stopped)
		s.wantEmptyInbox()
		pass(2 * nap)
		equal(t, s.state().Status, checkpoint.Stopped)
		wantTrail(t, s.wait(s.submit(resuming()), nil), "in sleep")
	})
}

func TestInputCanReplaceASleepingRun(t *testing.T) {
	for strategy, want := range map[queue.Strategy]string{queue.Interrupt: "in in next", queue.Rollback: "in next"} {
		withWaiter(t, func(t *testing.T, s *shop) {
			s.submit(request("sleep"))
			wantTrail(t, s.wait(s.submit(with(request("next"), strategy)), nil), want)
			pass(0)
			s.wantEmptyInbox()
		})
	}
}

func TestAResumeLeavesASleeperAsleep(t *testing.T) {
	withWaiter(t, func(t *testing.T, s *shop) {
		due := time.Now().Add(nap)
		run := s.submit(request("sleep"))
		equal(t, s.wait(s.submit(resuming()), nil).Due(), due.UTC())
		s.wait(run, nil)
		equal(t, time.Now(), due)
	})
}

func TestASleepingRunEndsIfADirectCallFinishesItsWork(t *testing.T) {
	withWaiter(t, func(t *testing.T, s *shop) {
		run := s.submit(request("listen"))
		_, err := s.graph.UpdateAs(t.Context(), graph.Options{Thread: "t"}, graph.End)
		noError(t, err)
		equal(t, s.wait(run, nil).Status, checkpoint.Done)
		s.wantEmptyInbox()
	})
}

func TestAQueueWakesAThreadThatADirectCallPaused(t *testing.T) {
	withWaiter(t, func(t *testing.T, s *shop) {
		_, err := s.graph.Invoke(t.Context(), graph.With(order.Of("sleep")), graph.Options{Thread: "t"})
		noError(t, err)
		pass(nap)
		s.wantRuns("done")
		wantTrail(t, s.state(), "sleep")
	})
}

func TestAQuestionExpiresUnasked(t *testing.T) {
	withWaiter(t, func(t *testing.T, s *shop) {
		deadline := time.Now().Add(nap).UTC()
		equal(t, s.wait(s.submit(request("ask")), nil).Interrupts[0].Deadline, deadline)
		yes := s.yes()
		next := s.submit(patient("next"))
		wantTrail(t, s.wait(next, nil), "in expired in next")
		equal(t, time.Now().UTC(), deadline)
		s.refuses(yes, graph.ErrAnswer)
		s.wantRuns("paused done done")
		s.wantEmptyInbox()
	})
}

func TestAnAnswerIsJudgedWhenItIsSubmitted(t *testing.T) {
	for delay, want := range map[time.Duration]string{nap - time.Microsecond: "in yes", nap: "in expired"} {
		withWaiter(t, func(t *testing.T, s *shop) {
			s.submit(request("ask"))
			s.kill() // Nothing fires or executes, but submitting still works.
			s.submit(resuming())
			pass(delay)
			_, err := s.Submit(t.Context(), s.yes())
			equal(t, errors.Is(err, graph.ErrExpired), delay == nap)

			pass(nap)
			s = openFor(t, s.graph, queue.Config{})
			pass(2 * time.Hour)
			wantTrail(t, s.state(), want)
			s.wantEmptyInbox()
		})
	}
}

func TestAThreadThatABadDeployCannotWakeWaitsForTheNext(t *testing.T) {
	for what, want := range map[string]string{"sleep": "in sleep", "ask": "in expired"} {
		withWaiter(t, func(t *testing.T, s *shop) {
			s.submit(request(what))
			s.kill()
			b := graph.New("g", order, trail)
			b.Node("renamed", waiter)
			b.Edge(graph.Start, "renamed")
			bad, err := b.Compile(graph.Config{Checkpointer: s.db})
			noError(t, err)
			p := new(pager)
			deployed := openFor(t, bad, queue.Config{Notify: p.notify})
			pass(10 * nap)
			equal(t, len(p.take(nil)), 0)
			for run, err := range s.Runs(t.Context(), queue.Query{}) {
				noError(t, err)
				if run.Status != queue.Paused {
					wantError(t, s.wantWaiting(run, queue.ForOutage).Err, graph.ErrChanged)
				}
			}

			deployed.kill()
			s = openFor(t, s.graph, queue.Config{})
			pass(nap)
			wantTrail(t, s.state(), want)
			s.wantEmptyInbox()
		})
	}
}

func delayed(req queue.Request) queue.Request {
	req.Delay = nap
	return req
}

func TestADelayedRunHoldsUpNoOther(t *testing.T) {
	withWaiter(t, func(t *testing.T, s *shop) {
		due := time.Now().Add(nap)
		run := s.submit(delayed(request("later")))
		equal(t, s.wantWaiting(run, queue.ForStart).Until, due.UTC())
		for _, strategy := range []queue.Strategy{queue.Reject, queue.Interrupt} {
			s.wait(s.submit(with(request("now"), strategy)), nil)
		}
		wantTrail(t, s.wait(run, nil), "in now in now in later")
		equal(t, time.Now(), due)
		s.wantEmptyInbox()

		noError(t, s.Cancel(t.Context(), "t", s.submit(delayed(request("never"))).ID))
		s.wantEmptyInbox()
	})
}

func TestDelayedRunsJoinTheEndOfTheLineByTheirTimes(t *testing.T) {
	withWaiter(t, func(t *testing.T, s *shop) {
		last := request("last")
		last.Delay = 2 * nap
		s.submit(last)
		s.submit(delayed(request("later")))
		s.submit(request("listen"))
		s.submit(request("next"))
		s.kill()
		pass(3 * nap)
		s = openFor(t, s.graph, queue.Config{})
		pass(0)
		noError(t, s.Signal(t.Context(), "t", bell.Of("", "ding")))
		pass(0)
		wantTrail(t, s.state(), "in ding in next in later in last")
	})
}

func TestADelayedRunsStrategyAppliesWhenItIsDue(t *testing.T) {
	for strategy, want := range map[queue.Strategy]string{queue.Enqueue: "pending pending", queue.Reject: "failed pending", queue.Interrupt: "done cancelled"} {
		withWaiter(t, func(t *testing.T, s *shop) {
			s.submit(delayed(with(request("later"), strategy)))
			s.submit(request("listen"))
			s.wantRuns("pending pending")
			pass(nap)
			s.wantRuns(want)
		})
	}
}

func TestWhatNeedsAnInboxIsRefusedWithoutOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t, struct{ checkpoint.RunSaver }{new(checkpoint.Memory)}, queue.Config{})
		s.refuses(delayed(request("a")), graph.ErrNoInbox)
		s.refuses(with(request("a"), queue.Steer), graph.ErrNoInbox)
		wantError(t, s.Signal(t.Context(), "t", bell.Of("", "")), graph.ErrNoInbox)
		_, err := queue.New(queue.Config{Graphs: s.Graphs(), Notify: func(context.Context, queue.Notice) error { return nil }})
		wantError(t, err, graph.ErrNoInbox)
	})
}

func TestATemporaryThreadIsKeptUntilItsQuestionsDeadline(t *testing.T) {
	withWaiter(t, func(t *testing.T, s *shop) {
		req := request("ask")
		req.Temporary = true
		s.submit(req)
		pass(nap - time.Second)
		wantTrail(t, s.wait(s.submit(s.yes()), nil), "in yes")
		pass(time.Minute)
		_, err := s.db.Thread(t.Context(), "t")
		wantError(t, err, checkpoint.ErrNotFound)
	})
}
