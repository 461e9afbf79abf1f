package files_test

import (
	"context"
	"fmt"
	"log"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
)

func Example() {
	g, err := agent.New(agent.Config{
		Model: modeltest.Script(
			model.Assistant("",
				modeltest.Call("edit_file", `{"file_path": "/todo.md", "old_string": "[ ]", "new_string": "[x]"}`),
				modeltest.Call("read_file", `{"file_path": "/.env"}`)),
			model.Assistant("Ticked off."),
		),
		Middleware: []agent.Middleware{
			files.Permissions(files.Rule{Operations: []files.Operation{files.OpRead}, Paths: []string{"/**/.env"}, Mode: files.Deny}),
			files.New(files.Config{}),
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	in := agent.Ask("The release is out.").With(files.Channel.Of("/todo.md", "- [ ] release"))
	res, err := g.Invoke(context.Background(), in, graph.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, m := range state.Messages.Get(res) {
		if m.Role == model.RoleTool {
			fmt.Println(m.Text())
		}
	}
	todo, _ := files.Channel.Get(res, "/todo.md")
	fmt.Println(todo)
	// Output:
	// Edited /todo.md.
	// Error: permission denied: the rules do not let read_file read /.env
	// - [x] release
}
