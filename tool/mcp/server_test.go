package mcp

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"github.com/deepgraph-go/deepgraph/tool"
)

// TestMain makes the test binary an MCP server when it is run as one.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "serve" {
		serve(os.Args[2])
		return
	}
	grace = 200 * time.Millisecond
	goleak.VerifyTestMain(m)
}

// held stays open for as long as the server runs.
var held *os.File

func serve(mode string) {
	run := func(in io.ReadCloser) {
		held, _ = os.OpenFile(os.Getenv("HOLD"), os.O_WRONLY, 0)
		if held != nil {
			fmt.Fprint(held, "held")
		}
		_ = newServer(os.Stderr).Run(context.Background(), &sdk.IOTransport{Reader: in, Writer: os.Stdout})
	}
	switch mode {
	case "well":
		run(os.Stdin)
	case "busy": // has a tool that always asks to be called again
		s := newOnly(newServer(os.Stderr))
		add(s, &sdk.Tool{Name: "later"}, func(context.Context, json.RawMessage) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{}}, nil
		})
		_ = s.Run(context.Background(), &sdk.StdioTransport{})
	case "refuse":
		fmt.Fprintln(os.Stderr, "the key", os.Getenv("SHOP_KEY"), "has expired")
		os.Exit(2)
	case "new":
		_ = newOnly(newServer(os.Stderr)).Run(context.Background(), &sdk.StdioTransport{})
	case "old, exits", "old, hangs", "chatty", "closes its input":
		serveOld(mode)
	case "flood":
		fmt.Print(`"` + strings.Repeat("x", sdk.DefaultMaxLineLength))
	case "mute":
		_, _ = io.Copy(io.Discard, os.Stdin)
	case "deaf": // stops reading in the middle of a large request
		run(io.NopCloser(io.MultiReader(io.LimitReader(os.Stdin, 20_000), stall{})))
	case "stubborn":
		signal.Ignore(syscall.SIGTERM)
		run(os.Stdin)
		time.Sleep(time.Minute)
	case "launcher":
		cmd := exec.Command(os.Args[0], "serve", "stubborn")
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
		_ = cmd.Run()
	}
}

// oldAnswer answers as a server from before server/discover, with one tool.
func oldAnswer(request string) string {
	result := map[string]string{
		"initialize": `{"protocolVersion":"2024-11-05","capabilities":{"tools":{}},"serverInfo":{"name":"old","version":"1"}}`,
		"tools/list": `{"tools":[{"name":"pay","inputSchema":{"type":"object"}},{"name":"pay"}]}`,
		"tools/call": `{"content":[{"type":"text","text":"paid"}]}`,
	}[gjson.Get(request, "method").Str]
	if result == "" {
		return ""
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, gjson.Get(request, "id").Raw, result)
}

func serveOld(mode string) {
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		method := gjson.Get(in.Text(), "method").Str
		switch {
		case method == "server/discover" && mode == "old, exits":
			os.Exit(1)
		case method == "server/discover":
			_, _ = io.Copy(io.Discard, os.Stdin)
		case method == "tools/call" && mode == "closes its input":
			_ = os.Stdin.Close()
			defer time.Sleep(time.Minute)
		case mode == "chatty":
			fmt.Print("[INFO] Got " + in.Text() + "\r\n\n{\"level\":30,\"id\":1}\n42\n{'an': \"open string\n")
			fmt.Print(`{"jsonrpc":"2.0","id":null,"error":{"code":-32601,"message":"What?"}}` + "\n\ufeff")
		}
		fmt.Println(oldAnswer(in.Text()))
	}
}

type stall struct{}

func (stall) Read([]byte) (int, error) {
	fmt.Fprintln(os.Stderr, "stalled")
	time.Sleep(time.Minute)
	return 0, io.EOF
}

type handler = func(ctx context.Context, args json.RawMessage) (*sdk.CallToolResult, error)

func add(s *sdk.Server, t *sdk.Tool, h handler) {
	if t.InputSchema == nil {
		t.InputSchema = json.RawMessage(`{"type":"object"}`)
	}
	s.AddTool(t, func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return h(ctx, req.Params.Arguments)
	})
}

func text(v any) (*sdk.CallToolResult, error) {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprint(v)}}}, nil
}

