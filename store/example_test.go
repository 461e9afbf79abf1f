package store_test

import (
	"context"
	"fmt"
	"log"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/store"
)

func Example() {
	type Profile struct{ Visits int }
	profiles := store.User[Profile]("profile")

	b := graph.New("greeter")
	b.Node("count", func(ctx context.Context, _ *graph.Task) error {
		return profiles.Update(ctx, "main", func(p *Profile) error {
			p.Visits++
			return nil
		}, store.Options{})
	})
	b.Edge(graph.Start, "count")
	db := new(checkpoint.Memory)
	g, err := b.Compile(graph.Config{Checkpointer: db, NeedsStore: true})
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	for _, thread := range []string{"monday", "tuesday"} {
		if _, err := g.Invoke(ctx, graph.With(), graph.Options{Thread: thread, Principal: "ana"}); err != nil {
			log.Fatal(err)
		}
	}
	item, err := profiles.In(db).For("ana").Get(ctx, "main")
	fmt.Println(item.Namespace, item.Value.Visits, err)
	// Output: [users ana profile] 2 <nil>
}
