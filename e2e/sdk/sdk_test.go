//go:build e2e

package sdk

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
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

func TestJavaScript(t *testing.T) { drive(t, "node", "--test", "client.test.js") }

func TestReact(t *testing.T) { drive(t, "node", "--test", "react.test.js") }

func TestPython(t *testing.T) { drive(t, ".venv/bin/python", "-B", "client_test.py", "-v") }

// drive runs a client's tests against a server of their own, on bbolt. Each
// client approves the refund of order 7 once, and no other but order 0.
func drive(t *testing.T, program string, args ...string) {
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
	g, err := deepagent.New(deepagent.Config{
		Name: "desk", Model: modeltest.Func(play), Checkpointer: db, Tools: []tool.Tool{track}, Signals: []graph.AnySignal{shipped},
		SubAgents: []deepagent.SubAgent{{
			Name: "billing", Description: "Refunds.", SystemPrompt: "You refund.", Tools: []tool.Tool{refund}, InterruptOn: agent.Gate("refund"),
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
	if got := refunded.Load(); got != 7 {
		t.Errorf("the refunded orders add up to %d, want 7", got)
	}
}

// play is the model. It gives "refund N" to billing, fails at "fail", waits to
// be cancelled at "hold", calls the tool at "track", and repeats anything else.
func play(ctx context.Context, req model.Request) (model.Message, error) {
	last := req.Messages[len(req.Messages)-1]
	switch order, delegate := strings.CutPrefix(last.Text(), "refund "); {
	case last.Role == model.RoleTool:
		return model.Assistant("Done: " + last.Text()), nil
	case strings.Contains(req.System, "You refund."):
		return model.Assistant("", modeltest.Call("refund", `{"order":`+last.Text()+`}`)), nil
	case delegate:
		return model.Assistant("On it.", deepagent.TaskCall("billing", order)), nil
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
