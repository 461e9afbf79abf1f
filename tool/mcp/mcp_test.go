package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/tool"
)

func TestListsEveryPage(t *testing.T) {
	eachTransport(t, func(t *testing.T, s Server, _ lines) {
		c := connect(t, s)
		notRepeatable := map[string]bool{}
		for _, tl := range c.Tools() {
			if err := tl.Err(); err != nil {
				t.Error(err)
			}
			notRepeatable[tl.Name] = tl.NotRepeatable
		}
		want := map[string]bool{"echo": false, "reply": false, "crash": true, "env": true, "order": true, "pid": true, "reject": true, "wait": true}
		if !maps.Equal(notRepeatable, want) {
			t.Errorf("got %v, want %v", notRepeatable, want)
		}

		tools, err := c.Select("pid", "echo")
		if err != nil || string(tools[0].Spec().Schema) != `{"properties":{},"type":"object"}` || tools[1].Description != "Repeats its arguments." {
			t.Errorf("got %+v, %v", tools, err)
		}
		_, err = c.Select("echo", "ecko")
		wantError(t, err, `["ecko"]`, `"echo"`)
	})
}

func TestCalls(t *testing.T) {
	eachTransport(t, func(t *testing.T, s Server, _ lines) {
		c := connect(t, s)
		pid := mustRun(t, c, "pid", "")
		var wg sync.WaitGroup
		for i := range int64(16) {
			wg.Go(func() {
				res, err := run(t.Context(), c, "echo", fmt.Sprintf("{\n\"n\": %d}", 1<<60+i))
				if want := fmt.Sprintf(`{"n":%d}`, 1<<60+i); err != nil || res.Text() != want {
					t.Errorf("got %q, %v, want %s", res.Text(), err, want)
				}
			})
		}
		wg.Wait()

		_, err := run(t.Context(), c, "echo", `{"n":"one"}`)
		wantError(t, err, "at /n: got string, want integer")
		_, err = run(t.Context(), c, "reject", "")
		wantError(t, err, `mcp server "shop"`, "rejected {}")
		if mustRun(t, c, "pid", "") != pid {
			t.Error("an error restarted the server")
		}
	})
}

func TestResults(t *testing.T) {
	png := model.Part{Kind: model.PartImage, Image: &model.Image{MediaType: "image/png", Data: []byte("\x89PNG\r\n\x1a\n")}}
	parts := func(p ...model.Part) tool.Result { return tool.Result{Parts: p} }
	c := connect(t, program("well"))
	for reply, want := range map[string]tool.Result{
		`{"content":[]}`: {},
		`{"content":[{"type":"text","text":"no such order"}],"isError":true}`:                                      tool.Errorf("no such order"),
		`{"content":[{"type":"text","text":"a"},{"type":"text","text":"b"}]}`:                                      parts(model.Text("a\n"), model.Text("b")),
		`{"content":[{"type":"image","mimeType":"image/png","data":"iVBORw0KGgo="}]}`:                              parts(png),
		`{"content":[{"type":"image","mimeType":"image/svg+xml","data":"YWJj"}]}`:                                  tool.Text("[an image (image/svg+xml, 3 bytes) cannot be shown]"),
		`{"content":[{"type":"audio","mimeType":"audio/wav","data":"YWJj"}]}`:                                      tool.Text("[audio (audio/wav, 3 bytes) cannot be shown]"),
		`{"content":[{"type":"resource_link","name":"Order","uri":"shop://7"}]}`:                                   tool.Text("[Order](shop://7)"),
		`{"content":[{"type":"resource","resource":{"uri":"shop://7","text":"paid"}}]}`:                            tool.Text("shop://7:\npaid"),
		`{"content":[{"type":"resource","resource":{"uri":"a:b","mimeType":"image/jpeg","blob":"iVBORw0KGgo="}}]}`: parts(png),
		`{"content":[{"type":"resource","resource":{"uri":"a:b","mimeType":"text/plain","blob":"YWJj"}}]}`:         tool.Text("a:b:\nabc"),
		`{"content":[{"type":"image","mimeType":"image/png","data":"YWJj"}]}`:                                      tool.Text("[an image (image/png, 3 bytes) cannot be shown]"),

		`{"structuredContent":{"n":1}}`: tool.Text(`{"n":1}`),
		`{"structuredContent":{"n":"a\nb"},"content":[{"type":"text","text":"{\"n\": \"a\\nb\"}"}]}`:                              tool.Text(`{"n": "a\nb"}`),
		`{"structuredContent":{"result":"a\nb"},"content":[{"type":"text","text":"a\nb"}]}`:                                       tool.Text("a\nb"),
		`{"structuredContent":{"ids":[7,9]},"content":[{"type":"text","text":"Two orders."}]}`:                                    parts(model.Text("Two orders.\n"), model.Text(`{"ids":[7,9]}`)),
		`{"structuredContent":{"data":"iVBORw0KGgo="},"content":[{"type":"image","mimeType":"image/png","data":"iVBORw0KGgo="}]}`: parts(png),
	} {
		if got, err := run(t.Context(), c, "reply", reply); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v, %v\nwant %+v", reply, got, err, want)
		}
	}
}

