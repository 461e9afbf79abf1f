// Fixtest has an agent mend a failing test in a scratch folder, with a confined shell. A
// reviewer that may write nothing runs the test too. The models are scripted, and the
// commands are real, so it needs Linux with bubblewrap or Landlock.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/shell"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
)

var project = map[string]string{
	"/add.sh": "add() { echo $(($1 - $2)); }\n",
	"/test.sh": `. ./add.sh
test "$(add 2 3)" = 5 || { echo "FAIL: add 2 3 gave $(add 2 3)"; exit 1; }
echo PASS
`,
}

func execute(command string) model.Message {
	args, _ := json.Marshal(map[string]string{"command": command}) // Strings always encode.
	return model.Assistant("", modeltest.Call(shell.ExecuteTool, string(args)))
}

// narrator prints each command with the first line of its result.
func narrator(out io.Writer, name string) agent.Middleware {
	return agent.Middleware{Tool: func(ctx context.Context, call agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
		res, err := next(ctx, call)
		var args struct{ Command string }
		_ = json.Unmarshal([]byte(call.Args), &args) // Other tools have no command.
		if args.Command != "" {
			first, _, _ := strings.Cut(res.Text(), "\n")
			fmt.Fprintf(out, "%s$ %s\n  %s\n", name, args.Command, first)
		}
		return res, err
	}}
}

func run(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "fixtest")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it is temporary
	workspace := files.Disk(dir)
	for path, content := range project {
		if err := files.Write(ctx, workspace, path, []byte(content)); err != nil {
			return err
		}
	}

	reviewer := deepagent.SubAgent{
		Name:         "reviewer",
		Description:  "Runs the tests and judges a change. It changes nothing.",
		SystemPrompt: "You review changes. Run the tests yourself.",
		Permissions:  []files.Rule{{Operations: []files.Operation{files.OpWrite}, Paths: []string{"/**"}, Mode: files.Deny}},
		Middleware:   []agent.Middleware{narrator(out, "reviewer")},
		// It inherits the shell, and oversteps. Its rule binds its commands too.
		Model: modeltest.Script(
			execute("sh test.sh"),
			execute("rm -f test.sh 2>/dev/null || echo refused"),
			model.Assistant("The test passes."),
		),
	}
	lead, err := deepagent.New(deepagent.Config{
		Backend:    workspace,
		Middleware: []agent.Middleware{shell.New(shell.Config{}), narrator(out, "lead")},
		SubAgents:  []deepagent.SubAgent{reviewer},
		Model: modeltest.Script(
			execute("sh test.sh"),
			model.Assistant("", modeltest.Call("edit_file", `{"file_path":"/add.sh","old_string":"$1 - $2","new_string":"$1 + $2"}`)),
			execute("sh test.sh"),
			model.Assistant("", deepagent.TaskCall("reviewer", "I changed add.sh so that test.sh passes. Check it.")),
			execute("echo *"),
			model.Assistant("add subtracted. It now adds, and the reviewer agrees."),
		),
	})
	if err != nil {
		return err
	}
	snap, err := lead.Invoke(ctx, agent.Ask("Make test.sh pass."), graph.Options{})
	if err != nil {
		return err
	}
	fmt.Fprintln(out, agent.Answer(snap))
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
