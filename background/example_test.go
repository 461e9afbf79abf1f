package background_test

import (
	"context"
	"fmt"
	"log"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/background"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
)

// A plain agent starts a function in the background, and is told when that has ended.
func ExampleLocal() {
	count := compiled.SubAgent{
		Name: "count", Description: "Counts the stock.",
		Runnable: compiled.Func(func(context.Context, compiled.Request) (compiled.Result, error) {
			return compiled.Text("There are 12."), nil
		}),
	}
	told := make(chan struct{})
	m := modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		if len(req.Messages) == 1 {
			return model.Assistant("", modeltest.Call(background.StartTool, `{"subagent_type":"count","description":"Count."}`)), nil
		}
		if background.Ended(req.Messages[len(req.Messages)-1]) != "" {
			close(told)
		}
		return model.Assistant("Noted."), nil
	})
	tools := background.New(background.Local(count, background.Options{}))
	g, err := agent.New(agent.Config{Model: m, Middleware: []agent.Middleware{tools}, Checkpointer: new(checkpoint.Memory)})
	if err != nil {
		log.Fatal(err)
	}
	q, err := queue.New(queue.Config{Graphs: map[string]*graph.Graph{"shop": g}})
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	_, err = q.Submit(ctx, queue.Request{Graph: "shop", Input: agent.Ask("How many are left?"), Options: graph.Options{Thread: "t"}})
	if err != nil {
		log.Fatal(err)
	}
	<-told
	fmt.Println("The agent has the report.")
	if err := q.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: The agent has the report.
}
