package compact_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/compact"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
)

func Example() {
	m := modeltest.Script(model.Assistant("Lisbon."))
	g, err := agent.New(agent.Config{Model: m, Middleware: []agent.Middleware{compact.New(compact.Config{
		Window: 2000,
		Model:  modeltest.Script(model.Assistant("The user is planning a trip to Lisbon.")),
	})}})
	if err != nil {
		log.Fatal(err)
	}
	res, err := g.Invoke(context.Background(), graph.With(state.Messages.Of(
		model.User("Plan a trip to Lisbon."),
		model.Assistant(strings.Repeat("Then see another museum. ", 300)),
		model.User("Where was I going?"),
	)), graph.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(compact.Channel.Get(res).Text)
	fmt.Println(len(m.Requests()[0].Messages), "sent,", len(state.Messages.Get(res)), "stored")
	// Output:
	// The user is planning a trip to Lisbon.
	// 2 sent, 4 stored
}
