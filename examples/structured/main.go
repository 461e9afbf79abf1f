// Structured has an agent answer with a Go type. The scripted model's first
// answer misses the schema, so it is shown the mistake and asked again.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
)

// A Triage is the agent's answer. A subagent's ResponseFormat works the same
// way, and its parent reads the JSON.
type Triage struct {
	Team     string `json:"team" jsonschema:"enum=billing,enum=shipping"`
	Priority int    `json:"priority" jsonschema:"minimum=1,maximum=3"`
}

func run(ctx context.Context) error {
	g, err := deepagent.New(deepagent.Config{
		SystemPrompt:   "You triage tickets.",
		ResponseFormat: agent.FormatOf[Triage](),
		Model: modeltest.Script(
			model.Assistant("", modeltest.Call("final_answer", `{"team":"billing","priority":9}`)),
			model.Assistant("", modeltest.Call("final_answer", `{"team":"billing","priority":3}`)),
		),
	})
	if err != nil {
		return err
	}
	snap, err := g.Invoke(ctx, agent.Ask("I was charged twice."), graph.Options{})
	if err != nil {
		return err
	}
	mistakes := 0
	for _, m := range state.Messages.Get(snap) {
		if m.IsError {
			mistakes++
		}
	}
	triage, err := agent.Response[Triage](snap)
	if err != nil {
		return err
	}
	fmt.Printf("%+v after %d mistake\n", triage, mistakes)
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
