package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/examples/report/internal/table"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
)

// script plays the model's part for all three agents. Like a real model it
// knows only the request, so every name and figure comes from a tool's result.
func script(_ context.Context, req model.Request) (model.Message, error) {
	turn := 0
	for _, m := range req.Messages {
		if m.Role == model.RoleAssistant {
			turn++
		}
	}
	last := req.Messages[len(req.Messages)-1]
	is := func(prompt string) bool { return strings.HasPrefix(req.System, prompt) }

	switch {
	case last.IsError:
		return model.Assistant("I stopped here: " + last.Text()), nil

	case is(collectorPrompt) && turn == 0:
		return call("read_table", struct{}{})

	case is(writerPrompt) && turn == 0:
		return call("read_findings", struct{}{})
	case is(writerPrompt) && turn == 1:
		return call("publish", json.RawMessage(last.Text()))

	case is(coordinatorPrompt) && turn == 0:
		return delegate("collector", "Read the table and say what it holds.")
	case is(coordinatorPrompt) && turn == 1:
		var p profile
		if err := json.Unmarshal([]byte(last.Text()), &p); err != nil {
			return model.Assistant("The collector gave no description: " + last.Text()), nil
		}
		return delegate("analyser", analyserBrief(p))
	case is(coordinatorPrompt) && turn == 2:
		return delegate("writer", "Write up the findings and publish them.")
	}
	return model.Assistant(last.Text()), nil // Pass the last result on.
}

// analyserBrief asks about the last column of money, or else of numbers.
func analyserBrief(p profile) string {
	measure := ""
	for _, c := range p.Columns {
		if c.Kind == table.Number && (money.MatchString(c.Name) || !money.MatchString(measure)) {
			measure = c.Name
		}
	}
	if measure == "" {
		return fmt.Sprintf("Count the %s of %s by group.", plural(p.Rows, "row"), p.File)
	}
	return fmt.Sprintf("Analyse %q over the %s of %s.", measure, plural(p.Rows, "row"), p.File)
}

func delegate(to, task string) (model.Message, error) {
	return model.Assistant("", deepagent.TaskCall(to, task)), nil
}

func call[T any](name string, args T) (model.Message, error) {
	data, err := json.Marshal(args)
	return model.Assistant("", modeltest.Call(name, string(data))), err
}
