package mcp

import (
	"net/http"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
)

func TestGatedInASubagent(t *testing.T) {
	eachTransport(t, func(t *testing.T, s Server, _ lines) {
		s.Prefix = "shop_"
		saver := new(checkpoint.Memory)
		clerk := modeltest.Script(model.Assistant("", modeltest.Call("shop_echo", `{"n":7}`)), model.Assistant("Done."))

		// Each run has its own connection, as a new process would.
		invoke := func(in graph.Input) (*graph.Snapshot, error) {
			c := connect(t, s)
			defer c.Close()
			tools, err := c.Select("shop_echo")
			if err != nil {
				return nil, err
			}
			g, err := deepagent.New(deepagent.Config{
				Model:        modeltest.Script(model.Assistant("", deepagent.TaskCall("clerk", "Echo 7.")), model.Assistant("Echoed.")),
				SubAgents:    []deepagent.SubAgent{{Name: "clerk", Description: "Echoes.", SystemPrompt: "Echo.", Model: clerk, Tools: tools}},
				InterruptOn:  agent.Gate("shop_echo"),
				Checkpointer: saver,
			})
			if err != nil {
				return nil, err
			}
			return g.Invoke(t.Context(), in, graph.Options{Thread: "t"})
		}

		snap, err := invoke(agent.Ask("Go."))
		pending := agent.Approvals(snap)
		if err != nil || len(pending) != 1 || pending[0].Agent != "clerk" || pending[0].Tool != "shop_echo" {
			t.Fatalf("got the approvals %+v and the error %v", pending, err)
		}
		_, err = invoke(graph.Resume(pending[0].Edit([]byte(`{"n":"eight"}`))))
		wantError(t, err, "want integer")

		snap, err = invoke(graph.Resume(pending[0].Approve()))
		if err != nil || agent.Answer(snap) != "Echoed." {
			t.Fatalf("got %+v and the error %v", snap, err)
		}
		if got := clerk.Requests()[1].Messages[2]; got.IsError || got.Text() != `{"n":7}` {
			t.Errorf("the subagent was told %+v", got)
		}
	})
}

func TestQueueKeepsAnApprovalUntilTheServerIsBack(t *testing.T) {
	server := &sessionServer{status: http.StatusNotFound}
	transport, refusals := refusingTransport()
	tools := connect(t, Server{URL: listen(t, server).URL, Transport: transport}).Tools()
	clerk := modeltest.Script(model.Assistant("", modeltest.Call("pay", "{}")), model.Assistant("Done."))
	g, err := deepagent.New(deepagent.Config{
		Model:        modeltest.Script(model.Assistant("", deepagent.TaskCall("clerk", "Pay.")), model.Assistant("Paid.")),
		SubAgents:    []deepagent.SubAgent{{Name: "clerk", Description: "Pays.", SystemPrompt: "Pay.", Model: clerk, Tools: tools}},
		InterruptOn:  agent.Gate("pay"),
		Checkpointer: new(checkpoint.Memory),
	})
	if err != nil {
		t.Fatal(err)
	}
	thread := graph.Options{Thread: "t"}
	paused, err := g.Invoke(t.Context(), agent.Ask("Go."), thread)
	if err != nil {
		t.Fatal(err)
	}

	refusals.Store(4) // This outlasts the client's own tries.
	q, err := queue.New(queue.Config{Graphs: map[string]*graph.Graph{"shop": g}})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = q.Shutdown(t.Context()) }()
	run, err := q.Submit(t.Context(), queue.Request{Graph: "shop", Input: graph.Resume(agent.Approvals(paused)[0].Approve()), Options: thread})
	if err != nil {
		t.Fatal(err)
	}
	snap, err := q.Wait(t.Context(), run.Thread, run.ID)
	if err != nil || agent.Answer(snap) != "Paid." {
		t.Fatalf("got the approvals %+v and the error %v", agent.Approvals(snap), err)
	}
	if got := clerk.Requests()[1].Messages[2]; got.Text() != "paid" || server.calls.Load() != 1 {
		t.Errorf("after %d calls, the subagent was told %q", server.calls.Load(), got.Text())
	}
}
