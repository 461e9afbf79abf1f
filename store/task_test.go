package store_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/store"
)

var visits = store.User[int]("visits")

func TestARepeatedTaskWritesOnce(t *testing.T) {
	onEverySaver(t, func(t *testing.T, saver checkpoint.StoreSaver) {
		ctx := t.Context()
		failure := errors.New("cut off")
		var fails atomic.Bool
		node := func(ctx context.Context, _ *graph.Task) error {
			err := errors.Join(
				visits.Update(ctx, "n", increment, plain),
				visits.Update(ctx, "n", increment, store.Options{Step: "again"}),
				visits.Update(ctx, "attempts", increment, store.Options{Repeat: true}),
				visits.Put(ctx, "put", 1, store.Options{IfVersion: new(int64)}),
				visits.Delete(ctx, "deleted", plain),
			)
			if err == nil && fails.Swap(false) {
				return failure
			}
			return err
		}
		fails.Store(true)
		_, err := oneNode(t, saver, node).Invoke(ctx, graph.With(), graph.Options{Thread: "t", Principal: "ana"})
		wantErr(t, err, failure)

		// Others write in between, and another build resumes the run without naming the user.
		own := visits.In(saver).For("ana")
		must(t, own.Update(ctx, "n", increment, plain))
		must(t, own.Put(ctx, "deleted", 7, plain))
		must(t, own.Delete(ctx, "put", plain))
		g := oneNode(t, saver, node)
		_, err = g.Invoke(ctx, graph.Resume(), graph.Options{Thread: "t"})
		must(t, err)
		wantValue(t, own, "n", 3)
		wantValue(t, own, "attempts", 2)
		wantValue(t, own, "deleted", 7)
		_, err = own.Get(ctx, "put")
		wantErr(t, err, checkpoint.ErrNotFound)

		_, err = g.Invoke(ctx, graph.With(), graph.Options{Thread: "t", Principal: "ana"})
		must(t, err)
		wantValue(t, own, "n", 5)

		must(t, graph.Archive{Saver: saver}.Delete(ctx, "t"))
		for m, err := range saver.Messages(ctx, "t", "") {
			must(t, err)
			t.Errorf("the receipt %q outlasts its thread", m.Key)
		}
		wantValue(t, own, "n", 5)
	})
}

func TestATaskNamesEachWriteToAnItem(t *testing.T) {
	saver := new(checkpoint.Memory)
	g := oneNode(t, saver, func(ctx context.Context, _ *graph.Task) error {
		wantErr(t, visits.Put(ctx, "n", 1, store.Options{IfVersion: new(int64(5))}), checkpoint.ErrVersion)
		must(t, visits.Put(ctx, "n", 2, plain))
		return visits.Put(ctx, "n", 3, plain)
	})
	_, err := g.Invoke(t.Context(), graph.With(), graph.Options{Thread: "t", Principal: "ana"})
	wantErr(t, err, store.ErrInvalid)
	wantValue(t, visits.In(saver).For("ana"), "n", 2)
}

// A lossySaver applies its next swap and then reports an outage, while loses is set.
type lossySaver struct {
	*checkpoint.Memory
	loses *atomic.Bool
	after func() // after is called at that moment.
}

func (s lossySaver) SwapItem(ctx context.Context, swap checkpoint.Swap) error {
	err := s.Memory.SwapItem(ctx, swap)
	if err == nil && s.loses.Swap(false) {
		s.after()
		return checkpoint.ErrUnavailable
	}
	return err
}

