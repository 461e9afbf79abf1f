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
	"github.com/deepgraph-go/deepgraph/queue"
)

// Submissions, cancellations, rollbacks, restarts, takeovers and failed writes
// come in any order, and overlap. Every run must still end, and the thread must
// hold the inputs of those that began and were not rolled back: once, in order.
func TestAnyInterleaving(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) { interleave(t, seed) })
		if t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}

func interleave(t *testing.T, seed uint64) {
	ctx, random, faults := t.Context(), rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, 1))
	db := &shaky{Memory: new(checkpoint.Memory)}
	db.fault = func(int, checkpoint.Batch) (bool, bool) { return faults.IntN(12) == 0, faults.IntN(2) == 0 }
	s := openShop(t, db, queue.Config{})
	var takeovers sync.WaitGroup
	var ids []string
	for i := range 30 {
		switch n := random.IntN(10); {
		case n < 4 || ids == nil:
			id := fmt.Sprint("#", i)
			req := with(request([]string{"a", "hold", "ask", "fail"}[random.IntN(4)]),
				[]queue.Strategy{queue.Enqueue, queue.Enqueue, queue.Interrupt, queue.Rollback}[random.IntN(4)])
			req.ID, req.Input, ids = id, req.Input.With(trail.Of(id)), append(ids, id)
			for _, err := s.Submit(ctx, req); err != nil; _, err = s.Submit(ctx, req) {
				wantError(t, err, checkpoint.ErrUnavailable)
			}
		case n < 6:
			stop := []func(context.Context, string, string) error{s.Cancel, s.Rollback}[n-4]
			if err := stop(ctx, "t", ids[random.IntN(len(ids))]); !errors.Is(err, checkpoint.ErrUnavailable) && !errors.Is(err, checkpoint.ErrNotFound) {
				noError(t, err)
			}
		case n == 6:
			s.kill()
			s = openShop(t, db, queue.Config{})
		case n == 7:
			if generation, err := s.Generation(ctx, "t"); err == nil && generation != 0 {
				q := s.Queue
				takeovers.Go(func() { _ = q.Execute(ctx, "t", checkpoint.Token{Generation: generation}) }) // a sweep follows up
			}
		default:
			time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
		}
	}
	close(s.release)
	time.Sleep(5 * time.Minute)
	takeovers.Wait()

	var applied, began []string
	snap, err := s.graph.State(ctx, graph.Options{Thread: "t"})
	if !errors.Is(err, checkpoint.ErrNotFound) {
		noError(t, err)
		applied = slices.DeleteFunc(slices.Clone(trail.Get(snap)), func(line string) bool { return !strings.HasPrefix(line, "#") })
		equal(t, snap.Status == checkpoint.Running, false)
	}
	for _, id := range ids {
		run, err := s.Run(ctx, "t", id)
		if errors.Is(err, checkpoint.ErrNotFound) {
			continue
		}
		noError(t, err)
		equal(t, run.Status.Ended(), true)
		if snap, _ := s.Wait(ctx, "t", id); snap != nil {
			began = append(began, id)
		} else if run.Status != queue.Cancelled && !strings.Contains(fmt.Sprint(run.Err), "saved nothing") {
			t.Errorf("run %s is %s (%v), with no state", id, run.Status, run.Err)
		}
	}
	equal(t, strings.Join(applied, " "), strings.Join(began, " "))
}
