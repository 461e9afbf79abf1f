package modeltest_test

import (
	"context"
	"fmt"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
)

func Example() {
	m := modeltest.Script(
		model.Assistant("", modeltest.Call("refund", `{"order": 7}`)),
		model.Assistant("Order 7 is refunded."),
	)

	// An agent given m would do this.
	req := model.Request{Messages: []model.Message{model.User("Refund order 7")}}
	reply, _ := m.Generate(context.Background(), req, nil)
	fmt.Println(reply.Calls()[0].Name)

	req.Messages = append(req.Messages, reply, model.Message{Role: model.RoleTool})
	reply, _ = m.Generate(context.Background(), req, nil)
	fmt.Println(reply.Text())

	fmt.Println(len(m.Requests()), "requests")
	// Output:
	// refund
	// Order 7 is refunded.
	// 2 requests
}