func TestAnOutageStopsTheRunInEveryMode(t *testing.T) {
	for _, mode := range []graph.Durability{graph.Sync, graph.Async, graph.Exit} {
		ctx := t.Context()
		saver := lossySaver{Memory: new(checkpoint.Memory), loses: new(atomic.Bool)}
		saver.loses.Store(true)
		saver.after = func() { // Nothing more can be saved, as after a kill.
			claim, err := saver.Claim(ctx, "t", checkpoint.Token{Generation: 1})
			must(t, err)
			must(t, claim.Release(ctx))
		}
		g := oneNode(t, saver, func(ctx context.Context, _ *graph.Task) error {
			_ = visits.Update(ctx, "n", increment, plain) // Even a node that drops the error cannot go on.
			return nil
		})
		_, err := g.Invoke(ctx, graph.With(), graph.Options{Thread: "t", Principal: "ana", Durability: mode})
		wantErr(t, err, checkpoint.ErrUnavailable)
		_, err = g.Invoke(ctx, graph.Resume(), graph.Options{Thread: "t"})
		must(t, err)
		wantValue(t, visits.In(saver).For("ana"), "n", 1)
	}
}

func TestARunThatHasLostItsThreadCannotWrite(t *testing.T) {
	saver := new(checkpoint.Memory)
	g := oneNode(t, saver, func(ctx context.Context, _ *graph.Task) error {
		_, err := saver.Claim(ctx, "t", checkpoint.Token{Generation: 1})
		return errors.Join(err, visits.Put(ctx, "n", 1, plain))
	})
	_, err := g.Invoke(t.Context(), graph.With(), graph.Options{Thread: "t", Principal: "ana"})
	wantErr(t, err, checkpoint.ErrFenced)
	wantKeys(t, "the store", search(t, raw(saver), store.Query{}), "")
}

func TestWhatARunLacksIsNamed(t *testing.T) {
	ctx := t.Context()
	node := func(ctx context.Context, _ *graph.Task) error { return visits.Put(ctx, "n", 1, plain) }
	bare := struct{ checkpoint.Saver }{new(checkpoint.Memory)}
	_, err := oneNode(t, new(checkpoint.Memory), node).Invoke(ctx, graph.With(), graph.Options{Thread: "t"})
	wantErr(t, err, store.ErrNoPrincipal)
	_, err = oneNode(t, nil, node).Invoke(ctx, graph.With(), graph.Options{Principal: "ana"})
	wantErr(t, err, graph.ErrNoCheckpointer)
	_, err = oneNode(t, bare, node).Invoke(ctx, graph.With(), graph.Options{Thread: "t", Principal: "ana"})
	wantErr(t, err, graph.ErrNoStore)

	b := graph.New("inner")
	b.Node("n", node)
	b.Edge(graph.Start, "n")
	inner, err := b.Compile(graph.Config{NeedsStore: true})
	must(t, err)
	b = graph.New("outer")
	b.Subgraph("inner", inner)
	b.Edge(graph.Start, "inner")
	_, err = b.Compile(graph.Config{Checkpointer: bare})
	wantErr(t, err, graph.ErrNoStore)
	if !strings.Contains(err.Error(), "checkpoint.StoreSaver") {
		t.Errorf("the error does not say what is needed: %v", err)
	}
}

func TestAQueueOutlastsAnOutageOfTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		saver := lossySaver{Memory: new(checkpoint.Memory), loses: new(atomic.Bool), after: func() {}}
		saver.loses.Store(true)
		g := oneNode(t, saver, func(ctx context.Context, _ *graph.Task) error { return visits.Update(ctx, "n", increment, plain) })
		q, err := queue.New(queue.Config{Graphs: map[string]*graph.Graph{"g": g}, Logger: slog.New(slog.DiscardHandler)})
		must(t, err)
		defer func() { must(t, q.Shutdown(ctx)) }()
		_, err = q.Submit(ctx, queue.Request{Graph: "g", Input: graph.With(), Options: graph.Options{Thread: "t", Principal: "ana"}})
		must(t, err)
		time.Sleep(time.Hour)
		head, err := saver.Thread(ctx, "t")
		if err != nil || head.Status != checkpoint.Done || saver.loses.Load() {
			t.Fatalf("the thread is %s, with error %v", head.Status, err)
		}
		wantValue(t, visits.In(saver).For("ana"), "n", 1)
	})
}
