package graph_test

import (
	"context"
	"errors"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

func TestNumberedKeysAreTheSameAfterARestart(t *testing.T) {
	var keys []string
	take := func(ctx context.Context, name string, outcome error) error {
		return graph.TaskFrom(ctx).Numbered(ctx, name, func(key string) error {
			keys = append(keys, key)
			return outcome
		})
	}
	p := newPlan(t)
	p.node("a", func(ctx context.Context, task *graph.Task) error {
		keys = nil
		_, err := graph.Durable(ctx, "step", func(ctx context.Context) (int, error) { return 0, take(ctx, "x", nil) })
		noError(t, err)
		wantError(t, take(ctx, "x", errDisk), errDisk)
		noError(t, errors.Join(take(ctx, "x", nil), take(ctx, "y", nil), take(ctx, "x", nil)))
		return ask(ctx, task)
	})
	p.Edge(graph.Start, "a")
	g := p.saved()
	snap := invoke(t, g, graph.With())
	equal(t, keys, []string{`"step"/x-1`, "x-1", "x-1", "y-1", "x-2"})
	invoke(t, g, answering(snap, "yes"))
	equal(t, keys, []string{"x-1", "x-1", "y-1", "x-2"})
}

func TestHaltFailsATaskThatReturnsNoError(t *testing.T) {
	p := newPlan(t)
	p.does("a", func(task *graph.Task) { task.Halt(model.ErrUnavailable) })
	p.Edge(graph.Start, "a")
	fails(t, p.saved(), graph.With(), model.ErrUnavailable)
}

func TestAPauseOutranksHalt(t *testing.T) {
	p := newPlan(t)
	p.node("a", func(ctx context.Context, task *graph.Task) error {
		task.Halt(model.ErrUnavailable)
		defer task.Halt(model.ErrUnavailable)
		return ask(ctx, task)
	})
	p.Edge(graph.Start, "a")
	wantNext(t, invoke(t, p.saved(), graph.With()), checkpoint.Paused, "a")
}

func TestANumberedChildIsNotTakenForARenamedOne(t *testing.T) {
	p := newPlan(t)
	inner := p.child("inner")
	inner.node("ask", ask)
	inner.Edge(graph.Start, "ask")
	child := inner.bare()
	names := []string{"x", "y"}
	p.node("a", func(ctx context.Context, task *graph.Task) (err error) {
		for _, name := range names {
			err = task.Numbered(ctx, name, func(key string) error {
				_, err := child.Invoke(ctx, graph.With(trail.Of("same")), graph.Options{Key: key})
				return err
			})
		}
		return err
	})
	p.Edge(graph.Start, "a")
	g := p.saved()
	snap := invoke(t, g, graph.With())
	equal(t, len(snap.Interrupts), 2)

	// A parallel call that had yet to start can come first after a restart.
	names = []string{"z", "x", "y"}
	snap = invoke(t, g, graph.Resume(graph.Answer{ID: snap.Interrupts[0].ID, Value: []byte(`"yes"`)}))
	equal(t, len(snap.Interrupts), 2)
}
