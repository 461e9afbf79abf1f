// Timetravel runs a graph, reads its history, and forks it from an earlier
// checkpoint with one value changed.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

var (
	price    = state.Value[int]("price")
	discount = state.Value[int]("discount") // This is a percentage.
	bill     = state.Value[int]("bill")
)

func run(ctx context.Context) error {
	b := graph.New("checkout", price, discount, bill)
	b.Node("offer", func(_ context.Context, t *graph.Task) error {
		discount.Set(t, 10)
		return nil
	})
	b.Node("charge", func(_ context.Context, t *graph.Task) error {
		bill.Set(t, price.Get(t)*(100-discount.Get(t))/100)
		return nil
	})
	b.Edge(graph.Start, "offer")
	b.Edge("offer", "charge")
	g, err := b.Compile(graph.Config{Checkpointer: new(checkpoint.Memory)})
	if err != nil {
		return err
	}
	thread := graph.Options{Thread: "cart-1"}
	first, err := g.Invoke(ctx, graph.With(price.Of(200)), thread)
	if err != nil {
		return err
	}
	fmt.Println("billed", bill.Get(first))

	// An update at an old checkpoint forks it, and Resume runs the new branch.
	beforeCharge := graph.Options{Thread: thread.Thread, Checkpoint: first.Parent}
	if _, err := g.Update(ctx, beforeCharge, discount.Of(25)); err != nil {
		return err
	}
	second, err := g.Invoke(ctx, graph.Resume(), thread)
	if err != nil {
		return err
	}
	fmt.Println("with a larger discount, billed", bill.Get(second))

	fmt.Println("both branches, newest first:")
	for snap, err := range g.History(ctx, thread) {
		if err != nil {
			return err
		}
		fmt.Printf("  step %d (%s): discount %d, bill %d, next %v\n", snap.Step, snap.Source, discount.Get(snap), bill.Get(snap), snap.Next())
	}
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
