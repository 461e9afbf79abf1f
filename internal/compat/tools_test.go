package compat

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/todo"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/remote"
	"github.com/deepgraph-go/deepgraph/server"
	"github.com/deepgraph-go/deepgraph/tool"
	"github.com/deepgraph-go/deepgraph/tool/mcp"
)

// The "tools" fixtures have a thread for each tool whose schema the library
// makes or rewrites, with a call that waits for approval.

// heldCalls has, by tool, the call's arguments and a part of its result.
var heldCalls = map[string]struct{ args, result string }{
	"ls":                {`{"path":"/"}`, "note.md"},
	"read_file":         {`{"file_path":"/skills/tidy/SKILL.md","limit":9}`, "Put things away."},
	"write_file":        {`{"file_path":"/note.md","content":"new"}`, "Wrote /note.md."},
	"edit_file":         {`{"file_path":"/note.md","old_string":"old","new_string":"new"}`, "Edited /note.md."},
	"delete":            {`{"file_path":"/note.md"}`, "Deleted /note.md."},
	"glob":              {`{"pattern":"n*.md"}`, "/note.md"},
	"grep":              {`{"pattern":"old","output_mode":"content"}`, "/note.md"},
	"write_todos":       {`{"todos":[{"content":"tidy up","status":"pending"}]}`, "The list is saved"},
	"task":              {`{"description":"hello","subagent_type":"general-purpose"}`, "heard hello"},
	"start_async_task":  {`{"description":"hello","subagent_type":"far"}`, `"status":"running"`},
	"check_async_task":  {`{"task_id":"none"}`, `no task with the id "none"`},
	"update_async_task": {`{"task_id":"none","message":"hurry"}`, `no task with the id "none"`},
	"cancel_async_task": {`{"task_id":"none"}`, `no task with the id "none"`},
	"list_async_tasks":  {`{}`, "no such tasks"},
	"mcp_draft7":        {`{"n":1}`, `got {"n":1}`},
	"mcp_openapi":       {`{"s":"a"}`, `got {"s":"a"}`},
	"mcp_lookahead":     {`{"s":"a"}`, `got {"s":"a"}`},
}

var mcpSchemas = map[string]string{
	"mcp_draft7": `{"$schema":"http://json-schema.org/draft-07/schema#","type":"object","additionalProperties":false,` +
		`"properties":{"n":{"type":"number"},"pair":{"type":"array","items":[{"type":"string"},{"type":"number"}]}}}`,
	"mcp_openapi":   `{"type":"object","properties":{"s":{"type":"string","nullable":true}}}`,
	"mcp_lookahead": `{"type":"object","properties":{"s":{"type":"string","pattern":"^(?!b)"}}}`,
}

// callNamedTool calls the tool that the user names, and then repeats its result.
func callNamedTool(_ context.Context, req model.Request) (model.Message, error) {
	last := req.Messages[len(req.Messages)-1]
	held, ok := heldCalls[last.Text()]
	if !ok {
		return model.Assistant("heard " + last.Text()), nil
	}
	return model.Assistant("", modeltest.Call(last.Text(), held.args)), nil
}

func mcpTools(t *testing.T) []tool.Tool {
	t.Helper()
	s := sdk.NewServer(&sdk.Implementation{Name: "echo"}, nil)
	for name, schema := range mcpSchemas {
		s.AddTool(&sdk.Tool{Name: name, InputSchema: json.RawMessage(schema)}, func(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "got " + string(req.Params.Arguments)}}}, nil
		})
	}
	web := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s }, nil))
	t.Cleanup(web.Close)
	client := must(mcp.Connect(t.Context(), map[string]mcp.Server{"echo": {URL: web.URL}}))(t)
	t.Cleanup(client.Close)
	return client.Tools()
}

func asyncTools(t *testing.T) agent.Middleware {
	t.Helper()
	far := must(agent.New(agent.Config{Model: modeltest.Func(callNamedTool), Checkpointer: new(checkpoint.Memory)}))(t)
	handler := must(server.New(newQueue(t, map[string]*graph.Graph{"agent": far}, nil), server.Config{}))(t)
	web := httptest.NewServer(handler)
	t.Cleanup(web.Close)
	return remote.Async(remote.SubAgent{Name: "far", Description: "Works elsewhere.", Endpoint: remote.Endpoint{URL: web.URL}})
}

func toolsGraphs(t *testing.T, db checkpoint.Saver) map[string]*graph.Graph {
	t.Helper()
	g := must(deepagent.New(deepagent.Config{
		Model: modeltest.Func(callNamedTool), Tools: mcpTools(t), Skills: []string{"/skills/"}, Checkpointer: db,
		Middleware:  []agent.Middleware{todo.New(), asyncTools(t)},
		InterruptOn: agent.Gate(slices.Collect(maps.Keys(heldCalls))...),
	}))(t)
	return map[string]*graph.Graph{"agent": g}
}

func fillTools(t *testing.T, db checkpoint.RunSaver) {
	t.Helper()
	graphs := toolsGraphs(t, db)
	for name := range heldCalls {
		in := agent.Ask(name).With(
			files.Channel.Of("/note.md", "old"),
			files.Channel.Of("/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies.\n---\nPut things away.\n"),
		)
		paused := must(graphs["agent"].Invoke(t.Context(), in, on(name)))(t)
		same(t, len(agent.Approvals(paused)), 1)
	}
	q := newQueue(t, graphs, nil)
	must(q.Submit(t.Context(), queue.Request{ID: "ended", Graph: "agent", Input: agent.Ask("hello"), Options: on("queued")}))(t)
	must(q.Wait(t.Context(), "queued", "ended"))(t)
	if err := q.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func resumeTools(t *testing.T, db checkpoint.RunSaver) {
	t.Helper()
	g := toolsGraphs(t, db)["agent"]
	for name, held := range heldCalls {
		paused := must(g.State(t.Context(), on(name)))(t)
		snap, err := g.Invoke(t.Context(), approveAll(paused), on(name))
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		if got := agent.Answer(snap); !strings.Contains(got, held.result) {
			t.Errorf("%s gave %q, want %q in it", name, got, held.result)
		}
	}
}
