// Prebuilt uses a finished agent as a compiled subagent. It keeps its own model,
// tools and gate, and its pause rises to the caller. The models are scripted.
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
	"github.com/deepgraph-go/deepgraph/tool"
)

type order struct {
	Number int `json:"number"`
}

// newBilling could come from another package: it knows nothing of its caller.
func newBilling() (*graph.Graph, error) {
	refund := tool.New("refund", "Refund an order.", func(_ context.Context, o order) (string, error) {
		return fmt.Sprintf("Order %d is refunded.", o.Number), nil
	})
	return agent.New(agent.Config{
		Model:       callThenReport(modeltest.Call("refund", `{"number":7}`)),
		Tools:       []tool.Tool{refund},
		InterruptOn: agent.Gate("refund"),
	})
}

func run(ctx context.Context) error {
	billing, err := newBilling()
	if err != nil {
		return err
	}
	support, err := deepagent.New(deepagent.Config{
		Name:  "support",
		Model: callThenReport(deepagent.TaskCall("billing", "Refund order 7.")),
		CompiledSubAgents: []compiled.SubAgent{
			{Name: "billing", Description: "Handles refunds.", Runnable: compiled.Graph(billing)},
		},
		Checkpointer: new(checkpoint.Memory), // The billing subagent is saved here too.
	})
	if err != nil {
		return err
	}
	thread := graph.Options{Thread: "ticket-7"}
	snap, err := support.Invoke(ctx, agent.Ask("Order 7 arrived broken."), thread)
	if err != nil {
		return err
	}
	for _, a := range agent.Approvals(snap) {
		fmt.Printf("%s → %s asks to call %s %s\n", a.Chain[0].Agent, a.Agent, a.Tool, a.Args)
		snap, err = support.Invoke(ctx, graph.Resume(a.Approve()), thread)
		if err != nil {
			return err
		}
	}
	fmt.Println(agent.Answer(snap))
	return nil
}

// callThenReport is a model that makes one call, then repeats its result.
func callThenReport(call model.Call) model.Model {
	return modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		if last := req.Messages[len(req.Messages)-1]; last.Role == model.RoleTool {
			return model.Assistant(last.Text()), nil
		}
		return model.Assistant("", call), nil
	})
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
