package deepagent_test

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/compact"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

var twin = []deepagent.SubAgent{{Name: "twin", Description: "Knows what you know.", Mode: compiled.Fork}}

// always gives one reply to the request that ends with a user message, and
// another once that has its results.
func always(first, second model.Message) *modeltest.Model {
	return modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		if req.Messages[len(req.Messages)-1].Role == model.RoleUser {
			return first, nil
		}
		return second, nil
	})
}

// wantForkOf checks that a fork's first request continues the parent's.
func wantForkOf(t *testing.T, fork, parent model.Request) {
	t.Helper()
	n := len(parent.Messages)
	if len(fork.Messages) != n+1 || !reflect.DeepEqual(fork.Messages[:n], parent.Messages) {
		t.Fatalf("the fork got\n%+v\nand the parent had\n%+v", fork.Messages, parent.Messages)
	}
	if last := fork.Messages[n]; last.Role != model.RoleUser || !strings.Contains(last.Text(), "You are the delegate") || !strings.HasSuffix(last.Text(), "the task") {
		t.Errorf("the task message is %+v", last)
	}
}

func TestForkGetsWhatTheParentsModelGot(t *testing.T) {
	var calls tally
	requests := 0
	shaping := agent.Middleware{Inherit: true, Prompt: "STATIC", Model: func(ctx context.Context, c agent.ModelCall, next agent.ModelFunc) (model.Message, error) {
		if c.Task.Graph() == "agent" {
			requests++
			c.System += fmt.Sprint("\n\nREQUEST-", requests)
			c.Messages = slices.Concat([]model.Message{{ID: "stand-in", Role: model.RoleUser, Parts: []model.Part{model.Text("SHORTENED")}}}, c.Messages[1:])
		}
		return next(ctx, c)
	}}
	models := cast{
		"agent": modeltest.Script(
			model.Assistant("", call("l", "look", `{"text":"FACT"}`)),
			model.Assistant("DELEGATING-REPLY", task("t", "twin", "the task"), call("sibling", "look", `{}`)),
			model.Assistant("done")),
		"twin": always(model.Assistant("", task("again", "twin", "x"), call("p", "pay", `{}`)), model.Assistant("twin's report")),
	}
	restart := restarter(t, deepagent.Config{
		Model: models, SystemPrompt: "PARENT-PROMPT", Tools: []tool.Tool{calls.tool("look"), calls.tool("pay")}, Middleware: []agent.Middleware{shaping},
		Backend: library, Skills: []string{"/main"}, Memory: []string{"/AGENTS.md"}, InterruptOn: agent.Gate("task", "pay"),
		SubAgents: with(twin[0], func(s *deepagent.SubAgent) { s.SystemPrompt = "FORK-PROMPT" }),
	})
	// The fork starts in a later process than the request, and ends in a third.
	snap := invoke(t, restart(), agent.Ask("ORIGINAL"))
	snap = invoke(t, restart(), graph.Resume(wantApprovals(t, snap, 1)[0].Approve()))
	snap = invoke(t, restart(), graph.Resume(wantApprovals(t, snap, 1)[0].Approve()))

	parent, fork := models["agent"].Requests()[1], models["twin"].Requests()
	wantForkOf(t, fork[0], parent)
	wantText(t, parent.System, "PARENT-PROMPT", "parent-skill", "PARENT-MEMORY", "STATIC", "REQUEST-2")
	for _, req := range fork {
		if req.System != parent.System+"\n\nFORK-PROMPT" || !reflect.DeepEqual(req.Tools, parent.Tools) {
			t.Errorf("the fork's system prompt is %q, with %d tools for the parent's %d", req.System, len(req.Tools), len(parent.Tools))
		}
	}
	if n := len(fork[0].Messages); len(fork) != 2 || !reflect.DeepEqual(fork[1].Messages[:n], fork[0].Messages) {
		t.Errorf("after a restart the fork's history is %+v", fork[1].Messages)
	}
	wantNoText(t, everything(models["twin"]), "ORIGINAL", "DELEGATING-REPLY")
	wantError(t, models["twin"], "again", "cannot delegate again")
	wantReport(t, models["agent"], "t", "twin's report")
	if n := len(state.Messages.Get(snap)); n != 7 {
		t.Errorf("the parent holds %d messages, want 7", n)
	}
}

