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
	"github.com/deepgraph-go/deepgraph/internal/bolttest"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// refunding gives a config a model that calls its first tool for an order.
func refunding(c agent.Config, order int) agent.Config {
	made := call(fmt.Sprint("call", order), c.Tools[0].Name, fmt.Sprintf(`{"order":%d}`, order))
	c.Model = modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		if req.Messages[len(req.Messages)-1].CallID == made.ID {
			return model.Assistant("done"), nil
		}
		return model.Assistant("", made), nil
	})
	return c
}

// allowAlways has ana always allow an agent's first call, and returns its request.
func allowAlways(t *testing.T, c agent.Config) agent.Approval {
	t.Helper()
	g := build(t, refunding(c, 1))
	first := onlyApproval(t, invoke(t, g, agent.Ask("go"), thread))
	invoke(t, g, graph.Resume(first.AllowAlways()), graph.Options{Thread: "t", Principal: "ana"})
	return first
}

func TestAllowAlwaysOutlivesItsProcessAndPruning(t *testing.T) {
	var r recorder
	config, _ := gated(&r)
	reopen := bolttest.Reopener(t)
	config.Checkpointer = reopen()
	first := allowAlways(t, config)

	config.Checkpointer = reopen()
	archive := graph.Archive{Saver: config.Checkpointer}
	if err := archive.Prune(t.Context(), "t", 1); err != nil {
		t.Fatal(err)
	}
	snap := invoke(t, build(t, refunding(config, 2)), agent.Ask("again"), graph.Options{Thread: "t", Principal: "bo"})
	decisions, err := archive.Decisions(t.Context(), "t")
	if err != nil || snap.Status != checkpoint.Done || !slices.Equal(r.orders, []int{1, 2}) || len(decisions) != 2 {
		t.Fatalf("%s after calls %v, with decisions %+v: %v", snap.Status, r.orders, decisions, err)
	}
	given, allowed := decisions[0], decisions[1]
	ruling, _ := agent.RulingOf(allowed)
	if given.Under != "" || allowed.Under != first.ID || allowed.By != "ana" || !allowed.Answered.Equal(given.Answered) || allowed.Finished.IsZero() {
		t.Errorf("decisions %+v", decisions)
	}
	if !ruling.Always || ruling.Decision != agent.Approve || string(ruling.Ran) != `{"order":2}` {
		t.Errorf("ruling %+v", ruling)
	}
	onlyApproval(t, invoke(t, build(t, refunding(config, 3)), agent.Ask("go"), graph.Options{Thread: "another"}))
}

func TestAllowAlwaysCoversNothingElse(t *testing.T) {
	type wider struct {
		order
		Note string `json:"note,omitempty"`
	}
	hold := func(context.Context, agent.ToolCall) (*agent.Review, error) { return new(agent.Review), nil }
	for name, change := range map[string]func(*agent.Config){
		"another agent": func(c *agent.Config) { c.Name = "manager" },
		"another tool":  func(c *agent.Config) { c.Tools[0].Name = "cancel"; c.InterruptOn = agent.Gate("cancel") },
		"another schema": func(c *agent.Config) {
			c.Tools[0] = tool.New("refund", "Refunds.", func(context.Context, wider) (string, error) { return "", nil })
		},
		"a role":      func(c *agent.Config) { c.InterruptOn = agent.Gates{"refund": {Role: agent.RoleReviewer}} },
		"other terms": func(c *agent.Config) { c.InterruptOn = agent.Gates{"refund": {Covers: "real money"}} },
		"a guard":     func(c *agent.Config) { c.Middleware = []agent.Middleware{{Name: "rule", Guard: hold}} },
		"a gate that allows no approval": func(c *agent.Config) {
			c.InterruptOn = agent.Gates{"refund": {Decisions: []agent.Decision{agent.Reject}}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			config, _ := gated(new(recorder))
			allowAlways(t, config)
			change(&config)
			onlyApproval(t, invoke(t, build(t, refunding(config, 2)), agent.Ask("again"), thread))
		})
	}
}

