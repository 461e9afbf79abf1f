package queue_test

import (
	"context"
	"fmt"
	"log"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

func Example() {
	ctx := context.Background()
	name, greeting := state.Value[string]("name"), state.Value[string]("greeting")
	b := graph.New("greet", name, greeting)
	b.Node("write", func(_ context.Context, t *graph.Task) error {
		greeting.Set(t, "Hello, "+name.Get(t))
		return nil
	})
	b.Edge(graph.Start, "write")
	g, err := b.Compile(graph.Config{Checkpointer: new(checkpoint.Memory)})
	if err != nil {
		log.Fatal(err)
	}

	q, err := queue.New(queue.Config{Graphs: map[string]*graph.Graph{"greet": g}})
	if err != nil {
		log.Fatal(err)
	}
	run, err := q.Submit(ctx, queue.Request{Graph: "greet", Input: graph.With(name.Of("world")), Options: graph.Options{Thread: "t"}})
	if err != nil {
		log.Fatal(err)
	}
	snap, err := q.Wait(ctx, run.Thread, run.ID)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(greeting.Get(snap), q.Shutdown(ctx))
	// Output: Hello, world <nil>
}
