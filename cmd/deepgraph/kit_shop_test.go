package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// The two ways for an agent file to reach a project's shop.
const (
	shopProgram = "mcp_servers:\n  shop:\n    command: ${SHOP_PROGRAM}\n    args: [" + relayArg + "]\n    env:\n      SHOP: ${SHOP_ADDRESS}\n"
	shopURL     = "mcp_servers:\n  shop:\n    url: ${SHOP_URL}\n    headers:\n      Authorization: Bearer ${SHOP_TOKEN}\n"
)

// A fakeShop is an MCP server with the tools lookup, which is read-only, and
// refund. It runs in the test, so it outlives the processes that use it.
type fakeShop struct {
	// While stall is set, a refund takes effect, is sent on stalled, and
	// never returns.
	stall   atomic.Bool
	stalled chan int

	mu       sync.Mutex
	refunded []int
}

func lookup(order int) chatCall { return chatCall{"lookup", fmt.Sprintf(`{"order":%d}`, order)} }
func refund(order int) chatCall { return chatCall{"refund", fmt.Sprintf(`{"order":%d}`, order)} }

// refunds returns the order of each refund that took effect, sorted.
func (s *fakeShop) refunds() []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(slices.Values(s.refunded))
}

// shop starts the server of [shopProgram] and [shopURL].
func (p *project) shop() *fakeShop {
	s := &fakeShop{stalled: make(chan int, 16)}
	server := s.server(p.t.Context())

	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer open-sesame" {
			http.Error(w, "wrong token", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	p.t.Cleanup(web.Close)
	p.setenv("SHOP_URL", web.URL)
	p.setenv("SHOP_TOKEN", "open-sesame")

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(p.t, err)
	p.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _ = server.Run(p.t.Context(), &sdk.IOTransport{Reader: conn, Writer: conn}) }()
		}
	}()
	program, err := os.Executable()
	must(p.t, err)
	p.setenv("SHOP_PROGRAM", program)
	p.setenv("SHOP_ADDRESS", listener.Addr().String())
	return s
}

func (s *fakeShop) server(test context.Context) *sdk.Server {
	type args struct {
		Order int `json:"order"`
	}
	server := sdk.NewServer(&sdk.Implementation{Name: "shop"}, nil)
	add := func(t *sdk.Tool, run func(ctx context.Context, order int) string) {
		sdk.AddTool(server, t, func(ctx context.Context, _ *sdk.CallToolRequest, in args) (*sdk.CallToolResult, any, error) {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: run(ctx, in.Order)}}}, nil, nil
		})
	}
	add(&sdk.Tool{Name: "lookup", Description: "Finds an order.", Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true}},
		func(_ context.Context, order int) string { return fmt.Sprintf("order %d is paid", order) })
	add(&sdk.Tool{Name: "refund", Description: "Refunds an order."}, func(ctx context.Context, order int) string {
		s.mu.Lock()
		s.refunded = append(s.refunded, order)
		s.mu.Unlock()
		if s.stall.Load() {
			s.stalled <- order
			select {
			case <-ctx.Done():
			case <-test.Done():
			}
		}
		return fmt.Sprintf("refunded %d", order)
	})
	return server
}

// Run with relayArg, the test binary is a stdio server that passes all on to
// the shop at $SHOP.
const relayArg = "relay-to-shop"

func relay() {
	conn, err := net.Dial("tcp", os.Getenv("SHOP"))
	if err != nil {
		panic(err)
	}
	go func() { _, _ = io.Copy(os.Stdout, conn) }()
	_, _ = io.Copy(conn, os.Stdin)
}
