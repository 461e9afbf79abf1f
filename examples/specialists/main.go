// Specialists has a planner brief three declared subagents at once. Each has
// its own prompt and tool, and sees only its brief. The models are scripted.
package main

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/tool"
)

type query struct {
	City string `json:"city"`
}

// specialist declares a subagent that looks a city up in a table of facts.
func specialist(name, description string, facts map[string]string) deepagent.SubAgent {
	lookup := tool.New("lookup", description, func(_ context.Context, q query) (string, error) {
		if fact, ok := facts[q.City]; ok {
			return fact, nil
		}
		return "", fmt.Errorf("nothing is known of %q", q.City)
	})
	return deepagent.SubAgent{
		Name:         name,
		Description:  description, // The planner chooses by this.
		SystemPrompt: "You know about " + name + ". Look the city up, and answer in one line.",
		Tools:        []tool.Tool{lookup},
		Model:        callThenReport(modeltest.Call("lookup", `{"city":"Porto"}`)), // With nil, it would use the planner's.
	}
}

func run(ctx context.Context) error {
	planner, err := deepagent.New(deepagent.Config{
		SystemPrompt: "You plan trips. Ask the specialists together, then sum up.",
		Model: callThenReport(
			deepagent.TaskCall("trains", "Find a train to Porto."),
			deepagent.TaskCall("hotels", "Find a room in Porto."),
			deepagent.TaskCall("weather", "Get the forecast for Porto."),
		),
		SubAgents: []deepagent.SubAgent{
			specialist("trains", "Finds trains to a city.", map[string]string{"Porto": "The 09:30 arrives at 12:20."}),
			specialist("hotels", "Finds rooms in a city.", map[string]string{"Porto": "A room by the river costs 85."}),
			specialist("weather", "Gives a city's forecast.", map[string]string{"Porto": "Expect rain after noon."}),
		},
	})
	if err != nil {
		return err
	}
	snap, err := planner.Invoke(ctx, agent.Ask("Plan a day in Porto."), graph.Options{})
	if err != nil {
		return err
	}
	fmt.Println(agent.Answer(snap))
	fmt.Printf("model calls: %d in all, %d by trains\n", snap.Usage.Total().Calls, snap.Usage["trains"].Calls)
	return nil
}

// callThenReport is a model that makes the calls, then repeats their results.
func callThenReport(calls ...model.Call) model.Model {
	return modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		if len(req.Messages) == 1 {
			return model.Assistant("", calls...), nil
		}
		var results []string
		for _, m := range req.Messages[2:] {
			results = append(results, m.Text())
		}
		return model.Assistant(strings.Join(results, "\n")), nil
	})
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
