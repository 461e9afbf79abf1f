package tool_test

import (
	"context"
	"fmt"

	"github.com/deepgraph-go/deepgraph/tool"
)

func Example() {
	type Refund struct {
		Order  int    `json:"order" jsonschema:"description=The order's number,minimum=1"`
		Reason string `json:"reason,omitempty" jsonschema:"enum=damaged,enum=late"`
	}
	refund := tool.New("refund", "Refund an order.", func(_ context.Context, in Refund) (string, error) {
		return fmt.Sprintf("Refunded order %d.", in.Order), nil
	})

	res, err := refund.Run(context.Background(), `{"order": 7, "reason": "late"}`)
	fmt.Println(res.Text(), err)

	_, err = refund.Run(context.Background(), `{"id": 7, "reason": "lost"}`)
	fmt.Println(err)
	// Output:
	// Refunded order 7. <nil>
	// invalid arguments:
	// missing required property "order"
	// unknown property "id"
	// at /reason: got "lost", want one of "damaged", "late"
}
