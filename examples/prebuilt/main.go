// Prebuilt makes a finished workflow a subagent in one call, by naming its input and its
// output. The agent asks its user a question before it delegates. The model is scripted.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
)

var orders, receipt = state.Value[[]int]("orders"), state.Value[string]("receipt")

// newBilling could come from another package: it knows nothing of agents or messages.
func newBilling() (*graph.Graph, error) {
	b := graph.New("billing", orders, receipt)
	b.Node("refund", func(_ context.Context, t *graph.Task) error {
		receipt.Set(t, fmt.Sprint("Refunded the orders ", orders.Get(t)))
		return nil
	})
	b.Edge(graph.Start, "refund")
	return b.Compile(graph.Config{})
}

func run(ctx context.Context) error {
	billing, err := newBilling()
	if err != nil {
		return err
	}
	support, err := deepagent.New(deepagent.Config{
		Model: modeltest.Script(
			model.Assistant("", modeltest.Call("ask_user", `{"question":"Refund order 8 too?","choices":["Yes","No"]}`)),
			model.Assistant("", deepagent.TaskCall("billing", "[7, 8]")),
			model.Assistant("Both are refunded."),
		),
		CompiledSubAgents: []compiled.SubAgent{{Name: "billing", Description: "Refunds orders.", Runnable: compiled.Typed(billing, orders, receipt)}},
		Middleware:        []agent.Middleware{agent.AskUser(agent.AskUserConfig{})},
		Checkpointer:      new(checkpoint.Memory), // The billing subagent is saved here too.
	})
	if err != nil {
		return err
	}
	thread := graph.Options{Thread: "ticket-7"}
	snap, err := support.Invoke(ctx, agent.Ask("Order 7 arrived broken."), thread)
	if err != nil {
		return err
	}
	question := agent.Questions(snap)[0]
	fmt.Println("The agent asks:", question.Text, question.Choices)
	snap, err = support.Invoke(ctx, graph.Resume(question.Answer("Yes")), thread)
	if err != nil {
		return err
	}
	fmt.Println("Billing reports:", state.Messages.Get(snap)[4].Text())
	fmt.Println(agent.Answer(snap))
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