func TestAllowAlwaysTellsAgentsOfOneNameApart(t *testing.T) {
	config, _ := gated(new(recorder))
	config.Checkpointer = nil
	b := graph.New("office", state.Messages)
	b.Subgraph("first", build(t, refunding(config, 1)))
	b.Subgraph("second", build(t, refunding(config, 2)))
	b.Edge(graph.Start, "first")
	b.Edge("first", "second")
	g, err := b.Compile(graph.Config{Checkpointer: new(checkpoint.Memory)})
	if err != nil {
		t.Fatal(err)
	}
	first := onlyApproval(t, invoke(t, g, graph.With(state.Messages.Of(model.User("go"))), thread))
	second := onlyApproval(t, invoke(t, g, graph.Resume(first.AllowAlways()), thread))
	if second.Agent != first.Agent || second.CallID != "call2" {
		t.Errorf("asked %+v", second)
	}
}

func TestAllowAlwaysHoldsIfAskedAfterARename(t *testing.T) {
	config, _ := gated(new(recorder))
	saver := config.Checkpointer
	config.Checkpointer = nil
	office := func(order int, node string, formerly ...string) *graph.Graph {
		b := graph.New("office", state.Messages)
		b.Subgraph(node, build(t, refunding(config, order)), graph.NodeOptions{Formerly: formerly})
		b.Edge(graph.Start, node)
		g, err := b.Compile(graph.Config{Checkpointer: saver})
		if err != nil {
			t.Fatal(err)
		}
		return g
	}
	invoke(t, office(1, "desk"), agent.Ask("go"), graph.Options{Thread: "t", PauseBefore: []string{"desk"}})
	first := onlyApproval(t, invoke(t, office(1, "counter", "desk"), graph.Resume(), thread))
	invoke(t, office(1, "counter", "desk"), graph.Resume(first.AllowAlways()), thread)
	snap := invoke(t, office(2, "counter", "desk"), agent.Ask("again"), thread)
	if snap.Status != checkpoint.Done {
		t.Errorf("asked %+v", agent.Approvals(snap))
	}
}

func TestAnAlwaysAllowedCallStartsOnce(t *testing.T) {
	for _, mode := range []graph.Durability{graph.Sync, graph.Async, graph.Exit} {
		saver := &mortal{Saver: new(checkpoint.Memory)}
		r := &recorder{then: func(_ context.Context, n int) error { saver.set(n == 2); return nil }}
		config, _ := gated(r)
		config.Checkpointer = saver
		allowAlways(t, config)
		g, opts := build(t, refunding(config, 2)), graph.Options{Thread: "t", Durability: mode}
		if _, err := g.Invoke(t.Context(), agent.Ask("again"), opts); !errors.Is(err, errKilled) {
			t.Fatal(err)
		}
		saver.set(false)
		doubt := wantDoubt(t, invoke(t, g, graph.Resume(), opts), 1)
		_, err := g.Invoke(t.Context(), graph.Resume(doubt.AllowAlways()), opts)
		if !errors.Is(err, graph.ErrAnswer) || !slices.Equal(r.orders, []int{1, 2}) {
			t.Errorf("durability %d: calls %v, and %v", mode, r.orders, err)
		}
	}
}

func TestAllowAlwaysEndsWithItsAnswer(t *testing.T) {
	for name, undo := range map[string]func(*testing.T, agent.Config, agent.Approval){
		"refused for a changed tool": func(t *testing.T, c agent.Config, a agent.Approval) {
			c.Tools = []tool.Tool{tool.New("refund", "Refunds.", func(context.Context, struct{}) (string, error) { return "", nil })}
			if _, err := build(t, c).Invoke(t.Context(), graph.Resume(a.AllowAlways()), thread); !errors.Is(err, graph.ErrChanged) {
				t.Fatal(err)
			}
		},
		"rolled back": func(t *testing.T, c agent.Config, a agent.Approval) {
			head, err := c.Checkpointer.Thread(t.Context(), "t")
			invoke(t, build(t, c), graph.Resume(a.AllowAlways()), thread)
			if err := errors.Join(err, graph.Archive{Saver: c.Checkpointer}.Rollback(t.Context(), head, nil)); err != nil {
				t.Fatal(err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			config, _ := gated(new(recorder))
			undo(t, config, onlyApproval(t, invoke(t, build(t, config), agent.Ask("go"), thread)))
			onlyApproval(t, invoke(t, build(t, refunding(config, 2)), agent.Ask("again"), graph.Options{Thread: "t", Abandon: true}))
		})
	}
}
