//go:build e2e

package page

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

type payment struct {
	Cents int `json:"cents" jsonschema:"minimum=1"`
}

var (
	customer = state.Value[string]("customer")
	quantity = state.Value[int]("quantity")
	total    = state.Value[int]("total").ReadOnly()
	notes    = state.List[string]("notes").ReadOnly()

	paid    = graph.Signal[payment]{Name: "paid"}
	waived  = graph.Signal[bool]{Name: "waived", AdminOnly: true}
	signOff = graph.Question[string, bool]{Key: "sign_off"}
	shop    = graph.Context[string]()
)

func noting(text string) func(context.Context, *graph.Task) error {
	return func(_ context.Context, t *graph.Task) error {
		notes.Append(t, text)
		return nil
	}
}

func review() (*graph.Graph, error) {
	b := graph.New("review", total, notes)
	b.Node("score", noting("The risk is low."))
	b.Node("sign_off", func(_ context.Context, t *graph.Task) error {
		_, err := signOff.Ask(t, fmt.Sprintf("Accept an order of %d cents?", total.Get(t)))
		return err
	})
	b.Edge(graph.Start, "score")
	b.Edge("score", "sign_off")
	return b.Compile(graph.Config{})
}

// order is a workflow with no messages. It has a route, a join, a subgraph, a loop and a signal.
func (w *world) order(saver checkpoint.Saver) (*graph.Graph, error) {
	inner, err := review()
	if err != nil {
		return nil, err
	}
	b := graph.New("order", customer, quantity, total, notes)
	b.Node("validate", noting("The order is complete."))
	b.Node("decline", noting("There is nothing to sell."))
	b.Node("reserve", noting("The stock is reserved."))
	b.Node("price", func(_ context.Context, t *graph.Task) error {
		total.Set(t, 450*quantity.Get(t))
		return nil
	})
	b.Subgraph("review", inner)
	b.Node("await_payment", awaitPayment, graph.NodeOptions{Goto: []string{"remind", "ship"}})
	b.Node("remind", noting("A reminder was sent."))
	b.Node("ship", w.ship)

	b.Edge(graph.Start, "validate")
	b.Fanout("validate", func(r state.Reader) []graph.Target {
		if quantity.Get(r) == 0 {
			return []graph.Target{graph.Goto("decline")}
		}
		return []graph.Target{graph.Goto("price"), graph.Goto("reserve")}
	}, "decline", "price", "reserve")
	b.Join([]string{"price", "reserve"}, "review")
	b.Edge("review", "await_payment")
	b.Edge("remind", "await_payment")
	return b.Compile(graph.Config{Checkpointer: saver, Signals: []graph.AnySignal{paid, waived}})
}

func awaitPayment(ctx context.Context, t *graph.Task) error {
	_, err := paid.WaitFor(ctx, 72*time.Hour)
	if errors.Is(err, graph.ErrExpired) {
		t.Goto("remind")
		return nil
	}
	t.Goto("ship")
	return err
}

// ship fails the first time for the customer "flaky".
func (w *world) ship(ctx context.Context, t *graph.Task) error {
	if customer.Get(t) == "flaky" && !slices.Contains(w.effectsSoFar(), "refused") {
		w.record("refused")
		return errors.New("the carrier refused the parcel")
	}
	from, _ := shop.From(ctx) // A run need not have one.
	w.record(fmt.Sprintf("ship %d to %s from %q", quantity.Get(t), customer.Get(t), from))
	return nil
}
