// Pipeline is a workflow with no model. It prices an order's lines in parallel,
// adds them up, and pauses for approval if the total is large.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// A Line is part of an order.
type Line struct {
	Item  string
	Count int
}

var prices = map[string]int{"desk": 240, "chair": 90, "lamp": 25}

var (
	order   = state.List[Line]("order").PerRun()
	costs   = state.List[int]("costs")
	outcome = state.Value[string]("outcome")

	approve = graph.Question[int, bool]{Key: "approve"} // It shows a total, and takes a yes or no.
)

func price(_ context.Context, l Line) (int, error) {
	each, ok := prices[l.Item]
	if !ok {
		return 0, errors.New("it has no price") // The run's error names the line.
	}
	return each * l.Count, nil
}

func review(_ context.Context, t *graph.Task) error {
	total := 0
	for _, cost := range costs.Get(t) {
		total += cost
	}
	outcome.Set(t, fmt.Sprint("bought for ", total))
	if total <= 500 {
		return nil
	}
	ok, err := approve.Ask(t, total) // The run pauses, and the node starts again once it is answered.
	if !ok {
		outcome.Set(t, "declined")
	}
	return err
}

func run(ctx context.Context) error {
	b := graph.New("purchase", order, costs, outcome)
	graph.Map(b, "price", order, costs, price, graph.NodeOptions{Concurrency: 4})
	b.Node("review", review)
	b.Edge(graph.Start, "price")
	b.Edge("price", "review")

	// With bolt.Open in place of Memory, another process could give the answer.
	g, err := b.Compile(graph.Config{Checkpointer: new(checkpoint.Memory)})
	if err != nil {
		return err
	}
	thread := graph.Options{Thread: "order-1"}
	snap, err := g.Invoke(ctx, graph.With(order.Of(Line{"desk", 2}, Line{"chair", 4}, Line{"lamp", 2})), thread)
	if err != nil {
		return err
	}
	for _, in := range snap.Interrupts {
		amount, _ := approve.Read(in)
		fmt.Printf("%s at %s: spend %d?\n", snap.Status, in.Node, amount)
		snap, err = g.Invoke(ctx, graph.Resume(approve.Answer(in.ID, true)), thread)
		if err != nil {
			return err
		}
	}
	fmt.Printf("%s: %s\n", snap.Status, outcome.Get(snap))
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
