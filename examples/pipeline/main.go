// Pipeline is a workflow with no model. It prices an order's lines in parallel,
// adds them up, and pauses for approval if the total is large.
package main

import (
	"context"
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
	order   = state.List[Line]("order")
	line    = state.Value[Line]("line") // This is the argument of a Send.
	total   = state.Reduce("total", func(sum, n int) int { return sum + n })
	outcome = state.Value[string]("outcome")

	approve = graph.Question[int, bool]{Key: "approve"} // It shows a total, and takes a yes or no.
)

func build(saver checkpoint.Saver) (*graph.Graph, error) {
	b := graph.New("purchase", order, line, total, outcome)
	b.Fanout(graph.Start, func(s state.Reader) (sends []graph.Target) {
		for _, l := range order.Get(s) {
			sends = append(sends, graph.Send("price", line.Of(l)))
		}
		return sends
	}, "price")
	b.Node("price", func(_ context.Context, t *graph.Task) error {
		l := line.Get(t)
		price, ok := prices[l.Item]
		if !ok {
			return fmt.Errorf("no price for %q", l.Item)
		}
		total.Add(t, price*l.Count)
		return nil
	})
	b.Edge("price", "review") // The review runs once, when all the lines are priced.
	b.Node("review", func(_ context.Context, t *graph.Task) error {
		if total.Get(t) > 500 {
			ok, err := approve.Ask(t, total.Get(t))
			if err != nil {
				return err // The run pauses, and the node starts again once it is answered.
			}
			if !ok {
				outcome.Set(t, "declined")
				return nil
			}
		}
		t.Goto("buy")
		return nil
	}, graph.NodeOptions{Goto: []string{"buy", graph.End}})
	b.Node("buy", func(_ context.Context, t *graph.Task) error {
		outcome.Set(t, fmt.Sprint("bought for ", total.Get(t)))
		return nil
	})
	return b.Compile(graph.Config{Checkpointer: saver, Concurrency: 4})
}

func run(ctx context.Context) error {
	// With bolt.Open in place of Memory, another process could give the answer.
	g, err := build(new(checkpoint.Memory))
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
