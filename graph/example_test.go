package graph_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// A node loops until a route ends the run.
func Example() {
	round := state.Value[int]("round")
	notes := state.List[string]("notes")

	b := graph.New("review", round, notes)
	b.Node("draft", func(_ context.Context, t *graph.Task) error {
		round.Set(t, round.Get(t)+1)
		notes.Append(t, fmt.Sprint("draft ", round.Get(t)))
		return nil
	})
	b.Edge(graph.Start, "draft")
	b.Route("draft", func(s state.Reader) string {
		if round.Get(s) < 3 {
			return "draft"
		}
		return graph.End
	}, "draft", graph.End)
	g, err := b.Compile(graph.Config{})
	if err != nil {
		log.Fatal(err)
	}
	snap, err := g.Invoke(context.Background(), graph.With(), graph.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%q\n", notes.Get(snap))
	// Output: ["draft 1" "draft 2" "draft 3"]
}

func ExampleSend() {
	pages := state.List[string]("pages")
	page := state.Value[string]("page")
	words := state.Reduce("words", func(sum, n int) int { return sum + n })

	b := graph.New("wordcount", pages, page, words)
	b.Fanout(graph.Start, func(s state.Reader) (sends []graph.Target) {
		for _, p := range pages.Get(s) {
			sends = append(sends, graph.Send("count", page.Of(p)))
		}
		return sends
	}, "count")
	b.Node("count", func(_ context.Context, t *graph.Task) error {
		words.Add(t, len(strings.Fields(page.Get(t))))
		return nil
	})
	g, err := b.Compile(graph.Config{Concurrency: 8})
	if err != nil {
		log.Fatal(err)
	}
	snap, err := g.Invoke(context.Background(), graph.With(pages.Of("one two", "three four five")), graph.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(words.Get(snap))
	// Output: 5
}

// The node starts again once it is answered, and Durable keeps it from
// fetching a second quote.
func ExampleQuestion() {
	accept := graph.Question[int, bool]{Key: "accept"}

	b := graph.New("buy")
	b.Node("buy", func(ctx context.Context, t *graph.Task) error {
		price, err := graph.Durable(ctx, "quote", func(context.Context) (int, error) {
			fmt.Println("fetching a quote")
			return 120, nil
		})
		if err != nil {
			return err
		}
		ok, err := accept.Ask(t, price)
		if ok {
			fmt.Println("bought for", price)
		}
		return err
	})
	b.Edge(graph.Start, "buy")
	g, err := b.Compile(graph.Config{Checkpointer: new(checkpoint.Memory)})
	if err != nil {
		log.Fatal(err)
	}
	ctx, thread := context.Background(), graph.Options{Thread: "order-1"}
	snap, err := g.Invoke(ctx, graph.With(), thread)
	if err != nil {
		log.Fatal(err)
	}
	price, _ := accept.Read(snap.Interrupts[0])
	fmt.Println(snap.Status, "to ask about", price)

	if _, err := g.Invoke(ctx, graph.Resume(accept.Answer(snap.Interrupts[0].ID, true)), thread); err != nil {
		log.Fatal(err)
	}
	// Output:
	// fetching a quote
	// paused to ask about 120
	// bought for 120
}

func ExampleRetry() {
	b := graph.New("fetch")
	b.Node("fetch", func(_ context.Context, t *graph.Task) error {
		fmt.Println("attempt", t.Attempt())
		return errors.New("the server is down")
	}, graph.NodeOptions{
		Retry: graph.Retry{Attempts: 2, Initial: time.Millisecond},
		OnError: func(_ context.Context, _ *graph.Task, err error) error {
			fmt.Println("giving up:", err)
			return nil
		},
	})
	b.Edge(graph.Start, "fetch")
	g, err := b.Compile(graph.Config{})
	if err != nil {
		log.Fatal(err)
	}
	snap, err := g.Invoke(context.Background(), graph.With(), graph.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(snap.Status)
	// Output:
	// attempt 1
	// attempt 2
	// giving up: the server is down
	// done
}

func ExampleGraph_Stream() {
	status := state.Value[string]("status")

	b := graph.New("upload", status)
	b.Node("upload", func(_ context.Context, t *graph.Task) error {
		t.Progress("half way")
		status.Set(t, "uploaded")
		return nil
	})
	b.Edge(graph.Start, "upload")
	g, err := b.Compile(graph.Config{})
	if err != nil {
		log.Fatal(err)
	}
	opts := graph.Options{Events: graph.EventProgress | graph.EventUpdate}
	for e, err := range g.Stream(context.Background(), graph.With(), opts) {
		if err != nil {
			log.Fatal(err)
		}
		switch e.Kind {
		case graph.EventProgress:
			fmt.Println(e.Node, "is", e.Progress)
		case graph.EventUpdate:
			fmt.Println(e.Node, "wrote", status.Get(e.Update))
		case graph.EventEnd:
			fmt.Println(e.State.Status)
		}
	}
	// Output:
	// upload is half way
	// upload wrote uploaded
	// done
}

// A breakpoint stops the run so that its state can be corrected.
func ExampleGraph_Update() {
	to := state.Value[string]("to")

	b := graph.New("mail", to)
	b.Node("send", func(_ context.Context, t *graph.Task) error {
		fmt.Println("sent to", to.Get(t))
		return nil
	})
	b.Edge(graph.Start, "send")
	g, err := b.Compile(graph.Config{Checkpointer: new(checkpoint.Memory), PauseBefore: []string{"send"}})
	if err != nil {
		log.Fatal(err)
	}
	ctx, thread := context.Background(), graph.Options{Thread: "mail-1"}
	snap, err := g.Invoke(ctx, graph.With(to.Of("everyone")), thread)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(snap.Status, "before", snap.Next())

	if _, err := g.Update(ctx, thread, to.Of("the team")); err != nil {
		log.Fatal(err)
	}
	if _, err := g.Invoke(ctx, graph.Resume(), thread); err != nil {
		log.Fatal(err)
	}
	// Output:
	// paused before [send]
	// sent to the team
}
