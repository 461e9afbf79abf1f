//go:build live

package openai_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/compact"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// forecast returns a tool that knows the weather in Oslo, and a count of its answers.
func forecast() ([]tool.Tool, *atomic.Int32) {
	type query struct {
		City string `json:"city"`
	}
	answers := new(atomic.Int32)
	return []tool.Tool{tool.New("get_weather", "Get the current weather in a city.", func(_ context.Context, q query) (string, error) {
		if q.City != "Oslo" {
			return "", errors.New("unknown city")
		}
		answers.Add(1)
		return "17 degrees and raining", nil
	})}, answers
}

// liveAgent returns a deep agent without the default tools, among which a small
// model loses its way.
func liveAgent(t *testing.T, c deepagent.Config) *graph.Graph {
	t.Helper()
	c.Model, c.Checkpointer, c.StepLimit = live(t, 256), new(checkpoint.Memory), 8
	c.GeneralPurpose.Disabled = true
	c.Profile.ExcludedMiddleware = []string{files.Name}
	g, err := deepagent.New(c)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// invoke runs the test's one thread, and logs its last messages.
func invoke(t *testing.T, g *graph.Graph, in graph.Input) *graph.Snapshot {
	t.Helper()
	res, err := g.Invoke(t.Context(), in, graph.Options{Thread: "live"})
	if res != nil {
		messages := state.Messages.Get(res)
		for _, m := range messages[max(len(messages)-6, 0):] {
			t.Logf("%s: %.300q %v", m.Role, m.Text(), m.Calls())
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return res
}

func TestLiveAgent(t *testing.T) {
	tools, _ := forecast()
	res := invoke(t, liveAgent(t, deepagent.Config{Tools: tools}), agent.Ask("What is the weather in Oslo?"))
	if !strings.Contains(agent.Answer(res), "17") {
		t.Error("want an answer that uses the tool's result")
	}
}

func TestLiveApproval(t *testing.T) {
	tools, answers := forecast()
	g := liveAgent(t, deepagent.Config{Tools: tools, InterruptOn: agent.Gate("get_weather")})
	pending := agent.Approvals(invoke(t, g, agent.Ask("What is the weather in Oslo?")))
	if len(pending) != 1 || answers.Load() != 0 {
		t.Fatalf("got %d approvals after %d calls, want one before any", len(pending), answers.Load())
	}
	res := invoke(t, g, graph.Resume(pending[0].Approve()))
	if answers.Load() != 1 || !strings.Contains(agent.Answer(res), "17") {
		t.Errorf("the tool ran %d times, want once and an answer that uses it", answers.Load())
	}
}

// Only the subagent has the tool, and its call waits for an approval.
func TestLiveDelegation(t *testing.T) {
	tools, answers := forecast()
	g := liveAgent(t, deepagent.Config{SubAgents: []deepagent.SubAgent{{
		Name: "forecaster", Description: "Finds out the weather in a city.",
		SystemPrompt: "You find out the weather with your tool.", Tools: tools, InterruptOn: agent.Gate("get_weather"),
	}}})
	pending := agent.Approvals(invoke(t, g, agent.Ask(`Use the task tool to ask the forecaster: "What is the weather in Oslo?"`)))
	if len(pending) != 1 || len(pending[0].Chain) != 1 {
		t.Fatalf("got %+v, want one approval from the subagent", pending)
	}
	res := invoke(t, g, graph.Resume(pending[0].Approve()))
	if answers.Load() != 1 || !strings.Contains(agent.Answer(res), "17") {
		t.Errorf("the tool ran %d times, want once and an answer that uses the subagent's report", answers.Load())
	}
}

// The name is only in the first message, so the model can know it only from the summary.
func TestLiveSummary(t *testing.T) {
	messages := []model.Message{model.User("I am planning a trip with my dog. My dog's name is Pretzel."), model.Assistant("That sounds fun.")}
	for day := 1; day <= 14; day++ {
		messages = append(messages,
			model.User(fmt.Sprintf("On day %d we will walk along the coast in the morning and rest at the inn after lunch.", day)),
			model.Assistant("That is a good plan for the day. Remember to bring water and to check the forecast before you leave."))
	}
	messages = append(messages, model.User("What is my dog's name?"))
	g := liveAgent(t, deepagent.Config{Middleware: []agent.Middleware{compact.New(compact.Config{Window: 2000, Trigger: 0.3, Keep: 0.05})}})
	res := invoke(t, g, graph.With(state.Messages.Of(messages...)))
	summary := compact.Channel.Get(res).Text
	t.Logf("summary: %q", summary)
	if summary == "" || !strings.Contains(agent.Answer(res), "Pretzel") {
		t.Error("want a summary, and an answer that draws on it")
	}
}
