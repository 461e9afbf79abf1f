package deepagent_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/bolttest"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/tool"
)

func TestMain(m *testing.M) {
	if job := os.Getenv(victimEnv); job != "" {
		os.Exit(victim(job))
	}
	if job := os.Getenv(scribeEnv); job != "" {
		os.Exit(scribeMain(strings.Split(job, "\n")))
	}
	goleak.VerifyTestMain(m)
}

var thread = graph.Options{Thread: "t"}

var fileTools = []string{"delete", "edit_file", "glob", "grep", "ls", "read_file", "write_file"}

func call(id, name, args string) model.Call { return model.Call{ID: id, Name: name, Args: args} }

func task(id, subagent, description string) model.Call {
	return call(id, deepagent.TaskTool, deepagent.TaskCall(subagent, description).Args)
}

// script returns a model that makes each group of calls in turn, and then answers.
func script(answer string, turns ...[]model.Call) *modeltest.Model {
	var replies []model.Message
	for _, calls := range turns {
		replies = append(replies, model.Assistant("", calls...))
	}
	return modeltest.Script(append(replies, model.Assistant(answer))...)
}

func turn(calls ...model.Call) []model.Call { return calls }

// A cast is one model that plays several agents, told apart by name.
type cast map[string]*modeltest.Model

func (cast) Info() model.Info { return model.Info{Provider: "test", Name: "cast"} }

func (c cast) Generate(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Message, error) {
	name := graph.TaskFrom(ctx).Graph()
	if c[name] == nil {
		return model.Message{}, fmt.Errorf("no one plays %q", name)
	}
	return c[name].Generate(ctx, req, emit)
}

// A tally counts tool calls by name and text.
type tally struct {
	mu    sync.Mutex
	calls []string
}

type textArgs struct {
	Text string `json:"text,omitempty"`
}

func (c *tally) tool(name string) tool.Tool {
	return tool.New(name, "A test tool.", func(_ context.Context, in textArgs) (string, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.calls = append(c.calls, strings.TrimSpace(name+" "+in.Text))
		return name + " result " + in.Text, nil
	})
}

func (c *tally) want(t *testing.T, calls ...string) {
	t.Helper()
	if got := slices.Sorted(slices.Values(c.calls)); !slices.Equal(got, calls) {
		t.Errorf("tool calls %q, want %q", got, calls)
	}
}

func build(t *testing.T, c deepagent.Config) *graph.Graph {
	t.Helper()
	g, err := deepagent.New(c)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func invoke(t *testing.T, g *graph.Graph, in graph.Input) *graph.Snapshot {
	t.Helper()
	var opts graph.Options
	if g.Checkpointer() != nil {
		opts = thread
	}
	snap, err := g.Invoke(t.Context(), in, opts)
	if err != nil {
		t.Fatal(err)
	}
	return snap
}

func lastRequest(t *testing.T, m *modeltest.Model) model.Request {
	t.Helper()
	requests := m.Requests()
	if len(requests) == 0 {
		t.Fatal("the model was never called")
	}
	return requests[len(requests)-1]
}

// everything returns all that a model was sent, as text.
func everything(m *modeltest.Model) string {
	data, _ := json.Marshal(m.Requests())
	return string(data)
}

// extraTools returns the sorted names of the tools offered besides the file
// tools, which must all be there.
func extraTools(t *testing.T, m *modeltest.Model) []string {
	t.Helper()
	var names []string
	tools := lastRequest(t, m).Tools
	for _, spec := range tools {
		if !slices.Contains(fileTools, spec.Name) {
			names = append(names, spec.Name)
		}
	}
	if len(tools)-len(names) != len(fileTools) {
		t.Errorf("only %d of the file tools are offered", len(tools)-len(names))
	}
	slices.Sort(names)
	return names
}

func descriptionOf(t *testing.T, m *modeltest.Model, name string) string {
	t.Helper()
	for _, spec := range lastRequest(t, m).Tools {
		if spec.Name == name {
			return spec.Description
		}
	}
	return ""
}

func resultOf(t *testing.T, m *modeltest.Model, callID string) model.Message {
	t.Helper()
	found := slices.DeleteFunc(slices.Clone(lastRequest(t, m).Messages), func(m model.Message) bool { return m.CallID != callID })
	if len(found) != 1 {
		t.Fatalf("the model saw %d results for call %q, want 1", len(found), callID)
	}
	return found[0]
}

func wantReport(t *testing.T, m *modeltest.Model, callID, text string) {
	t.Helper()
	if res := resultOf(t, m, callID); res.IsError || res.Text() != text {
		t.Errorf("result of %q is %q (error: %v), want %q", callID, res.Text(), res.IsError, text)
	}
}

func wantError(t *testing.T, m *modeltest.Model, callID string, parts ...string) {
	t.Helper()
	res := resultOf(t, m, callID)
	if !res.IsError {
		t.Errorf("result of %q is no error: %s", callID, res.Text())
	}
	wantText(t, res.Text(), parts...)
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from %.2000q", part, got)
		}
	}
}

func wantNoText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(got, part) {
			t.Errorf("%q should not be in %.2000q", part, got)
		}
	}
}

func wantBuildError(t *testing.T, c deepagent.Config, parts ...string) {
	t.Helper()
	_, err := deepagent.New(c)
	if err == nil {
		t.Fatalf("it built; want an error with %q", parts)
	}
	wantText(t, err.Error(), parts...)
}

// restarter returns a function that closes the file, opens it again and
// builds the agent anew, as a new process would.
func restarter(t *testing.T, c deepagent.Config) func() *graph.Graph {
	reopen := bolttest.Reopener(t)
	return func() *graph.Graph {
		c.Checkpointer = reopen()
		return build(t, c)
	}
}

func worker(name string) deepagent.SubAgent {
	return deepagent.SubAgent{Name: name, Description: "Does " + name + "'s work.", SystemPrompt: "You are " + name + "."}
}