func TestCancelReachesTheServer(t *testing.T) {
	eachTransport(t, func(t *testing.T, s Server, log lines) {
		c := connect(t, s)
		pid := mustRun(t, c, "pid", "")
		ctx, cancel := context.WithCancel(t.Context())
		done := begin(ctx, c, "wait", "")
		log.await("waiting")
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want context.Canceled", err)
		}
		log.await("cancelled")
		if mustRun(t, c, "pid", "") != pid {
			t.Error("cancelling restarted the server")
		}
	})
}

func TestTimeoutIsNotTheCallersCancellation(t *testing.T) {
	c := connect(t, program("well"))
	c.conns[0].server.Timeout = 10 * time.Millisecond
	_, err := run(t.Context(), c, "wait", "")
	wantError(t, err, "timeout of 10ms")
	if errors.Is(err, context.DeadlineExceeded) {
		t.Error("an agent would take this for the end of its own run")
	}
}

func TestCloseFailsCalls(t *testing.T) {
	eachTransport(t, func(t *testing.T, s Server, log lines) {
		c := connect(t, s)
		done := begin(t.Context(), c, "wait", "")
		log.await("waiting")
		c.Close()
		wantError(t, <-done, "the client is closed")
		log.await("cancelled")
		_, err := run(t.Context(), c, "echo", "")
		wantError(t, err, "the client is closed")
	})
}

func TestNames(t *testing.T) {
	long := strings.Repeat("x", 70)
	want := map[string]string{
		"files.read": "files_read",
		"3d":         "_3d",
		"a_b":        "a_b",
		"a.b":        "a_b_1eef715d",
		long + "1":   long[:55] + "_dc554f41",
		long + "2":   long[:55] + "_455c1efb",
	}
	s := sdk.NewServer(&sdk.Implementation{Name: "test"}, nil)
	for name := range want {
		add(s, &sdk.Tool{Name: name}, func(context.Context, json.RawMessage) (*sdk.CallToolResult, error) { return text(name) })
	}
	c := connect(t, Server{URL: listen(t, handlerFor(s, nil)).URL})
	for theirs, ours := range want {
		if got := mustRun(t, c, ours, ""); got != theirs {
			t.Errorf("%s called %s, want %s", ours, got, theirs)
		}
	}
	for _, tl := range c.Tools() {
		if err := tl.Err(); err != nil {
			t.Error(err)
		}
	}
}

func TestNameClash(t *testing.T) {
	url := listen(t, handlerFor(newServer(io.Discard), nil)).URL
	_, err := Connect(t.Context(), map[string]Server{"a": program("well"), "b": {URL: url}})
	wantError(t, err, `"a" and "b" both have a tool "crash"`, "prefix")

	c, err := Connect(t.Context(), map[string]Server{"a": program("well"), "b": {URL: url, Prefix: "b_"}})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if mustRun(t, c, "pid", "") == mustRun(t, c, "b_pid", "") {
		t.Error("both names reach one server")
	}
}

func TestAwkwardSchemas(t *testing.T) {
	s := sdk.NewServer(&sdk.Implementation{Name: "test"}, nil)
	for name, schema := range map[string]string{
		"lookahead": `{"$schema":"http://json-schema.org/draft-07/schema#","type":"object","properties":{"to":{"anyOf":[{"pattern":"^(?!\\.)"}]},"pattern":{"pattern":"^a"}}}`,
		"dangling":  `{"type":"object","properties":{"a":{"$ref":"#/$defs/missing"}}}`,
	} {
		add(s, &sdk.Tool{Name: name, InputSchema: json.RawMessage(schema)}, func(context.Context, json.RawMessage) (*sdk.CallToolResult, error) { return text("ok") })
	}
	c := connect(t, Server{URL: listen(t, handlerFor(s, nil)).URL})
	mustRun(t, c, "lookahead", `{"to":"x"}`)
	_, err := run(t.Context(), c, "lookahead", `{"pattern":"b"}`)
	wantError(t, err, "at /pattern", "^a")
	mustRun(t, c, "dangling", `{"a":1}`)
}

func TestEndlessList(t *testing.T) {
	s := newServer(io.Discard)
	s.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
			if list, ok := req.(*sdk.ListToolsRequest); ok && list.Params != nil {
				list.Params.Cursor = ""
			}
			return next(ctx, method, req)
		}
	})
	_, err := Connect(t.Context(), map[string]Server{"shop": {URL: listen(t, handlerFor(s, nil)).URL}})
	wantError(t, err, "go round in a circle")
}

func TestConnectReportsEveryMistake(t *testing.T) {
	_, err := Connect(t.Context(), map[string]Server{
		"a": {},
		"b": {Command: "x", URL: "y"},
		"c": {Command: "x", Headers: map[string]string{"A": "b"}},
		"d": {URL: "y", Args: []string{"z"}},
		"e": {URL: "no-scheme/mcp"},
		"f": {Command: "no-such-mcp-server"},
		"g": {Command: program("well").Command, Dir: t.TempDir() + "/absent"},
		"h": program("well"),
	})
	wantError(t, err, `"a": set either`, `"b": set either`, `"c": headers go with a URL`, `"d": args and env go with a command`,
		`"e": its URL must`, `"f": cannot start: exec: "no-such-mcp-server"`, "absent")
}
