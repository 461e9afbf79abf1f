package graph_test

import (
	"context"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

func TestAThreadIsAsleepOnlyWhileItNeedsNoPerson(t *testing.T) {
	ctx, saver := t.Context(), new(checkpoint.Memory)
	thread := graph.Options{Thread: "t"}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	wantAsleep := func(when string, want bool) checkpoint.Thread {
		t.Helper()
		head, err := saver.Thread(ctx, "t")
		check(err)
		if head.Status != checkpoint.Paused || head.Asleep != want {
			t.Fatalf("%s: the thread is %s, and Asleep is %t", when, head.Status, head.Asleep)
		}
		return head
	}
	inner := graph.New("inner")
	inner.Node("nap", func(ctx context.Context, _ *graph.Task) error { return graph.Sleep(ctx, "nap", time.Hour) })
	inner.Edge(graph.Start, "nap")
	child, err := inner.Compile(graph.Config{})
	check(err)
	b := graph.New("outer")
	b.Subgraph("child", child)
	b.Node("ask", func(_ context.Context, t *graph.Task) error {
		_, err := graph.Question[string, string]{Key: "colour"}.Ask(t, "which?")
		return err
	})
	b.Edge(graph.Start, "child")
	b.Edge(graph.Start, "ask")
	g, err := b.Compile(graph.Config{Checkpointer: saver})
	check(err)

	snap, err := g.Invoke(ctx, graph.Input{}, thread)
	check(err)
	wantAsleep("with a question beside a sleep", false)
	_, err = g.Invoke(ctx, graph.Resume(graph.Answer{ID: snap.Interrupts[0].ID, Value: []byte(`"red"`)}), thread)
	check(err)
	sleeping := wantAsleep("once that is answered", true)
	_, err = g.Invoke(ctx, graph.Resume(), thread)
	check(err)
	wantAsleep("after an early resume", true)

	_, err = g.Invoke(ctx, graph.Input{}, graph.Options{Thread: "t", Abandon: true})
	check(err)
	wantAsleep("after new input", false)
	check(graph.Archive{Saver: saver}.Rollback(ctx, checkpoint.Thread{ID: "t", Seq: sleeping.Seq, Status: sleeping.Status}, nil))
	wantAsleep("after a rollback", true)
}
