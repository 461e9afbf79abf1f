package remote_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/remote"
	"github.com/deepgraph-go/deepgraph/server"
	"github.com/deepgraph-go/deepgraph/state"
)

func ok[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func Example() {
	ctx := context.Background()

	// On one machine:
	tracker := ok(agent.New(agent.Config{Model: modeltest.Script(model.Assistant("It ships today.")), Checkpointer: new(checkpoint.Memory)}))
	q := ok(queue.New(queue.Config{Graphs: map[string]*graph.Graph{"tracker": tracker}}))
	defer func() { _ = q.Shutdown(ctx) }()
	web := httptest.NewServer(ok(server.New(q, server.Config{})))
	defer web.Close()

	// On another:
	far := ok(remote.New(remote.Endpoint{URL: web.URL, Graph: "tracker"}))
	g := ok(deepagent.New(deepagent.Config{
		Model:             modeltest.Script(model.Assistant("", deepagent.TaskCall("tracker", "Find order 7.")), model.Assistant("Today.")),
		CompiledSubAgents: []compiled.SubAgent{{Name: "tracker", Description: "Tracks orders.", Runnable: compiled.Graph(far)}},
	}))
	res := ok(g.Invoke(ctx, agent.Ask("When does order 7 ship?"), graph.Options{}))
	fmt.Println(state.Messages.Get(res)[2].Text())
	// Output: It ships today.
}
