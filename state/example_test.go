package state_test

import (
	"context"
	"fmt"
	"log"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// Two nodes of one step write to the same channels. Their writes apply in the
// order of their names, whichever finishes first.
func Example() {
	topic := state.Value[string]("topic")
	notes := state.List[string]("notes")
	longest := state.Reduce("longest", func(cur, in int) int { return max(cur, in) })

	b := graph.New("research", topic, notes, longest)
	for _, source := range []string{"web", "archive"} {
		b.Node(source, func(_ context.Context, t *graph.Task) error {
			note := topic.Get(t) + " in the " + source
			notes.Append(t, note)
			longest.Add(t, len(note))
			return nil
		})
		b.Edge(graph.Start, source)
	}
	g, err := b.Compile(graph.Config{})
	if err != nil {
		log.Fatal(err)
	}
	snap, err := g.Invoke(context.Background(), graph.With(topic.Of("tides")), graph.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%q %d\n", notes.Get(snap), longest.Get(snap))
	// Output: ["tides in the archive" "tides in the web"] 20
}

func ExampleMap() {
	stock := state.Map[int]("stock")

	b := graph.New("shop", stock)
	b.Node("sell", func(_ context.Context, t *graph.Task) error {
		n, _ := stock.Get(t, "fruit/pear")
		stock.Put(t, "fruit/pear", n-1)
		stock.Delete(t, "fruit/fig")
		return nil
	})
	b.Edge(graph.Start, "sell")
	g, err := b.Compile(graph.Config{})
	if err != nil {
		log.Fatal(err)
	}
	in := graph.With(stock.Of("fruit/pear", 4), stock.Of("fruit/fig", 1), stock.Of("fruit/apple", 9), stock.Of("bread", 2))
	snap, err := g.Invoke(context.Background(), in, graph.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for key, n := range stock.Prefix(snap, "fruit/") {
		fmt.Println(key, n)
	}
	// Output:
	// fruit/apple 9
	// fruit/pear 3
}

// A message that has the id of an earlier one takes its place.
func ExampleMessagesChannel() {
	b := graph.New("redact", state.Messages)
	b.Node("redact", func(_ context.Context, t *graph.Task) error {
		first := state.Messages.Get(t)[0]
		first.Parts = []model.Part{model.Text("[removed]")}
		state.Messages.Add(t, first, model.Assistant("Please keep that to yourself."))
		return nil
	})
	b.Edge(graph.Start, "redact")
	g, err := b.Compile(graph.Config{})
	if err != nil {
		log.Fatal(err)
	}
	snap, err := g.Invoke(context.Background(), graph.With(state.Messages.Of(model.User("My PIN is 1234."))), graph.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, m := range state.Messages.Get(snap) {
		fmt.Printf("%s: %s\n", m.Role, m.Text())
	}
	// Output:
	// user: [removed]
	// assistant: Please keep that to yourself.
}
