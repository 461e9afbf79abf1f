// Deepgraph runs a durable agent from a YAML file, asks for its approvals, and
// inspects the threads of any deepgraph database.
//
//	deepgraph init
//	deepgraph run "Write a poem to /poem.md"
//	deepgraph threads
//
// See docs/cli.md for the agent file, the commands and their exit statuses.
package main

import (
	"context"
	"os"
	_ "time/tzdata" // Schedules name time zones, which a small image may not have.

	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/cli"
)

func main() {
	os.Exit(cli.Main(context.Background(), cli.Env{
		Args:      os.Args,
		Stdin:     os.Stdin,
		Stdout:    os.Stdout,
		Stderr:    os.Stderr,
		Providers: providers,
	}))
}
