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
	"github.com/deepgraph-go/deepgraph/tool"
)

var errDown = fmt.Errorf("%w: connection refused", tool.ErrNotRun)

// downFor returns a tool recorder whose calls with the given numbers do not run.
func downFor(calls ...int) *recorder {
	return &recorder{then: func(_ context.Context, n int) error {
		if slices.Contains(calls, n) {
			return errDown
		}
		return nil
	}}
}

func wantOutage(t *testing.T, g *graph.Graph, in graph.Input, opts graph.Options) {
	t.Helper()
	if _, err := g.Invoke(t.Context(), in, opts); !graph.IsOutage(err) {
		t.Fatalf("got %v, want an outage", err)
	}
}

// whatRan returns the arguments that each of the thread's decisions has started.
func whatRan(t *testing.T, g *graph.Graph) (ran []string) {
	t.Helper()
	decisions, err := graph.Archive{Saver: g.Checkpointer()}.Decisions(t.Context(), "t")
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range decisions {
		ruling, _ := agent.RulingOf(d)
		ran = append(ran, string(ruling.Ran))
	}
	return ran
}

func TestCallThatDidNotRunKeepsItsApproval(t *testing.T) {
	for _, mode := range []graph.Durability{graph.Sync, graph.Async, graph.Exit} {
		r := downFor(1, 2)
		config, m := gated(r)
		g, opts := build(t, config), graph.Options{Thread: "t", Durability: mode}
		a := onlyApproval(t, invoke(t, g, agent.Ask("go"), opts))
		wantOutage(t, g, graph.Resume(a.Edit([]byte(`{"order":8}`))), opts)
		wantOutage(t, g, graph.Resume(), opts)
		if ran := whatRan(t, g); !slices.Equal(ran, []string{""}) {
			t.Errorf("during the outage, the decisions have run %q", ran)
		}
		if snap := invoke(t, g, graph.Resume(), opts); agent.Answer(snap) != "done" || !slices.Equal(r.orders, []int{8, 8, 8}) {
			t.Fatalf("status %q after calls %v", snap.Status, r.orders)
		}
		if ran := whatRan(t, g); !slices.Equal(ran, []string{`{"order":8}`}) {
			t.Errorf("the decisions have run %q", ran)
		}
		wantResult(t, m, "a", false, "changed its arguments", "refund done")
	}
}

func TestUngatedCallThatDidNotRunIsMadeAgainUnasked(t *testing.T) {
	for _, notRepeatable := range []bool{false, true} {
		config, m := gated(downFor(1))
		config.InterruptOn, config.Tools[0].NotRepeatable = nil, notRepeatable
		g := build(t, config)
		wantOutage(t, g, agent.Ask("go"), thread)
		invoke(t, g, graph.Resume(), thread)
		wantResult(t, m, "a", false, "refund done")
	}
}

func TestKillBeforeTheWithdrawalLeavesACallInDoubt(t *testing.T) {
	saver := &mortal{Saver: new(checkpoint.Memory)}
	config, _ := gated(&recorder{then: func(context.Context, int) error { saver.set(true); return errDown }})
	config.Checkpointer = saver
	g := build(t, config)
	a := onlyApproval(t, invoke(t, g, agent.Ask("go"), thread))
	if _, err := g.Invoke(t.Context(), graph.Resume(a.Approve()), thread); !errors.Is(err, errKilled) {
		t.Fatal(err)
	}
	saver.set(false)
	wantDoubt(t, invoke(t, g, graph.Resume(), thread), 1)
}

func TestKeptApprovalRunsOnceAcrossRollbacksAndReplays(t *testing.T) {
	r := downFor(1, 3)
	config, _ := gated(r)
	g := build(t, config)
	paused := invoke(t, g, agent.Ask("go"), thread)
	wantOutage(t, g, graph.Resume(onlyApproval(t, paused).Approve()), thread)
	duringOutage, err := config.Checkpointer.Thread(t.Context(), "t")
	if err != nil {
		t.Fatal(err)
	}
	invoke(t, g, graph.Resume(), thread)

	if err := (graph.Archive{Saver: config.Checkpointer}).Rollback(t.Context(), duringOutage, nil); err != nil {
		t.Fatal(err)
	}
	again := wantDoubt(t, invoke(t, g, graph.Resume(), thread), 1)
	// This withdraws the second start, and must leave the first.
	wantOutage(t, g, graph.Resume(again.Approve()), thread)
	wantDoubt(t, invoke(t, g, graph.Replay(), paused.At()), 1)
	if len(r.orders) != 3 {
		t.Errorf("calls %v", r.orders)
	}
}

func TestHookMayRetryACallThatDidNotRun(t *testing.T) {
	r := downFor(1, 2)
	config, _ := gated(r)
	config.Middleware = []agent.Middleware{{Tool: func(ctx context.Context, c agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
		res, err := next(ctx, c)
		for errors.Is(err, tool.ErrNotRun) {
			res, err = next(ctx, c)
		}
		return res, err
	}}}
	g := build(t, config)
	a := onlyApproval(t, invoke(t, g, agent.Ask("go"), thread))
	if snap := invoke(t, g, graph.Resume(a.Approve()), thread); agent.Answer(snap) != "done" || len(r.orders) != 3 {
		t.Errorf("status %q after calls %v", snap.Status, r.orders)
	}
}

func TestNotRunFromInsideAToolLeavesItInDoubt(t *testing.T) {
	b := graph.New("child")
	b.Node("send", func(context.Context, *graph.Task) error { return errDown })
	b.Edge(graph.Start, "send")
	child, err := b.Compile(graph.Config{})
	if err != nil {
		t.Fatal(err)
	}
	for name, second := range map[string]func(context.Context, int) error{
		"a tool": func(ctx context.Context, _ int) error {
			_, err := downFor(1).tool("notify").Run(ctx, `{"order":7}`)
			return err
		},
		"a graph": func(ctx context.Context, _ int) error {
			_, err := child.Invoke(ctx, graph.Input{}, graph.Options{})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			config, _ := gated(&recorder{then: second})
			g := build(t, config)
			wantOutage(t, g, graph.Resume(onlyApproval(t, invoke(t, g, agent.Ask("go"), thread)).Approve()), thread)
			wantDoubt(t, invoke(t, g, graph.Resume(), thread), 1)
		})
	}
}

func TestAbandonedCallThatDidNotRunIsSaidNotTo(t *testing.T) {
	config, m := gated(downFor(1))
	g := build(t, config)
	wantOutage(t, g, graph.Resume(onlyApproval(t, invoke(t, g, agent.Ask("go"), thread)).Approve()), thread)
	invoke(t, g, agent.Ask("never mind"), graph.Options{Thread: "t", Abandon: true})
	wantResult(t, m, "a", true, "It never ran")
}

func TestDeployDuringAnOutagePutsTheRequestBack(t *testing.T) {
	r := downFor(1)
	config, _ := gated(r)
	g := build(t, config)
	first := onlyApproval(t, invoke(t, g, agent.Ask("go"), thread))
	wantOutage(t, g, graph.Resume(first.Approve()), thread)

	config.Tools, config.InterruptOn = []tool.Tool{r.tool("credit")}, nil
	if _, err := build(t, config).Invoke(t.Context(), graph.Resume(), thread); !errors.Is(err, graph.ErrChanged) {
		t.Fatal(err)
	}
	if a := onlyApproval(t, invoke(t, g, graph.Resume(), thread)); a.ID != first.ID || len(r.orders) != 1 {
		t.Errorf("asked %+v after calls %v", a, r.orders)
	}
}
