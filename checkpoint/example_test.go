package checkpoint_test

import (
	"context"
	"fmt"
	"log"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

func Example() {
	ctx := context.Background()
	saver := new(checkpoint.Memory)

	first, err := saver.Claim(ctx, "ticket-7", checkpoint.Token{})
	if err != nil {
		log.Fatal(err)
	}
	err = first.Write(ctx, checkpoint.Batch{
		Append: []checkpoint.Record{{Seq: 1, Data: []byte("asked")}, {Seq: 2, Data: []byte("answered")}},
	})
	if err != nil {
		log.Fatal(err)
	}
	for r, err := range saver.Read(ctx, "ticket-7", "", 0) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%d %s\n", r.Seq, r.Data)
	}

	// After a takeover, the first holder can save nothing.
	if _, err := saver.Claim(ctx, "ticket-7", checkpoint.Token{Generation: 1}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(first.Write(ctx, checkpoint.Batch{Status: checkpoint.Failed}))
	// Output:
	// 2 answered
	// 1 asked
	// thread "ticket-7": the claim on the thread is lost
}
