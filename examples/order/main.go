// Order waits for a payment, reminds the customer after a day, and cancels after a
// week. It needs no model. Its orders are in a file, so they outlive the program.
//
// So that there is something to see, a day lasts one second here, unless -day says otherwise.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

type payment struct {
	Cents int `json:"cents"`
}

var (
	paid    = graph.Signal[payment]{Name: "paid", AdminOnly: true}
	journal = state.List[string]("journal")
)

// awaitPayment returns a node that goes to "ship" if the payment comes in time, and
// otherwise to the given node.
func awaitPayment(timeout time.Duration, otherwise string) func(context.Context, *graph.Task) error {
	return func(ctx context.Context, t *graph.Task) error {
		p, err := paid.WaitFor(ctx, timeout)
		if errors.Is(err, graph.ErrExpired) {
			t.Goto(otherwise)
			return nil
		}
		if err != nil {
			return err
		}
		journal.Append(t, fmt.Sprintf("paid %d cents", p.Cents))
		t.Goto("ship")
		return nil
	}
}

// record returns a node that stands for real work, such as sending mail.
func record(entry string) func(context.Context, *graph.Task) error {
	return func(_ context.Context, t *graph.Task) error {
		journal.Append(t, entry)
		return nil
	}
}

func newGraph(db checkpoint.Saver, day time.Duration) (*graph.Graph, error) {
	b := graph.New("order", journal)
	b.Node("wait", awaitPayment(day, "remind"), graph.NodeOptions{Goto: []string{"ship", "remind"}})
	b.Node("remind", record("reminded"))
	b.Node("wait_longer", awaitPayment(6*day, "cancel"), graph.NodeOptions{Goto: []string{"ship", "cancel"}})
	b.Node("ship", record("shipped"))
	b.Node("cancel", record("cancelled"))
	b.Edge(graph.Start, "wait")
	b.Edge("remind", "wait_longer")
	return b.Compile(graph.Config{Checkpointer: db, Signals: []graph.AnySignal{paid}})
}

// run places three orders, of which one is paid at once, one on the third day and one
// never. Their ids make it safe to repeat, so after a kill it goes on where it was.
func run(ctx context.Context, db checkpoint.Saver, day time.Duration, show func(order string, journal []string)) (err error) {
	g, err := newGraph(db, day)
	if err != nil {
		return err
	}
	q, err := queue.New(queue.Config{Graphs: map[string]*graph.Graph{"order": g}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, q.Shutdown(ctx)) }()

	orders := []string{"prompt", "late", "unpaid"}
	for _, order := range orders {
		_, err := q.Submit(ctx, queue.Request{Graph: "order", ID: "placed", Options: graph.Options{Thread: order}})
		if err != nil {
			return err
		}
	}
	if err := q.Signal(ctx, "prompt", paid.Of("charge-1", payment{Cents: 1200})); err != nil {
		return err
	}
	time.Sleep(2 * day)
	if err := q.Signal(ctx, "late", paid.Of("charge-2", payment{Cents: 4850})); err != nil {
		return err
	}
	for _, order := range orders {
		snap, err := q.Wait(ctx, order, "placed")
		if err != nil {
			return err
		}
		show(order, journal.Get(snap))
	}
	return nil
}

func main() {
	day := flag.Duration("day", time.Second, "how long a day lasts")
	path := flag.String("db", "orders.db", "the `file` that holds the orders")
	flag.Parse()
	db, err := bolt.Open(*path)
	if err != nil {
		log.Fatal(err)
	}
	err = run(context.Background(), db, *day, func(order string, journal []string) { fmt.Printf("%s: %q\n", order, journal) })
	if err := errors.Join(err, db.Close()); err != nil {
		log.Fatal(err)
	}
}
