package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/tool"
)

const day = 24 * time.Hour

type order struct {
	Order int `json:"order"`
}

type refund struct {
	Order  int     `json:"order"`
	Amount float64 `json:"amount" jsonschema:"minimum=1,maximum=500"`
	Reason string  `json:"reason"`
}

type email struct {
	To      string `json:"to"`
	Subject string `json:"subject"`
	Body    string `json:"body"`
}

// support describes the desk's agent.
func support(saver checkpoint.Saver) deepagent.Config {
	return deepagent.Config{
		Name:         "support",
		Model:        modeltest.Func(reply),
		SystemPrompt: "You settle support tickets.",
		Tools: []tool.Tool{tool.New("send_email", "Write to a customer.", func(_ context.Context, e email) (string, error) {
			return "Sent the email to " + e.To + ".", nil
		})},
		InterruptOn: agent.Gate("send_email"),
		Backend:     files.Composite(nil, map[string]files.Backend{"/memories/": files.UserStore("memories")}),
		Memory:      []string{"/memories/notes.md"},
		SubAgents: []deepagent.SubAgent{{
			Name: "billing", Description: "Checks payments and makes refunds.", SystemPrompt: "You handle payments.",
			Tools: []tool.Tool{
				tool.New("payments", "List the payments for an order.", func(_ context.Context, o order) (string, error) {
					return fmt.Sprintf("Order %d: 48.50 paid at 09:14:02, and 48.50 paid at 09:14:05.", o.Order), nil
				}),
				tool.New("refund", "Refund a payment.", func(_ context.Context, r refund) (string, error) {
					return fmt.Sprintf("Refunded %.2f on order %d.", r.Amount, r.Order), nil
				}),
			},
			InterruptOn: agent.Gates{"refund": {Description: "Money leaves the account.", Role: agent.RoleReviewer, Expires: 2 * day}},
		}},
		Checkpointer: saver,
	}
}

// openDesk starts the agent's queue, and submits what the customers' own clients would.
// Each request has an id, so a restart adds nothing.
func openDesk(ctx context.Context, config deepagent.Config) (*queue.Queue, error) {
	g, err := deepagent.New(config)
	if err != nil {
		return nil, err
	}
	q, err := queue.New(queue.Config{Graphs: map[string]*graph.Graph{"support": g}})
	if err != nil {
		return nil, err
	}
	for _, req := range []queue.Request{
		{ID: "opened", Options: ticket("ticket-312", "ana"), Input: agent.Ask(chargedTwice)},
		{ID: "added", Options: ticket("ticket-312", "ana"), Input: agent.Ask(noCalls), IfBusy: queue.Steer},
		{ID: "follow-up", Options: ticket("ticket-312", "ana"), Input: agent.Ask(followUp), Delay: 3 * day},
		{ID: "opened", Options: ticket("ticket-314", "bo"), Input: agent.Ask(lateParcel)},
		{ID: "added", Options: ticket("ticket-314", "bo"), Input: agent.Ask(neighbour), IfBusy: queue.Steer},
	} {
		req.Graph = "support"
		if _, err := q.Submit(ctx, req); err != nil {
			return nil, errors.Join(err, q.Shutdown(ctx))
		}
	}
	return q, nil
}

// ticket returns the options of a thread that a customer owns, and whose runs act for them.
func ticket(thread, customer string) graph.Options {
	return graph.Options{Thread: thread, Principal: customer, Metadata: map[string]string{checkpoint.OwnerKey: customer}}
}
