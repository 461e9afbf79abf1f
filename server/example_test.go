package server_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
)

func Example() {
	g, err := agent.New(agent.Config{Model: modeltest.Script(model.Assistant("Hello!")), Checkpointer: new(checkpoint.Memory)})
	if err != nil {
		log.Fatal(err)
	}
	q, err := queue.New(queue.Config{Graphs: map[string]*graph.Graph{"greeter": g}})
	if err != nil {
		log.Fatal(err)
	}
	handler, err := server.New(q, server.Config{})
	if err != nil {
		log.Fatal(err)
	}
	web := httptest.NewServer(handler)

	run := `{"assistant_id": "greeter", "input": {"messages": [{"role": "user", "content": "Hi"}]}}`
	resp, err := http.Post(web.URL+"/runs/wait", "application/json", strings.NewReader(run))
	if err != nil {
		log.Fatal(err)
	}
	var values struct {
		Messages []struct{ Type, Content string }
	}
	if err := json.NewDecoder(resp.Body).Decode(&values); err != nil {
		log.Fatal(err)
	}
	_ = resp.Body.Close()
	fmt.Println(values.Messages)

	_ = q.Shutdown(context.Background())
	handler.Close()
	web.Close()
	// Output: [{human Hi} {ai Hello!}]
}
