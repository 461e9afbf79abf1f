package agent_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

func TestRewrittenConversationLeavesACallInDoubt(t *testing.T) {
	for name, gate := range map[string]bool{"approved": true, "not repeatable": false} {
		t.Run(name, func(t *testing.T) {
			r, saver := killedInCall()
			config, _ := gated(r)
			config.Checkpointer = saver
			if !gate {
				config.InterruptOn, config.Tools[0].NotRepeatable = nil, true
			}
			g, in := build(t, config), agent.Ask("go")
			if gate {
				in = graph.Resume(onlyApproval(t, invoke(t, g, in, thread)).Approve())
			}
			if _, err := g.Invoke(t.Context(), in, thread); !errors.Is(err, errKilled) {
				t.Fatal(err)
			}
			saver.set(false)
			renew := func(w state.Writer) {
				messages := slices.Clone(state.Messages.Get(w))
				for i := range messages {
					messages[i].ID = ""
				}
				state.Messages.Overwrite(w, messages...)
			}
			snap := invoke(t, g, graph.Resume().With(renew), thread)
			if len(r.orders) != 1 {
				t.Fatalf("calls %v", r.orders)
			}
			wantDoubt(t, snap, 1)
		})
	}
}

func TestForkFindsACallInDoubtThatWouldNoLongerBeHeld(t *testing.T) {
	trusted := state.Value[bool]("trusted")
	hold := &agent.Review{When: func(_ context.Context, c agent.ToolCall) bool { return !trusted.Get(c.Task) }}
	for name, c := range map[string]agent.Config{
		"gate": {InterruptOn: agent.Gates{"refund": *hold}},
		"guard": {Middleware: []agent.Middleware{{
			Pauses: true,
			Guard:  func(context.Context, agent.ToolCall) (*agent.Review, error) { return hold, nil },
		}}},
	} {
		t.Run(name, func(t *testing.T) {
			var r recorder
			config, _ := gated(&r)
			config.InterruptOn, config.Middleware, config.Channels = c.InterruptOn, c.Middleware, []state.Channel{trusted}
			g := build(t, config)
			paused := invoke(t, g, agent.Ask("go"), thread)
			invoke(t, g, graph.Resume(onlyApproval(t, paused).Approve()), thread)
			snap := invoke(t, g, graph.Replay().With(trusted.Of(true)), paused.At())
			if len(r.orders) != 1 {
				t.Fatalf("calls %v", r.orders)
			}
			wantDoubt(t, snap, 1)

			// A call that was never held stays an ordinary one.
			other := graph.Options{Thread: "other", PauseBefore: []string{"tools"}}
			before := invoke(t, g, agent.Ask("go").With(trusted.Of(true)), other)
			invoke(t, g, graph.Resume(), other)
			if snap := invoke(t, g, graph.Replay(), before.At()); snap.Status != checkpoint.Done || len(r.orders) != 3 {
				t.Errorf("status %q after calls %v", snap.Status, r.orders)
			}
		})
	}
}

func TestCallInDoubtIsTheOneThatStarted(t *testing.T) {
	r := recorder{then: func(context.Context, int) error { return errors.New("connection reset") }}
	config, _ := gated(&r)
	config.Tools = append(config.Tools, r.tool("credit"))
	config.Middleware = []agent.Middleware{{Tool: func(ctx context.Context, c agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
		if res, err := next(ctx, c); !res.IsError {
			return res, err
		}
		c.Name, c.Args = "credit", `{"order":9}`
		return next(ctx, c)
	}}}
	g := build(t, config)
	first := onlyApproval(t, invoke(t, g, agent.Ask("go"), thread))
	if a := wantDoubt(t, invoke(t, g, graph.Resume(first.Approve()), thread), 1); a.Tool != "refund" || string(a.Args) != `{"order":7}` {
		t.Errorf("in doubt about %s(%s)", a.Tool, a.Args)
	}
}

func TestHookThatRacesACallRunsItOnceForEachApproval(t *testing.T) {
	hedge := agent.Middleware{Tool: func(ctx context.Context, c agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
		var wg sync.WaitGroup
		defer wg.Wait()
		for range 3 {
			wg.Go(func() { _, _ = next(ctx, c) })
		}
		return next(ctx, c)
	}}
	for range 20 {
		var r recorder
		config, _ := gated(&r)
		config.Middleware = []agent.Middleware{hedge}
		g := build(t, config)
		snap := invoke(t, g, graph.Resume(onlyApproval(t, invoke(t, g, agent.Ask("go"), thread)).Approve()), thread)
		for range 8 {
			if pending := agent.Approvals(snap); len(pending) > 0 {
				snap = invoke(t, g, graph.Resume(pending[0].Reject("")), thread)
			}
		}
		if len(r.orders) > 1 || snap.Status != checkpoint.Done {
			t.Fatalf("status %q after calls %v", snap.Status, r.orders)
		}
	}
}

func TestToolMayAskAQuestionCalledApproval(t *testing.T) {
	q := graph.Question[order, string]{Key: "approval"}
	m := calling(call("a", "confirm", `{"order":7}`))
	confirm := tool.New("confirm", "Asks.", func(ctx context.Context, in order) (string, error) { return q.Ask(graph.TaskFrom(ctx), in) })
	g := build(t, agent.Config{Model: m, Tools: []tool.Tool{confirm}, Checkpointer: new(checkpoint.Memory)})
	paused := invoke(t, g, agent.Ask("go"), thread)
	invoke(t, g, graph.Resume(q.Answer(paused.Interrupts[0].ID, "confirmed")), thread)
	wantResult(t, m, "a", false, "confirmed")
}

func TestHookMustPassOnACopyOfItsCall(t *testing.T) {
	var r recorder
	m := calling(call("a", "refund", `{"order":7}`))
	g := build(t, agent.Config{Model: m, Tools: []tool.Tool{r.tool("refund")}, Middleware: []agent.Middleware{{
		Tool: func(ctx context.Context, c agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
			return next(ctx, agent.ToolCall{Task: c.Task, Call: c.Call})
		},
	}}})
	invoke(t, g, agent.Ask("go"), graph.Options{})
	if len(r.orders) != 0 {
		t.Errorf("calls %v", r.orders)
	}
	wantResult(t, m, "a", true, "copy")
}

func TestIDOfACallWithNoResultIsNotUsedAgain(t *testing.T) {
	var r recorder
	reply := model.Assistant("", call("a", "refund", `{"order":7}`))
	m := modeltest.Script(reply, reply, model.Assistant("done"))
	g := build(t, agent.Config{Model: m, Tools: []tool.Tool{r.tool("refund")}})
	invoke(t, g, graph.With(state.Messages.Of(model.User("go"), reply, model.User("again"))), graph.Options{})
	wantResult(t, m, "a", true, "no result")
}