// newServer returns a server that lists its tools two to a page.
func newServer(log io.Writer) *sdk.Server {
	s := sdk.NewServer(&sdk.Implementation{Name: "test"}, &sdk.ServerOptions{PageSize: 2})
	add(s, &sdk.Tool{
		Name: "echo", Description: "Repeats its arguments.", Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true},
		InputSchema: json.RawMessage(`{"type":"object","properties":{"n":{"type":"integer"}}}`),
	}, func(_ context.Context, args json.RawMessage) (*sdk.CallToolResult, error) { return text(string(args)) })

	addOrder(s)

	// reply returns the result that its arguments spell out.
	add(s, &sdk.Tool{Name: "reply", Annotations: &sdk.ToolAnnotations{IdempotentHint: true}}, func(_ context.Context, args json.RawMessage) (*sdk.CallToolResult, error) {
		res := new(sdk.CallToolResult)
		return res, json.Unmarshal(args, res)
	})
	for name, h := range map[string]handler{
		"pid": func(context.Context, json.RawMessage) (*sdk.CallToolResult, error) { return text(os.Getpid()) },
		"env": func(context.Context, json.RawMessage) (*sdk.CallToolResult, error) {
			dir, _ := os.Getwd()
			return text(strings.Join(append(os.Environ(), "dir="+dir), "\n"))
		},
		"reject": func(_ context.Context, args json.RawMessage) (*sdk.CallToolResult, error) {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "rejected " + string(args)}
		},
		"wait": func(ctx context.Context, _ json.RawMessage) (*sdk.CallToolResult, error) {
			fmt.Fprintln(log, "waiting")
			<-ctx.Done()
			fmt.Fprintln(log, "cancelled")
			return nil, ctx.Err()
		},
		"crash": func(context.Context, json.RawMessage) (*sdk.CallToolResult, error) {
			fmt.Fprintln(log, "out of memory")
			os.Exit(3)
			return nil, nil
		},
	} {
		add(s, &sdk.Tool{Name: name}, h)
	}
	return s
}

// newOnly makes s refuse the older protocol's first request.
func newOnly(s *sdk.Server) *sdk.Server {
	s.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
			if method == "initialize" {
				return nil, &jsonrpc.Error{Code: sdk.CodeUnsupportedProtocolVersion, Message: "too old"}
			}
			return next(ctx, method, req)
		}
	})
	return s
}

// lines passes on what a server logs.
type lines chan string

func (l lines) Write(b []byte) (int, error) {
	for line := range strings.Lines(string(b)) {
		l <- strings.TrimSpace(line)
	}
	return len(b), nil
}

func (l lines) await(want string) {
	for <-l != want {
	}
}

func program(mode string) Server {
	exe, _ := os.Executable()
	// The race detector would linger for a second at exit.
	return Server{Command: exe, Args: []string{"serve", mode}, Env: map[string]string{"GORACE": "atexit_sleep_ms=0"}}
}

func handlerFor(s *sdk.Server, opts *sdk.StreamableHTTPOptions) http.Handler {
	return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s }, opts)
}

func listen(t *testing.T, h http.Handler) *httptest.Server {
	ts := httptest.NewServer(h)
	t.Cleanup(ts.Close)
	return ts
}

// eachTransport runs test against the same server as a process and over HTTP.
func eachTransport(t *testing.T, test func(t *testing.T, s Server, log lines)) {
	t.Run("stdio", func(t *testing.T) {
		s, log := program("well"), make(lines, 100)
		s.Stderr = log
		test(t, s, log)
	})
	t.Run("http", func(t *testing.T) {
		log := make(lines, 100)
		test(t, Server{URL: listen(t, handlerFor(newServer(log), nil)).URL}, log)
	})
	t.Run("stateless http", func(t *testing.T) {
		log := make(lines, 100)
		opts := &sdk.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true}
		test(t, Server{URL: listen(t, handlerFor(newServer(log), opts)).URL}, log)
	})
}

func connect(t *testing.T, s Server) *Client {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel() // the connection must outlive it
	c, err := Connect(ctx, map[string]Server{"shop": s})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func run(ctx context.Context, c *Client, name, args string) (tool.Result, error) {
	tools, err := c.Select(name)
	if err != nil {
		return tool.Result{}, err
	}
	return tools[0].Run(ctx, args)
}

// begin starts a call, and returns where its error will arrive.
func begin(ctx context.Context, c *Client, name, args string) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := run(ctx, c, name, args)
		done <- err
	}()
	return done
}

func mustRun(t *testing.T, c *Client, name, args string) string {
	t.Helper()
	res, err := run(t.Context(), c, name, args)
	if err != nil {
		t.Fatal(err)
	}
	return res.Text()
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, w := range words {
		if err == nil || !strings.Contains(err.Error(), w) {
			t.Fatalf("got error %v, want one with %q", err, w)
		}
	}
}

func wantNotRun(t *testing.T, err error, want bool) {
	t.Helper()
	if errors.Is(err, tool.ErrNotRun) != want {
		t.Errorf("got error %v, want ErrNotRun to be %t", err, want)
	}
}
