package deepagent_test

import (
	"context"
	"fmt"
	"log"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/tool"
)

// A subagent's call waits for approval, and the run then continues inside it.
func Example() {
	type order struct {
		Number int `json:"number"`
	}
	refund := tool.New("refund", "Refund an order.", func(_ context.Context, o order) (string, error) {
		fmt.Println("refunded order", o.Number)
		return "Refunded.", nil
	})
	g, err := deepagent.New(deepagent.Config{
		Model: modeltest.Script( // or model.Named("provider:name")
			model.Assistant("", deepagent.TaskCall("billing", "Refund order 7.")),
			model.Assistant("Your money is on its way."),
		),
		SubAgents: []deepagent.SubAgent{{
			Name:         "billing",
			Description:  "Handles refunds.",
			SystemPrompt: "You refund orders.",
			Model:        modeltest.Script(model.Assistant("", modeltest.Call("refund", `{"number":7}`)), model.Assistant("Done.")),
			Tools:        []tool.Tool{refund},
			InterruptOn:  agent.Gate("refund"),
		}},
		Checkpointer: new(checkpoint.Memory), // or a file, from bolt.Open
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx, thread := context.Background(), graph.Options{Thread: "ticket-7"}
	snap, err := g.Invoke(ctx, agent.Ask("Order 7 arrived broken."), thread)
	if err != nil {
		log.Fatal(err)
	}
	for _, a := range agent.Approvals(snap) {
		fmt.Printf("%s asks to %s %s\n", a.Agent, a.Tool, a.Args)
		snap, err = g.Invoke(ctx, graph.Resume(a.Approve()), thread)
		if err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(agent.Answer(snap))
	// Output:
	// billing asks to refund {"number":7}
	// refunded order 7
	// Your money is on its way.
}

// By default the agent's files are part of its state.
func Example_files() {
	g, err := deepagent.New(deepagent.Config{
		Model: modeltest.Script(
			model.Assistant("", modeltest.Call("edit_file", `{"file_path":"/note.txt","old_string":"Monday","new_string":"Friday"}`)),
			model.Assistant("Moved."),
		),
	})
	if err != nil {
		log.Fatal(err)
	}
	in := agent.Ask("Move the meeting to Friday.").With(files.Channel.Of("/note.txt", "We meet on Monday."))
	snap, err := g.Invoke(context.Background(), in, graph.Options{})
	if err != nil {
		log.Fatal(err)
	}
	note, _ := files.Channel.Get(snap, "/note.txt")
	fmt.Println(note)
	// Output: We meet on Friday.
}

func ExampleDescribe() {
	search := tool.New("search", "Search the web.", func(context.Context, struct{}) (string, error) { return "", nil })
	outlines, err := deepagent.Describe(deepagent.Config{
		Name:  "lead",
		Model: modeltest.Script(),
		Tools: []tool.Tool{search},
		SubAgents: []deepagent.SubAgent{
			{Name: "editor", Description: "Edits drafts.", SystemPrompt: "You edit.", Tools: []tool.Tool{}},
		},
		Profile: deepagent.Profile{ExcludedTools: []string{"ls", "glob", "grep", "delete", "write_file"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, o := range outlines {
		fmt.Println(o.Name, o.Tools)
	}
	// Output:
	// lead [search read_file edit_file task]
	// general-purpose [search read_file edit_file]
	// editor [read_file edit_file]
}
