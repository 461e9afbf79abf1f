// Auditor gives a subagent the parent's files under rules of its own: it may
// read all but the secrets, and write nothing. The models are scripted.
package main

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
)

func run(ctx context.Context) error {
	auditor := deepagent.SubAgent{
		Name:         "auditor",
		Description:  "Checks settings, and changes nothing.",
		SystemPrompt: "You audit settings. Report what is unsafe.",
		Permissions: []files.Rule{
			{Operations: []files.Operation{files.OpWrite}, Paths: []string{"/**"}, Mode: files.Deny},
			{Operations: []files.Operation{files.OpRead}, Paths: []string{"/secrets/**"}, Mode: files.Deny},
		},
		// This model oversteps twice. The rules stop it, whatever its prompt says.
		Model: modeltest.Script(
			model.Assistant("", modeltest.Call("read_file", `{"file_path":"/app.conf"}`)),
			model.Assistant("", modeltest.Call("read_file", `{"file_path":"/secrets/token"}`)),
			model.Assistant("", modeltest.Call("write_file", `{"file_path":"/app.conf","content":"debug = false"}`)),
			model.Assistant("Debugging is on in /app.conf."),
		),
	}
	audit := deepagent.TaskCall("auditor", "Audit /app.conf.")
	audit.ID = "audit"
	saver := new(checkpoint.Memory)
	lead, err := deepagent.New(deepagent.Config{
		Model: modeltest.Script(
			model.Assistant("", audit),
			model.Assistant("The audit is done."),
		),
		SubAgents:    []deepagent.SubAgent{auditor},
		Checkpointer: saver,
	})
	if err != nil {
		return err
	}
	in := agent.Ask("Audit the settings.").With(
		files.Channel.Of("/app.conf", "debug = true"),
		files.Channel.Of("/secrets/token", "made-up"),
	)
	snap, err := lead.Invoke(ctx, in, graph.Options{Thread: "audit-1"})
	if err != nil {
		return err
	}

	transcript, err := agent.Transcript(ctx, saver, "audit-1", audit.ID)
	if err != nil {
		return err
	}
	for _, m := range transcript {
		for _, call := range m.Calls() {
			fmt.Print(call.Name, " ", call.Args)
		}
		if m.IsError {
			fmt.Println(" was refused")
		} else if m.Role == model.RoleTool {
			fmt.Println(" ran")
		}
	}
	conf, _ := files.Channel.Get(snap, "/app.conf")
	fmt.Println("/app.conf still says:", conf)
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
