//go:build e2e

package sdk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
	"github.com/deepgraph-go/deepgraph/tool"
)

func TestJavaScript(t *testing.T) { drive(t, 7, "node", "--test", "client.test.js") }

func TestReact(t *testing.T) { drive(t, 7+10+200, "node", "--test", "react.test.js") }

func TestLangChainReact(t *testing.T) {
	drive(t, 7+10+3000, "node", "--test", "langchain-react.test.js")
}

func TestPython(t *testing.T) { drive(t, 7, python, "-B", "client_test.py", "-v") }

func TestRemoteGraph(t *testing.T) {
	drive(t, 7+10+200+3000, python, "-B", "remote_graph_test.py", "-v")
}

func TestJavaScriptMethods(t *testing.T) { countMethods(t, "JS_METHODS", "node", "methods.js") }

func TestPythonMethods(t *testing.T) { countMethods(t, "PYTHON_METHODS", python, "-B", "methods.py") }

const python = ".venv/bin/python"

var workingMethods = regexp.MustCompile(`(?m)^(\d+) of \d+ methods work$`)

// countMethods runs a program that tries each method of a client. The variable says how many must work.
func countMethods(t *testing.T, variable, program string, args ...string) {
	want := os.Getenv(variable)
	if want == "" {
		t.Fatalf("%s is not set: run scripts/e2e", variable)
	}
	count := workingMethods.FindStringSubmatch(drive(t, 0, program, args...))
	if count == nil || count[1] != want {
		t.Errorf("the count is %q, and scripts/e2e has %s=%s", count, variable, want)
	}
}

// drive runs a client's tests against a server of their own, on bbolt, and returns their
// output. The numbers of the orders that they have refunded must add up to the given total.
func drive(t *testing.T, total int64, program string, args ...string) string {
	t.Parallel()
	db, err := bolt.Open(filepath.Join(t.TempDir(), "sdk.db"))
	must(t, err)
	defer func() { must(t, db.Close()) }()

	var refunded atomic.Int64
	refund := tool.New("refund", "Refund an order.", func(_ context.Context, in struct {
		Order int64 `json:"order"`
	}) (string, error) {
		refunded.Add(in.Order)
		return fmt.Sprintf("refunded %d", in.Order), nil
	})
	shipped := graph.Signal[string]{Name: "shipped"}
	track := tool.New("track", "Wait for a parcel.", func(ctx context.Context, _ struct{}) (string, error) {
		return shipped.WaitFor(ctx, 24*time.Hour)
	})
	settings := tool.New("settings", "Read the context.", func(ctx context.Context, _ struct{}) (json.RawMessage, error) {
		return graph.Context[json.RawMessage]().From(ctx)
	})
	g, err := deepagent.New(deepagent.Config{
		Name: "desk", Model: rambling{modeltest.Func(play)}, Checkpointer: db, Signals: []graph.AnySignal{shipped},
		Tools: []tool.Tool{track, settings, refund}, InterruptOn: agent.Gate("refund"),
		SubAgents: []deepagent.SubAgent{{
			Name: "billing", Description: "Refunds.", SystemPrompt: "You refund.", Tools: []tool.Tool{refund}, InterruptOn: agent.Gate("refund"),
		}, {
			Name: "clerk", Description: "Repeats.", SystemPrompt: "You repeat.",
		}},
	})
	must(t, err)
	q, err := queue.New(queue.Config{Graphs: map[string]*graph.Graph{"agent": g}})
	must(t, err)
	defer q.Shutdown(t.Context()) //nolint:errcheck // the clients leave no run going
	handler, err := server.New(q, server.Config{Token: "s3cret"})
	must(t, err)
	web := httptest.NewServer(flaky(handler))
	defer web.Close()

	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "SERVER_URL=" + web.URL, "LANGGRAPH_API_KEY=s3cret"}
	out, err := cmd.CombinedOutput()
	if t.Logf("%s", out); err != nil {
		t.Fatalf("%s: %v (scripts/e2e installs the clients)", program, err)
	}
	if got := refunded.Load(); got != total {
		t.Errorf("the refunded orders add up to %d, want %d", got, total)
	}
	return string(out)
}

// play is the model. It gives "refund N" to billing and "ask TEXT" to the clerk, refunds each
// order of "pay N M" itself, fails at "fail", waits to be cancelled at "hold", calls the tool
// at "track" and "settings", and repeats anything else.
func play(ctx context.Context, req model.Request) (model.Message, error) {
	last := req.Messages[len(req.Messages)-1]
	switch order, delegate := strings.CutPrefix(last.Text(), "refund "); {
	case last.Role == model.RoleTool:
		return model.Assistant("Done: " + last.Text()), nil
	case strings.Contains(req.System, "You refund."):
		return model.Assistant("", modeltest.Call("refund", `{"order":`+last.Text()+`}`)), nil
	case delegate:
		return model.Assistant("On it.", deepagent.TaskCall("billing", order)), nil
	case strings.HasPrefix(last.Text(), "ask "):
		return model.Assistant("Asking.", deepagent.TaskCall("clerk", strings.TrimPrefix(last.Text(), "ask "))), nil
	case strings.HasPrefix(last.Text(), "pay "):
		var calls []model.Call
		for _, order := range strings.Fields(last.Text())[1:] {
			calls = append(calls, modeltest.Call("refund", `{"order":`+order+`}`))
		}
		return model.Assistant("Paying.", calls...), nil
	case last.Text() == "settings":
		return model.Assistant("", modeltest.Call("settings", `{}`)), nil
	case last.Text() == "fail":
		return model.Message{}, errors.New("out of ink")
	case last.Text() == "track":
		return model.Assistant("Tracking.", modeltest.Call("track", `{}`)), nil
	case last.Text() == "hold":
		<-ctx.Done()
		return model.Message{}, ctx.Err()
	}
	return model.Assistant("You said " + last.Text()), nil
}

// rambling is a model that begins a reply to "ramble", and then waits to be cancelled.
type rambling struct{ model.Model }

func (m rambling) Generate(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Message, error) {
	if req.Messages[len(req.Messages)-1].Text() != "ramble" {
		return m.Model.Generate(ctx, req, emit)
	}
	emit(model.Delta{Kind: model.PartText, Text: "Well"})
	<-ctx.Done()
	return model.Message{}, ctx.Err()
}

// flaky breaks the connection of a request that has the header X-Flaky, after
// four writes.
func flaky(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Flaky") != "" {
			w = &fuse{w, 4}
		}
		next.ServeHTTP(w, r)
	})
}

type fuse struct {
	http.ResponseWriter
	left int
}

func (f *fuse) Unwrap() http.ResponseWriter { return f.ResponseWriter }

func (f *fuse) Write(data []byte) (int, error) {
	if f.left--; f.left == -1 {
		conn, _, err := http.NewResponseController(f.ResponseWriter).Hijack()
		return 0, errors.Join(http.ErrAbortHandler, err, conn.Close())
	}
	return f.ResponseWriter.Write(data)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
