package todo_test

import (
	"context"
	"fmt"
	"log"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/deepagent/todo"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

func Example() {
	m := modeltest.Script(
		model.Assistant("", modeltest.Call("write_todos", `{"todos": [
			{"content": "Find the bug", "status": "completed"},
			{"content": "Fix it", "status": "in_progress"}]}`)),
		model.Assistant("Found it."),
	)
	g, err := agent.New(agent.Config{Model: m, Middleware: []agent.Middleware{todo.New()}})
	if err != nil {
		log.Fatal(err)
	}
	res, err := g.Invoke(context.Background(), agent.Ask("Fix the build."), graph.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, item := range todo.Channel.Get(res) {
		fmt.Println(item.Status, item.Content)
	}
	// Output:
	// completed Find the bug
	// in_progress Fix it
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// write returns a call that lists the contents as pending.
func write(contents ...string) model.Call {
	items := make([]string, len(contents))
	for i, c := range contents {
		items[i] = fmt.Sprintf(`{"content":%q,"status":"pending"}`, c)
	}
	return modeltest.Call("write_todos", `{"todos":[`+strings.Join(items, ",")+`]}`)
}

func wantList(t *testing.T, r state.Reader, want ...string) {
	t.Helper()
	var got []string
	for _, item := range todo.Channel.Get(r) {
		got = append(got, item.Content)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the list is %q, want %q", got, want)
	}
}

// run plays the replies, and returns the end state and the model's last request.
func run(t *testing.T, replies ...model.Message) (*graph.Snapshot, model.Request) {
	m := modeltest.Script(append(replies, model.Assistant("done"))...)
	g := must(agent.New(agent.Config{Model: m, Middleware: []agent.Middleware{todo.New()}}))
	res := must(g.Invoke(t.Context(), agent.Ask("go"), graph.Options{}))
	return res, m.Requests()[len(replies)]
}

func TestEachCallReplacesTheList(t *testing.T) {
	res, req := run(t, model.Assistant("", write("a", "b")), model.Assistant("", write("b", "c")))
	wantList(t, res, "b", "c")
	if req.System != "" {
		t.Errorf("the system prompt is %q, want none", req.System)
	}
	res, _ = run(t, model.Assistant("", write("a")), model.Assistant("", write()))
	wantList(t, res)
}

func TestBadListChangesNothing(t *testing.T) {
	for args, want := range map[string]string{
		`{"todos":[{"content":"x","status":"done"}]}`:    "in_progress",
		`{"todos":[{"content":" ","status":"pending"}]}`: "item 1 has no content",
		`{}`: "todos",
	} {
		res, req := run(t, model.Assistant("", write("a")), model.Assistant("", modeltest.Call("write_todos", args)))
		wantList(t, res, "a")
		if got := req.Messages[4]; !got.IsError || !strings.Contains(got.Text(), want) {
			t.Errorf("%s gave %q, want an error with %q", args, got.Text(), want)
		}
	}
}

func TestCallsInOneReplySayWhatTheyDropped(t *testing.T) {
	res, req := run(t, model.Assistant("", write("a", "b"), write("b", "c"), write("d")))
	wantList(t, res, "d")
	for i, want := range [][]string{nil, {"a"}, {"b", "c"}} {
		text := req.Messages[2+i].Text()
		for _, item := range []string{"a", "b", "c", "d"} {
			if strings.Contains(text, fmt.Sprintf("Dropped: %q", item)) != slices.Contains(want, item) {
				t.Errorf("result %d is %q, want it to name %q as dropped", i, text, want)
			}
		}
	}
}

func TestEachAgentHasItsOwnList(t *testing.T) {
	shared := []agent.Middleware{todo.New()}
	idle := must(agent.New(agent.Config{Model: modeltest.Script(model.Assistant("ok")), Middleware: shared}))
	busy := must(agent.New(agent.Config{Model: modeltest.Script(model.Assistant("", write("child")), model.Assistant("ok")), Middleware: shared}))
	delegate := tool.New("delegate", "Delegate.", func(ctx context.Context, _ struct{}) (string, error) {
		wantList(t, must(idle.Invoke(ctx, agent.Ask("go"), graph.Options{Key: "idle"})))
		wantList(t, must(busy.Invoke(ctx, agent.Ask("go"), graph.Options{Key: "busy"})), "child")
		return "ok", nil
	})
	m := modeltest.Script(model.Assistant("", write("parent")), model.Assistant("", modeltest.Call("delegate", "{}")), model.Assistant("done"))
	path, thread := filepath.Join(t.TempDir(), "db"), graph.Options{Thread: "t"}
	db := must(bolt.Open(path))
	g := must(agent.New(agent.Config{Model: m, Tools: []tool.Tool{delegate}, Middleware: shared, Checkpointer: db}))
	res := must(g.Invoke(t.Context(), agent.Ask("go"), thread))
	if got := state.Messages.Get(res)[4].Text(); got != "ok" {
		t.Errorf("delegating gave %q", got)
	}
	if err := db.Close(); err != nil {
		t.Fatal(err)
	}
	db = must(bolt.Open(path))
	t.Cleanup(func() { _ = db.Close() })
	wantList(t, must(graph.Archive{Saver: db}.State(t.Context(), thread)), "parent")
}
