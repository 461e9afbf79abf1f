// Fork gives one brief to an isolated subagent and to a fork. Only the fork has
// the conversation so far. The models are scripted.
package main

import (
	"context"
	"fmt"
	"log"
	"regexp"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
)

func run(ctx context.Context) error {
	// This model can name the release only if a message of its request does.
	writer := modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		for _, m := range req.Messages {
			if version := regexp.MustCompile(`v\d+\.\d+`).FindString(m.Text()); version != "" {
				return model.Assistant("Release " + version + " is out."), nil
			}
		}
		return model.Assistant("Which release?"), nil
	})
	isolated := deepagent.TaskCall("stranger", "Announce the release.")
	fork := deepagent.TaskCall("twin", "Announce the release.")
	isolated.ID = "isolated"
	fork.ID = "fork"
	lead, err := deepagent.New(deepagent.Config{
		SystemPrompt: "You manage releases.",
		Model: modeltest.Script(
			model.Assistant("", isolated, fork),
			model.Assistant("Done."),
		),
		SubAgents: []deepagent.SubAgent{
			{Name: "stranger", Description: "Writes from a full brief.", SystemPrompt: "You write announcements.", Model: writer},
			{Name: "twin", Description: "Writes about what was discussed.", Mode: compiled.Fork, Model: writer},
		},
	})
	if err != nil {
		return err
	}
	snap, err := lead.Invoke(ctx, agent.Ask("We have just tagged v2.4."), graph.Options{})
	if err != nil {
		return err
	}
	for _, m := range state.Messages.Get(snap) {
		if m.Role == model.RoleTool {
			fmt.Printf("%s: %s\n", m.CallID, m.Text())
		}
	}
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
