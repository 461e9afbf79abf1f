package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

var count = state.Value[int]("count")

func loopGraph(steps int, config graph.Config) *graph.Graph {
	b := graph.New("loop", count)
	b.Node("inc", func(_ context.Context, t *graph.Task) error {
		count.Set(t, count.Get(t)+1)
		return nil
	})
	b.Edge(graph.Start, "inc")
	b.Route("inc", func(s state.Reader) string {
		if count.Get(s) < steps {
			return "inc"
		}
		return graph.End
	}, "inc", graph.End)
	return must(b.Compile(config))
}

func ourLoop() func() {
	g := loopGraph(loopSteps, graph.Config{})
	return func() { expect("the count", count.Get(must(g.Invoke(ctx, graph.Input{}, graph.Options{}))), loopSteps) }
}

func ourFanout() func() {
	parts := state.List[int]("parts")
	b := graph.New("fanout", parts, count)
	var names []string
	for i := range fanoutWidth {
		name := "n" + strconv.Itoa(i)
		b.Node(name, func(_ context.Context, t *graph.Task) error {
			parts.Append(t, i+1)
			return nil
		})
		b.Edge(graph.Start, name)
		names = append(names, name)
	}
	b.Node("join", func(_ context.Context, t *graph.Task) error {
		sum := 0
		for _, n := range parts.Get(t) {
			sum += n
		}
		count.Set(t, sum)
		return nil
	})
	b.Join(names, "join")
	g := must(b.Compile(graph.Config{}))
	return func() {
		expect("the sum", count.Get(must(g.Invoke(ctx, graph.Input{}, graph.Options{}))), fanoutWidth*(fanoutWidth+1)/2)
	}
}

// ourModel is a model with no latency. Unlike package modeltest's, it keeps no
// copy of its requests.
type ourModel func([]model.Message) (model.Message, error)

func (ourModel) Info() model.Info { return model.Info{Provider: "bench", Name: "scripted"} }

func (m ourModel) Generate(_ context.Context, req model.Request, _ func(model.Delta)) (model.Message, error) {
	return m(req.Messages)
}

func ourLooper(n int) ourModel {
	return func(in []model.Message) (model.Message, error) {
		last := &in[len(in)-1]
		next, err := nextTurn(n, len(in), last.CallID, last.Text())
		if next == nil {
			return model.Assistant("done"), err
		}
		return model.Assistant("", model.Call{ID: next.id, Name: "work", Args: next.args}), nil
	}
}

func ourTools(calls *counter) []tool.Tool {
	type args struct {
		I int `json:"i"`
	}
	return []tool.Tool{tool.New("work", "Does work.", func(_ context.Context, in args) (string, error) {
		calls.Add(1)
		return turns[in.I].result, nil
	})}
}

func ask(g *graph.Graph, opts graph.Options) string {
	return agent.Answer(must(g.Invoke(ctx, agent.Ask("go"), opts)))
}

func ourTurns() func() {
	var calls counter
	g := must(deepagent.New(deepagent.Config{Model: ourLooper(agentTurns), Tools: ourTools(&calls)}))
	return func() { calls.expectRun(ask(g, graph.Options{}), agentTurns) }
}

func ourDelegation() func() {
	lead := func(in []model.Message) (model.Message, error) {
		if len(in) == 1 {
			calls := make([]model.Call, delegates)
			for i := range calls {
				calls[i] = model.Call{ID: turns[i].id, Name: "task", Args: taskArgs}
			}
			return model.Assistant("", calls...), nil
		}
		expect("the number of reports", len(in[2:]), delegates)
		for _, m := range in[2:] {
			if m.Text() != "done" {
				return model.Message{}, fmt.Errorf("the lead got %q", m.Text())
			}
		}
		return model.Assistant("done"), nil
	}
	var calls counter
	g := must(deepagent.New(deepagent.Config{
		Model: ourModel(lead), Tools: ourTools(&calls),
		SubAgents: []deepagent.SubAgent{{Name: "worker", Description: "worker", SystemPrompt: "Work.", Model: ourLooper(delegatedTurns)}},
	}))
	return func() { calls.expectRun(ask(g, graph.Options{}), delegates*delegatedTurns) }
}

// ourBlocked returns a run whose model calls wait before it answers.
func ourBlocked(wait func()) func() string {
	blocked := func([]model.Message) (model.Message, error) {
		wait()
		return model.Assistant("done"), nil
	}
	g := must(deepagent.New(deepagent.Config{Model: ourModel(blocked), Tools: ourTools(new(counter))}))
	return func() string { return ask(g, graph.Options{}) }
}
