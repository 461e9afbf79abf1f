package bolt_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
)

func Example() {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	must(err)
	path := filepath.Join(dir, "runs.db")

	db, err := bolt.Open(path)
	must(err)
	claim, err := db.Claim(ctx, "ticket-7", checkpoint.Token{})
	must(err)
	must(claim.Write(ctx, checkpoint.Batch{Status: checkpoint.Paused}))
	must(errors.Join(claim.Release(ctx), db.Close()))

	// Later, perhaps in another process.
	db, err = bolt.OpenReadOnly(path)
	must(err)
	for thread, err := range db.Threads(ctx, checkpoint.Query{Status: checkpoint.Paused}) {
		must(err)
		fmt.Println(thread.ID, thread.Status)
	}
	must(errors.Join(db.Close(), os.RemoveAll(dir)))
	// Output: ticket-7 paused
}
