package main

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
)

// This file stands in for a model.

const (
	chargedTwice = "I was charged twice for order 7041. Can you fix it?"
	noCalls      = "One more thing: please never phone me."
	followUp     = "Three days have passed. Ask the customer whether all is well."
	lateParcel   = "Order 6988 is a week late. Please email me where it is."
	neighbour    = "If I am out, leave parcels next door."

	billingTask = "Check whether order 7041 was charged twice. If so, refund the second payment."
)

// scripts holds the replies that each message calls for.
var scripts = map[string][]model.Message{
	chargedTwice: {model.Assistant("I will ask billing to look at the payments.", deepagent.TaskCall("billing", billingTask))},
	noCalls:      {model.Assistant("I will remember that.", note("Note: does not want phone calls."))},
	neighbour:    {model.Assistant("I will remember that.", note("Note: parcels may go next door."))},
	billingTask: {
		model.Assistant("I will list the payments.", modeltest.Call("payments", `{"order":7041}`)),
		model.Assistant("There are two equal payments, three seconds apart. The second is a duplicate.",
			modeltest.Call("refund", `{"order":7041,"amount":48.5,"reason":"Duplicate payment"}`)),
	},
	lateParcel: {model.Assistant("I will write to you.", modeltest.Call("send_email", `{"to":"customer@example.com","subject":"Your order 6988",`+
		`"body":"Hello,\n\nYour parcel was held at the depot, and should reach you on Friday. We are sorry for the wait."}`))},
}

func note(text string) model.Call {
	return modeltest.Call("write_file", `{"file_path":"/memories/notes.md","content":"`+text+`"}`)
}

var remembered = regexp.MustCompile(`Note: .*`)

// reply gives the first reply that is still due for any message so far.
func reply(_ context.Context, req model.Request) (model.Message, error) {
	m := conclusion(req)
	for _, asked := range slices.Backward(req.Messages) {
		for _, due := range slices.Backward(scripts[asked.Text()]) {
			given := slices.ContainsFunc(req.Messages, func(earlier model.Message) bool { return earlier.Text() == due.Text() })
			if !given {
				m = due
			}
		}
	}
	size := len(req.System)
	for _, earlier := range req.Messages {
		size += len(earlier.Text())
	}
	m.Usage = model.Usage{Input: int64(size / 4), Output: int64(len(m.Text())/4 + 20*len(m.Calls()))} // This is only an estimate.
	return m, nil
}

// conclusion returns the reply for when no call is due. After a call, it repeats the
// last result that matters to the customer.
func conclusion(req model.Request) model.Message {
	last := req.Messages[len(req.Messages)-1]
	if last.Text() == followUp {
		return model.Assistant("Is all well now? " + remembered.FindString(req.System))
	}
	for _, m := range slices.Backward(req.Messages) {
		if last.Role == model.RoleTool && m.Role == model.RoleTool && m.Name != "write_file" {
			text := m.Text()
			return model.Assistant(text[strings.LastIndexByte(text, '\n')+1:])
		}
	}
	return model.Assistant("This model is scripted, and knows only its two tickets.")
}
