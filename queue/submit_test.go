package queue_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

func TestRunsOfAThreadGoInOrder(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		first, _, last := s.submit(request("hold")), s.submit(request("b")), s.submit(request("c"))
		equal(t, first.Status, queue.Pending)
		s.wantRuns("running pending pending")
		s.release <- struct{}{}
		wantTrail(t, s.wait(last, nil), "in first:hold second:hold in first:b second:b in first:c second:c")
		s.wantRuns("done done done")

		// A run's result stays its own after the thread moves on.
		wantTrail(t, s.wait(first, nil), "in first:hold second:hold")
	})
}

func TestTheThreadIsFreeOnceARunHasEnded(t *testing.T) {
	s := openShop(t, new(checkpoint.Memory), queue.Config{})
	for range 200 {
		run, err := s.Submit(t.Context(), request("a"))
		noError(t, err)
		s.wait(run, nil)
		noError(t, graph.Archive{Saver: s.db}.Delete(t.Context(), "t"))
	}
}

func TestStrategies(t *testing.T) {
	t.Run("reject", func(t *testing.T) {
		inShop(t, func(t *testing.T, s *shop) {
			held := s.submit(request("hold"))
			s.refuses(with(request("b"), queue.Reject), queue.ErrBusy)
			s.release <- struct{}{}
			s.wait(held, nil)
			s.wait(s.submit(with(request("b"), queue.Reject)), nil)
		})
	})
	t.Run("interrupt", func(t *testing.T) {
		inShop(t, func(t *testing.T, s *shop) {
			s.submit(request("hold"))
			s.submit(request("never"))
			wantTrail(t, s.wait(s.submit(with(request("c"), queue.Interrupt)), nil), "in first:hold in first:c second:c")
			s.wantRuns("cancelled cancelled done")
		})
	})
	t.Run("rollback", func(t *testing.T) {
		inShop(t, func(t *testing.T, s *shop) {
			s.wait(s.submit(request("a")), nil)
			held := s.submit(request("hold"))
			s.submit(request("never"))
			wantTrail(t, s.wait(s.submit(with(request("c"), queue.Rollback)), nil), "in first:a second:a in first:c second:c")
			s.wantRuns("done done")
			s.wait(held, checkpoint.ErrNotFound)
			logs, err := s.db.Logs(t.Context(), "t")
			noError(t, err)
			equal(t, len(logs), 3) // the graph's, and two runs'
		})
	})
}

func TestRollbackBringsBackAPause(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		paused := s.wait(s.submit(request("ask")), nil)
		held := s.submit(request("hold"))
		noError(t, s.Rollback(t.Context(), "t", held.ID))
		s.wait(held, checkpoint.ErrNotFound)
		equal(t, s.state().Status, checkpoint.Paused)
		equal(t, s.state().Interrupts, paused.Interrupts)
		wantTrail(t, s.wait(s.submit(resuming(query.Answer(paused.Interrupts[0].ID, "yes"))), nil), "in first:ask second:ask yes")
	})
}

func TestCancelKeepsProgress(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		held, waiting := s.submit(request("hold")), s.submit(request("b"))
		wantError(t, s.Delete(t.Context(), "t", held.ID), queue.ErrBusy)
		noError(t, s.Cancel(t.Context(), "t", waiting.ID))
		s.wantRuns("running cancelled")
		equal(t, s.wait(waiting, context.Canceled), nil)

		noError(t, s.Cancel(t.Context(), "t", held.ID))
		equal(t, s.wait(held, context.Canceled).Status, checkpoint.Stopped)
		close(s.release)
		resumed := s.submit(resuming())
		wantTrail(t, s.wait(resumed, nil), "in first:hold second:hold")

		noError(t, s.Rollback(t.Context(), "t", resumed.ID)) // too late
		wantError(t, s.Cancel(t.Context(), "t", "unknown"), checkpoint.ErrNotFound)
		noError(t, s.Delete(t.Context(), "t", held.ID))
		s.wantRuns("cancelled done")
		wantTrail(t, s.state(), "in first:hold second:hold")
	})
}

func TestFailureKeepsItsKind(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		failed := s.submit(request("fail"))
		equal(t, s.wait(failed, graph.ErrBudget).Status, checkpoint.Failed)
		run, err := s.Run(t.Context(), "t", failed.ID)
		noError(t, err)
		equal(t, strings.Contains(run.Err.Error(), "boom"), true)

		// Input that the graph refuses fails its run, and leaves the thread alone.
		s.wait(s.submit(patient("b")), graph.ErrUnfinished)
		s.wantRuns("failed failed")
		wantTrail(t, s.state(), "in first:fail")
	})
}

func TestOneAnswerWins(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		id := s.wait(s.submit(request("ask")), nil).Interrupts[0].ID
		s.refuses(resuming(query.Answer("stale", "yes")), graph.ErrAnswer)
		s.refuses(resuming(graph.Answer{ID: id, Value: json.RawMessage("7")}), graph.ErrAnswer)

		claim, err := s.db.Claim(t.Context(), "t", checkpoint.Token{}) // so that the winner waits
		noError(t, err)
		winner := s.submit(resuming(query.Answer(id, "yes")))
		s.refuses(resuming(query.Answer(id, "no")), queue.ErrAnswered)
		noError(t, claim.Release(t.Context()))
		wantTrail(t, s.wait(winner, nil), "in first:ask second:ask yes")
		s.refuses(resuming(query.Answer(id, "no")), graph.ErrAnswer)
		s.wantRuns("paused done")
	})
}

