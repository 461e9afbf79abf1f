// Report turns a CSV file into a Markdown report, with a team of agents and a
// person's approval.
//
//	go run ./examples/report [FILE.csv]   # works until the approval, and exits
//	go run ./examples/report -approve     # a new process publishes
//
// Start with team.go, which builds the agents, and analyser.go, a custom graph
// that is one of them. run.go starts and resumes them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/deepgraph-go/deepgraph/examples/report/internal/table"
	_ "github.com/deepgraph-go/deepgraph/model/openai" // This registers the providers "openai" and "ollama".
)

const defaultDB = "report.db"

// A command is what the command line asks for.
type command struct {
	action string // action is a key of actions, or "" to start a run.
	db     string

	// These are for a start. The run remembers them.
	file, out, model string
	read             table.Options

	inDoubt bool // inDoubt is set if the run waits on a report that may already be published.
}

// actions are the flags that act on a run that has begun.
var actions = map[string]string{
	"approve":  "publish the report that waits for approval",
	"reject":   "tell the writer not to publish it",
	"continue": "go on with a run that was cut short, or show again what waits",
	"discard":  "drop the unfinished run",
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal then ends the process.
	c, err := parse(os.Args[1:])
	if err == nil {
		err = c.run(ctx)
	}
	if err != nil {
		say(os.Stderr, "report: %v", err)
		os.Exit(1)
	}
}

func parse(args []string) (c command, _ error) {
	flags := flag.NewFlagSet("report", flag.ExitOnError)
	flags.Usage = func() {
		say(flags.Output(), "usage: %s [flags] [FILE.csv]\n\nWithout a file, it reports on a small made-up one.\n", program())
		flags.PrintDefaults()
	}
	flags.StringVar(&c.db, "db", defaultDB, "the `file` that holds the run")
	flags.StringVar(&c.out, "out", "report.md", "the `file` to publish to")
	flags.StringVar(&c.model, "model", "", "a real model, as `provider:name`, in place of the scripted one")
	flags.StringVar(&c.read.Decimal, "decimal", "", "the decimal `mark`, point or comma, if the file leaves it open")
	flags.StringVar(&c.read.Dates, "dates", "", "the `order` of a date like 01/02/2025, dmy or mdy, if the file leaves it open")
	flags.Func("text", "a `column` to read as text; may be repeated", func(name string) error {
		c.read.Text = append(c.read.Text, name)
		return nil
	})
	asked := map[string]*bool{}
	for name, usage := range actions {
		asked[name] = flags.Bool(name, false, usage)
	}

	// Flags may also follow the file.
	var files []string
	for flags.Parse(args) == nil && flags.NArg() > 0 {
		files = append(files, flags.Arg(0))
		args = flags.Args()[1:]
	}
	if len(files) > 1 || slices.Contains(files, "") {
		return c, fmt.Errorf("give one CSV file, not %q", files)
	}
	var chosen, settings []string
	if len(files) == 1 {
		c.file = files[0]
		settings = files
	}
	flags.Visit(func(f *flag.Flag) {
		if on, ok := asked[f.Name]; ok && *on {
			chosen = append(chosen, f.Name)
		} else if !ok && f.Name != "db" {
			settings = append(settings, "-"+f.Name)
		}
	})
	switch {
	case c.db == "" || c.out == "":
		return c, errors.New("-db and -out need the name of a file")
	case len(chosen) > 1:
		return c, fmt.Errorf("give -%s or -%s, not both", chosen[0], chosen[1])
	case len(chosen) == 1 && len(settings) > 0:
		return c, fmt.Errorf("a run keeps the file and settings that it started with, so leave out %s with -%s", settings[0], chosen[0])
	case len(chosen) == 1:
		c.action = chosen[0]
	}
	return c, nil
}
