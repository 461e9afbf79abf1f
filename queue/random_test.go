package queue_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
)

// Input, answers, outages, cancellations, rollbacks, restarts, takeovers and
// failed writes come in any order, and overlap. Every run must still end, and the
// thread must hold the inputs of those that began and were not rolled back: once,
// in order. Any other input must have been refused aloud.
func TestAnyInterleaving(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			h := newHistory(t, seed)
			for i := range 40 {
				h.act(fmt.Sprint("#", i))
			}
			h.finish()
			h.check()
		})
		if t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}

// A history is a shop that random things happen to.
type history struct {
	*shop
	random    *rand.Rand
	takeovers sync.WaitGroup

	// runs has the ids of all the runs that were accepted, and inputs those with new input.
	runs, inputs []string
}

func newHistory(t *testing.T, seed uint64) *history {
	faults := rand.New(rand.NewPCG(seed, 1))
	db := &shaky{Memory: new(checkpoint.Memory)}
	db.fault = func(int, checkpoint.Batch) (bool, bool) { return faults.IntN(12) == 0, faults.IntN(2) == 0 }
	h := &history{shop: openShop(t, db, queue.Config{}), random: rand.New(rand.NewPCG(seed, 0))}
	h.setTrouble(model.ErrUnavailable)
	return h
}

func pick[T any](h *history, among ...T) T { return among[h.random.IntN(len(among))] }

func (h *history) act(id string) {
	ctx := h.t.Context()
	n := h.random.IntN(14)
	switch {
	case n < 5 || h.runs == nil:
		req := pick(h, request, patient, overHTTP)(pick(h, "a", "hold", "ask", "ask", "fail", "flaky"))
		req.IfBusy = pick(h, queue.Enqueue, queue.Enqueue, queue.Enqueue, queue.Interrupt, queue.Rollback)
		req.Input = req.Input.With(trail.Of(id))
		noError(h.t, h.send(id, req))
		h.inputs = append(h.inputs, id)
	case n < 7:
		h.resume(id)
	case n < 9:
		err := pick(h, h.Cancel, h.Rollback)(ctx, "t", pick(h, h.runs...))
		if !errors.Is(err, checkpoint.ErrUnavailable) && !errors.Is(err, checkpoint.ErrNotFound) {
			noError(h.t, err)
		}
	case n == 9:
		h.kill()
		h.shop = openShop(h.t, h.db, queue.Config{})
		h.setTrouble(pick(h, nil, model.ErrUnavailable))
	case n == 10:
		generation, err := h.Generation(ctx, "t")
		if err == nil && generation != 0 {
			q := h.Queue
			h.takeovers.Go(func() { _ = q.Execute(ctx, "t", checkpoint.Token{Generation: generation}) }) // A sweep follows up.
		}
	default:
		time.Sleep(time.Duration(h.random.IntN(pick(h, 100, 3000))) * time.Millisecond)
	}
}

// send submits a request until the storage gives an answer.
func (h *history) send(id string, req queue.Request) error {
	req.ID = id
	for {
		_, err := h.Submit(h.t.Context(), req)
		if err == nil {
			h.runs = append(h.runs, id)
		}
		if !errors.Is(err, checkpoint.ErrUnavailable) {
			return err
		}
	}
}

// resume answers the thread's question, or else just continues it.
func (h *history) resume(id string) {
	req := resuming()
	snap, err := h.graph.State(h.t.Context(), req.Options)
	if err == nil && len(snap.Interrupts) > 0 {
		req = resuming(query.Answer(snap.Interrupts[0].ID, "yes"))
	}
	err = h.send(id, req)
	if !errors.Is(err, graph.ErrAnswer) && !errors.Is(err, checkpoint.ErrNotFound) {
		noError(h.t, err)
	}
}

// finish ends the outage, and answers every question that holds up some input.
func (h *history) finish() {
	close(h.release)
	h.setTrouble(nil)
	for i := range len(h.inputs) + 1 {
		time.Sleep(5 * time.Minute)
		open, err := h.db.Backlog(h.t.Context())
		noError(h.t, err)
		if open == 0 {
			h.takeovers.Wait()
			return
		}
		equal(h.t, h.state().Status, checkpoint.Paused)
		h.resume(fmt.Sprint("last ", i))
	}
	h.t.Fatal("some runs never end")
}

func (h *history) check() {
	t, ctx := h.t, h.t.Context()
	var applied, began []string
	snap, err := h.graph.State(ctx, graph.Options{Thread: "t"})
	if !errors.Is(err, checkpoint.ErrNotFound) {
		noError(t, err)
		applied = slices.DeleteFunc(slices.Clone(trail.Get(snap)), func(line string) bool { return !strings.HasPrefix(line, "#") })
		equal(t, snap.Status == checkpoint.Running, false)
	}
	for _, id := range h.inputs {
		snap, err := h.Wait(ctx, "t", id)
		switch {
		case snap != nil:
			began = append(began, id)
		case errors.Is(err, graph.ErrUnfinished):
			if strings.Contains(err.Error(), "paused") {
				t.Errorf("run %s did not wait for a pause: %v", id, err)
			}
		case !errors.Is(err, context.Canceled) && !errors.Is(err, checkpoint.ErrNotFound):
			t.Errorf("run %s has no state, and the error %v", id, err)
		}
	}
	equal(t, strings.Join(applied, " "), strings.Join(began, " "))
}
