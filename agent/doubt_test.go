package agent_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

func wantDoubt(t *testing.T, snap *graph.Snapshot, starts int) agent.Approval {
	t.Helper()
	a := onlyApproval(t, snap)
	if !a.InDoubt || a.Starts != starts {
		t.Fatalf("approval %+v, want one in doubt after %d starts", a, starts)
	}
	wantText(t, a.Description, "may already have run")
	return a
}

// killedInCall returns a tool recorder and a saver that dies during its first call.
func killedInCall() (*recorder, *mortal) {
	saver := &mortal{Saver: new(checkpoint.Memory)}
	return &recorder{then: func(_ context.Context, n int) error { saver.set(n == 1); return nil }}, saver
}

func TestCrashLeavesAnApprovedCallInDoubt(t *testing.T) {
	for _, mode := range []graph.Durability{graph.Sync, graph.Async, graph.Exit} {
		t.Run(fmt.Sprint("durability ", mode), func(t *testing.T) {
			r, saver := killedInCall()
			config, m := gated(r)
			config.Checkpointer = saver
			config.InterruptOn = agent.Gates{"refund": {Decisions: []agent.Decision{agent.Approve, agent.Edit}}}
			g, opts := build(t, config), graph.Options{Thread: "t", Durability: mode}
			first := onlyApproval(t, invoke(t, g, agent.Ask("go"), opts))
			if _, err := g.Invoke(t.Context(), graph.Resume(first.Edit([]byte(`{"order":8}`))), opts); !errors.Is(err, errKilled) {
				t.Fatal(err)
			}
			saver.set(false)
			if _, err := g.Invoke(t.Context(), graph.Resume(first.Approve()), opts); !errors.Is(err, graph.ErrAnswer) {
				t.Fatalf("the used approval gave %v", err)
			}
			again := wantDoubt(t, invoke(t, g, graph.Resume(), opts), 1)
			if again.ID == first.ID || string(again.Args) != `{"order":8}` || len(again.Decisions) != 4 || len(r.orders) != 1 {
				t.Fatalf("asked %+v after calls %v", again, r.orders)
			}
			invoke(t, g, graph.Resume(again.Approve()), opts)
			if !slices.Equal(r.orders, []int{8, 8}) || r.keys[0] != r.keys[1] {
				t.Errorf("calls %v with keys %q", r.orders, r.keys)
			}
			wantResult(t, m, "a", false, "changed its arguments", "refund done")
		})
	}
}

func TestCrashLeavesANonRepeatableCallInDoubt(t *testing.T) {
	for _, mode := range []graph.Durability{graph.Sync, graph.Async, graph.Exit} {
		r, saver := killedInCall()
		config, m := gated(r)
		config.Checkpointer, config.InterruptOn, config.Tools[0].NotRepeatable = saver, nil, true
		g, opts := build(t, config), graph.Options{Thread: "t", Durability: mode}
		if _, err := g.Invoke(t.Context(), agent.Ask("go"), opts); !errors.Is(err, errKilled) {
			t.Fatal(err)
		}
		saver.set(false)
		a := wantDoubt(t, invoke(t, g, graph.Resume(), opts), 1)
		invoke(t, g, graph.Resume(a.Reject("")), opts)
		if len(r.orders) != 1 {
			t.Errorf("durability %d: calls %v", mode, r.orders)
		}
		wantResult(t, m, "a", true, "may already have taken effect")
	}
}

func TestCallDoesNotStartUnlessThatIsStored(t *testing.T) {
	var r recorder
	saver := &mortal{Saver: new(checkpoint.Memory)}
	config, _ := gated(&r)
	config.Checkpointer = saver
	entries := 0
	config.Middleware = []agent.Middleware{{Tool: func(ctx context.Context, c agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
		entries++
		saver.set(entries == 2) // between the answer and the start
		return next(ctx, c)
	}}}
	g := build(t, config)
	a := onlyApproval(t, invoke(t, g, agent.Ask("go"), thread))
	if _, err := g.Invoke(t.Context(), graph.Resume(a.Approve()), thread); !errors.Is(err, errKilled) || len(r.orders) != 0 {
		t.Fatalf("got %v after calls %v", err, r.orders)
	}
	saver.set(false)
	if snap := invoke(t, g, graph.Resume(), thread); agent.Answer(snap) != "done" || len(r.orders) != 1 {
		t.Errorf("the saved approval led to answer %q and calls %v", agent.Answer(snap), r.orders)
	}
}

var retryOnce = agent.Middleware{Tool: func(ctx context.Context, c agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
	res, err := next(ctx, c)
	if res.IsError {
		return next(ctx, c)
	}
	return res, err
}}

func TestRetryFindsACallInDoubt(t *testing.T) {
	r := recorder{then: func(context.Context, int) error { return errors.New("connection reset") }}
	config, m := gated(&r)
	config.Middleware = []agent.Middleware{retryOnce}
	g := build(t, config)
	first := onlyApproval(t, invoke(t, g, agent.Ask("go"), thread))
	again := wantDoubt(t, invoke(t, g, graph.Resume(first.Approve()), thread), 1)
	// A rejection is an error result too, and retrying it must not ask again.
	if snap := invoke(t, g, graph.Resume(again.Reject("")), thread); agent.Answer(snap) != "done" || len(r.orders) != 1 {
		t.Errorf("answer %q after calls %v", agent.Answer(snap), r.orders)
	}
	wantResult(t, m, "a", true, "declined")
}

func TestNonRepeatableWithoutACheckpointer(t *testing.T) {
	r := recorder{then: func(context.Context, int) error { return errors.New("connection reset") }}
	config, m := gated(&r)
	config.Checkpointer, config.InterruptOn, config.Tools[0].NotRepeatable = nil, nil, true
	config.Middleware = []agent.Middleware{retryOnce}
	invoke(t, build(t, config), agent.Ask("go"), graph.Options{})
	if len(r.orders) != 1 {
		t.Errorf("calls %v", r.orders)
	}
	wantResult(t, m, "a", true, "may already have")
}

func TestReplayFindsACallInDoubt(t *testing.T) {
	var r recorder
	config, _ := gated(&r)
	g := build(t, config)
	paused := invoke(t, g, agent.Ask("go"), thread)
	invoke(t, g, graph.Resume(onlyApproval(t, paused).Approve()), thread)
	for starts := 1; starts <= 2; starts++ {
		a := wantDoubt(t, invoke(t, g, graph.Replay(), paused.At()), starts)
		invoke(t, g, graph.Resume(a.Approve()), thread)
		if len(r.orders) != starts+1 {
			t.Fatalf("%d approvals led to calls %v", starts+1, r.orders)
		}
	}
}