func longHistory(messages int) []model.Message {
	var history []model.Message
	for i := range messages / 2 {
		history = append(history, model.User(fmt.Sprint("OLD-", i, strings.Repeat(" question", 100))), model.Assistant("PARENTS-OLD-ANSWER"))
	}
	return append(history, model.User("now"))
}

func TestForkGetsTheSummary(t *testing.T) {
	models := cast{"agent": always(model.Assistant("", task("t", "twin", "the task")), model.Assistant("done")), "twin": always(model.Assistant("report"), model.Message{})}
	summarize := compact.New(compact.Config{Window: 20_000, Model: always(model.Assistant("THE-SUMMARY"), model.Message{})})
	g := build(t, deepagent.Config{Model: models, SubAgents: twin, Middleware: []agent.Middleware{summarize}, Checkpointer: new(checkpoint.Memory)})
	invoke(t, g, graph.With(state.Messages.Of(longHistory(200)...)))
	wantForkOf(t, lastRequest(t, models["twin"]), models["agent"].Requests()[0])
	wantText(t, everything(models["twin"]), "THE-SUMMARY")
	wantNoText(t, everything(models["twin"]), "OLD-0 ")
}

func TestCompiledForkKeepsItsPromptAndReportsOnlyItsOwnWords(t *testing.T) {
	child := always(model.Assistant(""), model.Assistant(""))
	own, err := agent.New(agent.Config{Model: child, SystemPrompt: "OWN-PROMPT"})
	if err != nil {
		t.Fatal(err)
	}
	parent := always(model.Assistant("", task("t", "own", "the task")), model.Assistant("done"))
	invoke(t, build(t, deepagent.Config{
		Model: parent, SystemPrompt: "PARENT-PROMPT",
		CompiledSubAgents: []compiled.SubAgent{{Name: "own", Description: "d", Mode: compiled.Fork, Runnable: compiled.Graph(own)}},
	}), graph.With(state.Messages.Of(longHistory(4)...)))
	wantForkOf(t, child.Requests()[0], parent.Requests()[0])
	if system := lastRequest(t, child).System; system != "OWN-PROMPT" {
		t.Errorf("system prompt %q", system)
	}
	wantError(t, parent, "t", "It wrote no text at all")
}

func TestForksDoNotStoreTheHistoryAgain(t *testing.T) {
	stored := func(forks int) (bytes int) {
		var calls []model.Call
		for i := range forks {
			calls = append(calls, task(fmt.Sprint("t", i), "twin", "the task"))
		}
		saver := new(checkpoint.Memory)
		models := cast{
			"agent": always(model.Assistant("", calls...), model.Assistant("done")),
			"twin":  always(model.Assistant("", call("l", "ls", `{"path":"/"}`)), model.Assistant("report")),
		}
		invoke(t, build(t, deepagent.Config{Model: models, SubAgents: twin, Checkpointer: saver}), graph.With(state.Messages.Of(longHistory(200)...)))
		if transcript, err := agent.Transcript(t.Context(), saver, thread.Thread, "t0"); err != nil || len(transcript) != 205 {
			t.Fatalf("the fork's transcript has %d messages: %v", len(transcript), err)
		}
		logs, _ := saver.Logs(t.Context(), thread.Thread)
		for _, log := range logs {
			for r, err := range saver.Read(t.Context(), thread.Thread, log, 0) {
				if err != nil {
					t.Fatal(err)
				}
				bytes += len(r.Data)
			}
		}
		return bytes
	}
	one, nine := stored(1), stored(9)
	if perFork := (nine - one) / 8; one < 90_000 || one > 140_000 || perFork > 3000 {
		t.Errorf("90 KB of history takes %d bytes with one fork, and each more adds %d", one, perFork)
	}
}
