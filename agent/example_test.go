package agent_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

func Example() {
	type sum struct{ A, B int }
	add := tool.New("add", "Add two numbers.", func(_ context.Context, in sum) (int, error) { return in.A + in.B, nil })

	g, err := agent.New(agent.Config{
		Model: modeltest.Script( // or model.Named("provider:name")
			model.Assistant("I will add them.", modeltest.Call("add", `{"A":19,"B":23}`)),
			model.Assistant("It is 42."),
		),
		Tools: []tool.Tool{add},
	})
	if err != nil {
		log.Fatal(err)
	}
	snap, err := g.Invoke(context.Background(), agent.Ask("What is 19 + 23?"), graph.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, m := range state.Messages.Get(snap) {
		fmt.Printf("%s: %s\n", m.Role, m.Text())
	}
	// Output:
	// user: What is 19 + 23?
	// assistant: I will add them.
	// tool: 42
	// assistant: It is 42.
}

// A reviewer lowers the amount before the tool runs.
func ExampleApproval() {
	type payment struct {
		Amount int `json:"amount"`
	}
	pay := tool.New("pay", "Pay an invoice.", func(_ context.Context, in payment) (string, error) {
		fmt.Println("paid", in.Amount)
		return "Paid.", nil
	})
	g, err := agent.New(agent.Config{
		Model:        modeltest.Script(model.Assistant("", modeltest.Call("pay", `{"amount":900}`)), model.Assistant("Done.")),
		Tools:        []tool.Tool{pay},
		InterruptOn:  agent.Gate("pay"),
		Checkpointer: new(checkpoint.Memory),
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx, thread := context.Background(), graph.Options{Thread: "invoice-1"}
	snap, err := g.Invoke(ctx, agent.Ask("Pay the invoice."), thread)
	if err != nil {
		log.Fatal(err)
	}
	for _, a := range agent.Approvals(snap) {
		fmt.Printf("asked to %s %s\n", a.Tool, a.Args)
		if _, err := g.Invoke(ctx, graph.Resume(a.Edit(json.RawMessage(`{"amount":90}`))), thread); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// asked to pay {"amount":900}
	// paid 90
}

func ExampleMiddleware() {
	audit := agent.Middleware{
		Tool: func(ctx context.Context, call agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
			res, err := next(ctx, call)
			fmt.Printf("%s gave %q\n", call.Name, res.Text())
			return res, err
		},
	}
	ping := tool.New("ping", "Check the server.", func(context.Context, struct{}) (string, error) { return "pong", nil })
	g, err := agent.New(agent.Config{
		Model:      modeltest.Script(model.Assistant("", modeltest.Call("ping", `{}`)), model.Assistant("It is up.")),
		Tools:      []tool.Tool{ping},
		Middleware: []agent.Middleware{audit},
	})
	if err != nil {
		log.Fatal(err)
	}
	snap, err := g.Invoke(context.Background(), agent.Ask("Is the server up?"), graph.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(agent.Answer(snap))
	// Output:
	// ping gave "pong"
	// It is up.
}

func ExampleResponse() {
	type verdict struct {
		Spam bool `json:"spam"`
	}
	g, err := agent.New(agent.Config{
		Model:          modeltest.Script(model.Assistant("", modeltest.Call("final_answer", `{"spam":true}`))),
		ResponseFormat: agent.FormatOf[verdict](),
	})
	if err != nil {
		log.Fatal(err)
	}
	snap, err := g.Invoke(context.Background(), agent.Ask("You have won a prize!"), graph.Options{})
	if err != nil {
		log.Fatal(err)
	}
	v, err := agent.Response[verdict](snap)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(v.Spam)
	// Output: true
}