func TestRepeatedRequestIsOneRun(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		req := with(request("hold"), queue.Interrupt)
		req.ID, req.Data = "mine", json.RawMessage(`{"a":1}`)
		s.submit(req)
		equal(t, s.submit(req).Status, queue.Running)
		s.release <- struct{}{}
		s.wait(s.submit(req), nil)
		time.Sleep(time.Hour) // its events expire
		equal(t, string(s.submit(req).Data), `{"a":1}`)
		s.wantRuns("done")
		s.wantRan("first:hold second:hold")
	})
}

func TestBadRequestsStoreNothing(t *testing.T) {
	for want, spoil := range map[string]func(*queue.Request){
		"needs Options.Thread":     func(r *queue.Request) { r.Options.Thread = "" },
		"256 bytes":                func(r *queue.Request) { r.ID = strings.Repeat("x", 257) },
		`there are ["shop"]`:       func(r *queue.Request) { r.Graph = "other" },
		"the queue sets them":      func(r *queue.Request) { r.Options.Durability = graph.Exit },
		"unknown strategy":         func(r *queue.Request) { r.IfBusy = "wait" },
		"must be JSON":             func(r *queue.Request) { r.Data = []byte("{") },
		"16 KiB":                   func(r *queue.Request) { r.Data = []byte(strings.Repeat("1", 20_000)) },
		`thread "t": not found`:    func(r *queue.Request) { r.MustExist = true },
		"context cannot be stored": func(r *queue.Request) { r.Options.Context = graph.Context[func()]().Of(nil) },
		`"else" is not declared`:   func(r *queue.Request) { r.Input = graph.With(state.Value[int]("else").Of(1)) },
	} {
		inShop(t, func(t *testing.T, s *shop) {
			req := request("a")
			spoil(&req)
			_, err := s.Submit(t.Context(), req)
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
			_, err = s.db.Thread(t.Context(), "t")
			wantError(t, err, checkpoint.ErrNotFound)
		})
	}
}

func TestLimitAndConcurrency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t, new(checkpoint.Memory), queue.Config{Limit: 5, Concurrency: 2})
		var admitted atomic.Int32
		var wg sync.WaitGroup
		submit := func(i int) {
			req := request("hold")
			req.Options.Thread = fmt.Sprint(i)
			_, err := s.Submit(t.Context(), req)
			if err == nil {
				admitted.Add(1)
			} else if !errors.Is(err, queue.ErrFull) {
				t.Error(err)
			}
		}
		for i := range 50 {
			wg.Go(func() { submit(i) })
		}
		wg.Wait()
		for i := range 5 { // a burst may be refused a little early
			submit(50 + i)
		}
		synctest.Wait()
		equal(t, admitted.Load(), 5)
		count := map[queue.Status]int{}
		for run, err := range s.Runs(t.Context(), queue.Query{Open: true}) {
			noError(t, err)
			count[run.Status]++
		}
		equal(t, count, map[queue.Status]int{queue.Running: 2, queue.Pending: 3})

		close(s.release)
		synctest.Wait()
		s.wait(s.submit(request("a")), nil)
	})
}

func TestNewNamesTheMistake(t *testing.T) {
	on := func(db checkpoint.Saver) *graph.Graph {
		b := graph.New("g")
		b.Node("n", func(context.Context, *graph.Task) error { return nil })
		b.Edge(graph.Start, "n")
		g, err := b.Compile(graph.Config{Checkpointer: db})
		noError(t, err)
		return g
	}
	type plain struct{ checkpoint.Saver }
	for want, graphs := range map[string]map[string]*graph.Graph{
		"at least one graph":        nil,
		`"a" is nil`:                {"a": nil},
		"no checkpointer":           {"a": on(nil)},
		"not a checkpoint.RunSaver": {"a": on(plain{new(checkpoint.Memory)})},
		"different checkpointers":   {"a": on(new(checkpoint.Memory)), "b": on(new(checkpoint.Memory))},
	} {
		_, err := queue.New(queue.Config{Graphs: graphs})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// counting is a saver that counts the calls of Backlog.
type counting struct {
	*checkpoint.Memory
	counts int
}

func (c *counting) Backlog(ctx context.Context) (int, error) {
	c.counts++
	return c.Memory.Backlog(ctx)
}

func TestTheBacklogIsCountedOnlyNearTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 1300
		db := &counting{Memory: new(checkpoint.Memory)}
		s := openShop(t, db, queue.Config{Limit: limit, Concurrency: 1})
		req := request("hold")
		for i := range limit {
			req.Options.Thread = fmt.Sprint(i)
			s.submit(req)
			if i == 200 {
				equal(t, db.counts, 1)
			}
		}
		s.refuses(request("a"), queue.ErrFull)
	})
}

// delaying is a saver that calls a function before its next amendment.
type delaying struct {
	*checkpoint.Memory
	before atomic.Pointer[func()]
}

func (d *delaying) Amend(ctx context.Context, thread string, claim checkpoint.Claim, plan func(checkpoint.Agenda) (checkpoint.Amendment, error)) error {
	if before := d.before.Swap(nil); before != nil {
		(*before)()
	}
	return d.Memory.Amend(ctx, thread, claim, plan)
}

func TestAnAnswerIsRefusedIfItsRivalEndsWhileItIsSubmitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := &delaying{Memory: new(checkpoint.Memory)}
		s := openShop(t, db, queue.Config{})
		s.submit(request("ask"))
		answer := s.yes()
		db.before.Store(new(func() { s.wait(s.submit(answer), nil) }))
		s.refuses(answer, graph.ErrAnswer)
		s.wantRuns("paused done")
	})
}
