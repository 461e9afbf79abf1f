package cluster_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"go.temporal.io/sdk/client"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint/postgres"
	"github.com/deepgraph-go/deepgraph/cluster"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
)

// This program is a worker. Given a prompt, it instead has a worker answer it.
func Example() {
	if err := workOrAsk(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func workOrAsk(prompts []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	db, err := postgres.Open(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	g, err := deepagent.New(deepagent.Config{Model: modeltest.Script(model.Assistant("Hello.")), Checkpointer: db})
	if err != nil {
		return err
	}
	temporal, err := client.Dial(client.Options{HostPort: "localhost:7233"})
	if err != nil {
		return err
	}
	defer temporal.Close()
	c, err := cluster.New(ctx, cluster.Config{Graphs: map[string]*graph.Graph{"support": g}, Temporal: temporal})
	if err != nil {
		return err
	}
	if len(prompts) == 0 {
		return c.Work(ctx)
	}
	defer func() { _ = c.Shutdown(ctx) }()

	run, err := c.Submit(ctx, queue.Request{Graph: "support", Input: agent.Ask(prompts[0]), Options: graph.Options{Thread: "ticket-7"}})
	if err != nil {
		return err
	}
	res, err := c.Wait(ctx, run.Thread, run.ID)
	if err == nil {
		fmt.Println(agent.Answer(res))
	}
	return err
}
