package agent_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/tool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var thread = graph.Options{Thread: "t"}

type order struct {
	Order int `json:"order"`
}

// A recorder is a tool that remembers its calls.
type recorder struct {
	mu     sync.Mutex
	orders []int
	keys   []string
	then   func(ctx context.Context, n int) error // after the nth call is noted
}

func (r *recorder) tool(name string) tool.Tool {
	return tool.New(name, "Acts on an order.", func(ctx context.Context, in order) (string, error) {
		call, _ := agent.CallFrom(ctx)
		r.mu.Lock()
		r.orders, r.keys = append(r.orders, in.Order), append(r.keys, call.Key())
		n := len(r.orders)
		r.mu.Unlock()
		if r.then != nil {
			if err := r.then(ctx, n); err != nil {
				return "", err
			}
		}
		return name + " done", nil
	})
}

func call(id, name, args string) model.Call { return model.Call{ID: id, Name: name, Args: args} }

// calling returns a model that makes the calls in one reply, and then says "done".
func calling(calls ...model.Call) *modeltest.Model {
	return modeltest.Script(model.Assistant("", calls...), model.Assistant("done"), model.Assistant("done again"))
}

func build(t *testing.T, c agent.Config) *graph.Graph {
	t.Helper()
	g, err := agent.New(c)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func invoke(t *testing.T, g *graph.Graph, in graph.Input, opts graph.Options) *graph.Snapshot {
	t.Helper()
	snap, err := g.Invoke(t.Context(), in, opts)
	if err != nil {
		t.Fatal(err)
	}
	return snap
}

func onlyApproval(t *testing.T, snap *graph.Snapshot) agent.Approval {
	t.Helper()
	pending := agent.Approvals(snap)
	if len(pending) != 1 || snap.Status != checkpoint.Paused {
		t.Fatalf("status %q with approvals %+v, want a pause on one", snap.Status, pending)
	}
	return pending[0]
}

func lastRequest(m *modeltest.Model) model.Request {
	requests := m.Requests()
	return requests[len(requests)-1]
}

// resultOf returns what the model was last told about a call.
func resultOf(t *testing.T, m *modeltest.Model, callID string) model.Message {
	t.Helper()
	var found []model.Message
	for _, msg := range lastRequest(m).Messages {
		if msg.CallID == callID {
			found = append(found, msg)
		}
	}
	if len(found) != 1 {
		t.Fatalf("the model saw %d results for call %q, want 1", len(found), callID)
	}
	return found[0]
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q does not contain %q", got, part)
		}
	}
}

func wantResult(t *testing.T, m *modeltest.Model, callID string, isError bool, parts ...string) {
	t.Helper()
	res := resultOf(t, m, callID)
	if res.IsError != isError {
		t.Errorf("result of %q has IsError %v: %s", callID, res.IsError, res.Text())
	}
	wantText(t, res.Text(), parts...)
}

var errKilled = errors.New("killed")

// A mortal saver stores nothing once it is dead, as if the process were gone.
type mortal struct {
	checkpoint.Saver
	mu     sync.Mutex
	dead   bool
	writes int
}

func (m *mortal) set(dead bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dead = dead
}

func (m *mortal) Claim(ctx context.Context, thread string, token checkpoint.Token) (checkpoint.Claim, error) {
	c, err := m.Saver.Claim(ctx, thread, token)
	return mortalClaim{c, m}, err
}

type mortalClaim struct {
	checkpoint.Claim
	saver *mortal
}

func (c mortalClaim) Write(ctx context.Context, b checkpoint.Batch) error {
	c.saver.mu.Lock()
	defer c.saver.mu.Unlock()
	if c.saver.dead {
		return errKilled
	}
	if b.Stores() {
		c.saver.writes++
	}
	return c.Claim.Write(ctx, b)
}
