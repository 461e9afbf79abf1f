package postgres_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/postgres"
)

// Give the DB to a graph or an agent as its Checkpointer. Any process can then
// find the threads that wait, and resume them.
func Example() {
	ctx := context.Background()
	db, err := postgres.Open(ctx, os.Getenv("DATABASE_URL")) // postgres://app@db.internal/agents
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = db.Close() }()

	for thread, err := range db.Threads(ctx, checkpoint.Query{Status: checkpoint.Paused}) {
		if err != nil {
			log.Print(err)
			continue
		}
		fmt.Println(thread.ID, "has waited since", thread.Updated)
	}
}
