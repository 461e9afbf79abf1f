package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/tool"
)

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

func newSupport(saver checkpoint.Saver) (*graph.Graph, error) {
	return deepagent.New(deepagent.Config{
		Name:         "support",
		Model:        modeltest.Func(reply),
		SystemPrompt: "You settle support tickets.",
		Tools: []tool.Tool{tool.New("send_email", "Write to a customer.", func(_ context.Context, e email) (string, error) {
			return "Sent the email to " + e.To + ".", nil
		})},
		InterruptOn: agent.Gate("send_email", "edit_file"),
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
			InterruptOn: agent.Gates{"refund": {Description: "Money leaves the account."}},
		}},
		Checkpointer: saver,
	})
}

const (
	chargedTwice = "I was charged twice for order 7041. Can you fix it?"
	oldPolicy    = "Returns are now free for 30 days. Draft the help page, then bring it up to date."
	lateParcel   = "Order 6988 is a week late. Let the customer know where it is."

	billingTask = "Check whether order 7041 was charged twice. If so, refund the second payment."
)

var tickets = []struct{ thread, text string }{
	{"ticket-312", chargedTwice},
	{"ticket-313", oldPolicy},
	{"ticket-314", lateParcel},
}

// scripts holds the replies to each opening message.
var scripts = map[string][]model.Message{
	chargedTwice: {model.Assistant("I will ask billing to look at the payments.", deepagent.TaskCall("billing", billingTask))},
	billingTask: {
		model.Assistant("", modeltest.Call("payments", `{"order":7041}`)),
		model.Assistant("There are two equal payments, three seconds apart. The second is a duplicate.",
			modeltest.Call("refund", `{"order":7041,"amount":48.5,"reason":"Duplicate payment"}`)),
	},
	oldPolicy: {
		model.Assistant("", modeltest.Call("write_file", `{"file_path":"/help/returns.md",`+
			`"content":"# Returns\nSend an item back within 14 days.\nKeep the original packaging.\n"}`)),
		model.Assistant("Now the new terms.", modeltest.Call("edit_file", `{"file_path":"/help/returns.md",`+
			`"old_string":"# Returns\nSend an item back within 14 days.\nKeep the original packaging.",`+
			`"new_string":"# Returns\nSend an item back within 30 days. We pay the postage.\nKeep the original packaging."}`)),
	},
	lateParcel: {model.Assistant("", modeltest.Call("send_email", `{"to":"customer@example.com","subject":"Your order 6988",`+
		`"body":"Hello,\n\nYour parcel was held at the depot, and should reach you on Friday. We are sorry for the wait."}`))},
}

// reply plays the conversation's script, and then repeats the last result.
func reply(_ context.Context, req model.Request) (model.Message, error) {
	script := scripts[req.Messages[0].Text()]
	turn := 0
	size := len(req.System)
	for _, m := range req.Messages {
		size += len(m.Text())
		if m.Role == model.RoleAssistant {
			turn++
		}
	}
	m := model.Assistant("This model is scripted, and knows only its three tickets.")
	last := req.Messages[len(req.Messages)-1]
	if turn < len(script) {
		m = script[turn]
	} else if last.Role == model.RoleTool {
		text := last.Text()
		m = model.Assistant(text[strings.LastIndexByte(text, '\n')+1:])
	}
	m.Usage = model.Usage{Input: int64(size / 4), Output: int64(len(m.Text())/4 + 20*len(m.Calls()))} // This is only an estimate.
	return m, nil
}
