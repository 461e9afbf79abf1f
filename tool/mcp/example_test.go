package mcp_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deepgraph-go/deepgraph/tool/mcp"
)

func Example() {
	shop := startShop()
	defer shop.Close()

	ctx := context.Background()
	client, err := mcp.Connect(ctx, map[string]mcp.Server{
		"shop": {URL: shop.URL, Prefix: "shop_"}, // or {Command: "./shop-server"}
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer client.Close()

	for _, t := range client.Tools() { // ready to give to an agent
		res, err := t.Run(ctx, `{"order": 7}`)
		fmt.Println(t.Name, res.Text(), err)
	}
	// Output: shop_status Order 7 has shipped. <nil>
}

func startShop() *httptest.Server {
	type args struct {
		Order int `json:"order"`
	}
	s := sdk.NewServer(&sdk.Implementation{Name: "shop"}, nil)
	sdk.AddTool(s, &sdk.Tool{Name: "status"}, func(_ context.Context, _ *sdk.CallToolRequest, in args) (*sdk.CallToolResult, any, error) {
		text := fmt.Sprintf("Order %d has shipped.", in.Order)
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}}, nil, nil
	})
	return httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s }, nil))
}
