package compiled_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
)

// A graph becomes a subagent. It finds its task in the messages channel, and
// what it adds there is its report.
func Example() {
	b := graph.New("counter", state.Messages)
	b.Node("count", func(_ context.Context, t *graph.Task) error {
		words := strings.Fields(state.Messages.Get(t)[0].Text())
		state.Messages.Add(t, model.Assistant(fmt.Sprint(len(words), " words")))
		return nil
	})
	b.Edge(graph.Start, "count")
	counter, err := b.Compile(graph.Config{})
	if err != nil {
		log.Fatal(err)
	}

	lead, err := deepagent.New(deepagent.Config{
		Model: modeltest.Script(
			model.Assistant("", modeltest.Call("task", `{"subagent_type":"counter","description":"to be or not to be"}`)),
			model.Assistant("Done."),
		),
		CompiledSubAgents: []compiled.SubAgent{
			{Name: "counter", Description: "Counts the words of the text it is given.", Runnable: compiled.Graph(counter)},
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	snap, err := lead.Invoke(context.Background(), agent.Ask("How long is the line?"), graph.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the lead is told:", state.Messages.Get(snap)[2].Text())
	// Output: the lead is told: 6 words
}

func ExampleFunc() {
	shout := compiled.Func(func(_ context.Context, req compiled.Request) (compiled.Result, error) {
		return compiled.Text(strings.ToUpper(req.Task())), nil
	})
	lead, err := deepagent.New(deepagent.Config{
		Model: modeltest.Script(
			model.Assistant("", modeltest.Call("task", `{"subagent_type":"crier","description":"hear ye"}`)),
			model.Assistant("Done."),
		),
		CompiledSubAgents: []compiled.SubAgent{{Name: "crier", Description: "Shouts a text.", Runnable: shout}},
	})
	if err != nil {
		log.Fatal(err)
	}
	snap, err := lead.Invoke(context.Background(), agent.Ask("Get their attention."), graph.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the lead is told:", state.Messages.Get(snap)[2].Text())
	// Output: the lead is told: HEAR YE
}

// A graph that sets Response reports JSON instead of text.
func ExampleGraph_response() {
	b := graph.New("measure", state.Messages, compiled.Response)
	b.Node("measure", func(_ context.Context, t *graph.Task) error {
		data, err := json.Marshal(map[string]int{"bytes": len(state.Messages.Get(t)[0].Text())})
		compiled.Response.Set(t, data)
		return err
	})
	b.Edge(graph.Start, "measure")
	g, err := b.Compile(graph.Config{})
	if err != nil {
		log.Fatal(err)
	}
	res, err := compiled.Graph(g).Delegate(context.Background(), compiled.Request{Messages: []model.Message{model.User("hello")}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(res.Response))
	// Output: {"bytes":5}
}
