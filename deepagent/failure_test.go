package deepagent_test

import (
	"context"
	"errors"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/compact"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/tool"
)

// delegatesUntilDone returns a parent that delegates again whenever it is told
// of a failure, as real models do.
func delegatesUntilDone(subagent string) *modeltest.Model {
	return modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		last := req.Messages[len(req.Messages)-1]
		if last.Role == model.RoleUser || last.IsError {
			return model.Assistant("", task("", subagent, "x")), nil
		}
		return model.Assistant("done"), nil
	})
}

// failsAfter returns a model that makes some calls, and then fails with *err
// until that is nil.
func failsAfter(err *error, calls ...model.Call) *modeltest.Model {
	return modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		if len(req.Messages) == 1 {
			return model.Assistant("", calls...), nil
		}
		return model.Assistant("report"), *err
	})
}

// endlessAfter returns a model that gives m's first reply, and then lists files for ever.
func endlessAfter(m model.Model) model.Model {
	return modeltest.Func(func(ctx context.Context, req model.Request) (model.Message, error) {
		if len(req.Messages) == 1 {
			return m.Generate(ctx, req, nil)
		}
		return model.Assistant("", call("", "ls", `{"path":"/"}`)), nil
	})
}

func (c *tally) payment() tool.Tool {
	pay := c.tool("pay")
	pay.NotRepeatable = true
	return pay
}

func TestAFailureThatPassesKeepsTheSubagentsProgress(t *testing.T) {
	for _, kind := range []error{model.ErrUnavailable, model.ErrRateLimit, model.ErrAuth} {
		for depth := range 3 {
			var ran tally
			var outage error = &model.Error{Kind: kind}
			config := deepagent.Config{Model: failsAfter(&outage, call("p", "pay", "")), Tools: []tool.Tool{ran.payment()}}
			for range depth {
				sub := compiled.SubAgent{Name: "inner", Description: "d", Runnable: compiled.Graph(build(t, config))}
				config = deepagent.Config{Model: delegatesUntilDone("inner"), CompiledSubAgents: []compiled.SubAgent{sub}}
			}
			restart := restarter(t, config)
			snap, err := restart().Invoke(t.Context(), agent.Ask("go"), thread)
			if !errors.Is(err, kind) || snap.Status != checkpoint.Failed {
				t.Fatalf("at depth %d, %v gave error %v", depth, kind, err)
			}
			outage = nil
			invoke(t, restart(), graph.Resume())
			ran.want(t, "pay")
		}
	}
}

func TestSiblingsFinishDuringAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ran tally
		outage := model.ErrUnavailable
		down := compiled.Func(func(context.Context, compiled.Request) (compiled.Result, error) {
			return compiled.Text("up again"), outage
		})
		slow := compiled.Func(func(ctx context.Context, _ compiled.Request) (compiled.Result, error) {
			time.Sleep(time.Hour)
			ran.calls = append(ran.calls, "slow")
			return compiled.Text("slow report"), ctx.Err()
		})
		parent := script("done", turn(task("a", "down", "x"), task("b", "slow", "x")))
		g := build(t, deepagent.Config{Model: parent, Checkpointer: new(checkpoint.Memory), CompiledSubAgents: []compiled.SubAgent{
			{Name: "down", Description: "d", Runnable: down},
			{Name: "slow", Description: "d", Runnable: slow},
		}})
		if _, err := g.Invoke(t.Context(), agent.Ask("go"), thread); !graph.IsOutage(err) {
			t.Fatalf("got error %v", err)
		}
		outage = nil
		invoke(t, g, graph.Resume())
		wantReport(t, parent, "a", "up again")
		wantReport(t, parent, "b", "slow report")
		ran.want(t, "slow")
	})
}

func TestASubagentThatCannotFinishSaysWhatItDid(t *testing.T) {
	refusal := model.ErrRefusal
	for name, limit := range map[string]func(*deepagent.SubAgent){
		"refusal":        func(*deepagent.SubAgent) {},
		"own step limit": func(s *deepagent.SubAgent) { s.StepLimit, s.Model = 2, endlessAfter(s.Model) },
		"own budget":     func(s *deepagent.SubAgent) { s.Budget.Calls = 1 },
	} {
		t.Run(name, func(t *testing.T) {
			var ran tally
			clerk := worker("clerk")
			clerk.Model = failsAfter(&refusal, call("p", "pay", `{"text":"7"}`), call("s", "send", `{"text":"8"}`), writeFile("w", "/draft"))
			limit(&clerk)
			parent := script("done", turn(task("t", "clerk", "x")))
			restart := restarter(t, deepagent.Config{
				Model: parent, SubAgents: []deepagent.SubAgent{clerk},
				Tools: []tool.Tool{ran.payment(), ran.tool("send")}, InterruptOn: agent.Gate("send"),
			})
			pending := wantApprovals(t, invoke(t, restart(), agent.Ask("go")), 1)
			snap := invoke(t, restart(), graph.Resume(pending[0].Approve()))
			wantError(t, parent, "t", `pay {"text":"7"}`, `send {"text":"8"}`, "/draft")
			if _, kept := files.Channel.Get(snap, "/draft"); !kept {
				t.Error("the subagent's file is gone")
			}
		})
	}
}

func TestAnAbandonedSubagentSaysWhatItDid(t *testing.T) {
	var ran tally
	models := cast{
		"agent": script("done", turn(task("t", gp, "x"))),
		gp:      script("report", turn(call("p", "pay", `{"text":"7"}`)), turn(call("s", "send", ""))),
	}
	g := build(t, deepagent.Config{Model: models, Tools: []tool.Tool{ran.payment(), ran.tool("send")}, InterruptOn: agent.Gate("send"), Checkpointer: new(checkpoint.Memory)})
	invoke(t, g, agent.Ask("go"))
	if _, err := g.Invoke(t.Context(), agent.Ask("never mind"), graph.Options{Thread: "t", Abandon: true}); err != nil {
		t.Fatal(err)
	}
	wantError(t, models["agent"], "t", "abandoned", `pay {"text":"7"}`)
	wantNoText(t, resultOf(t, models["agent"], "t").Text(), "send")
}

func TestASubagentThatFallsSilentGivesItsLastText(t *testing.T) {
	found := model.Assistant("So far: three leads.", call("l", "ls", `{"path":"/"}`))
	models := cast{"agent": script("done", turn(task("t", gp, "x"))), gp: modeltest.Script(found, model.Message{}, model.Message{})}
	invoke(t, build(t, deepagent.Config{Model: models, Retries: 1}), agent.Ask("go"))
	wantError(t, models["agent"], "t", "not a final report", "So far: three leads.")
}

func TestARenamedSubagentLeavesItsApprovalWaiting(t *testing.T) {
	for _, gated := range []string{"pay", deepagent.TaskTool} {
		for name, deploy := range map[string]func(*deepagent.Config){
			"renamed": func(c *deepagent.Config) { c.SubAgents = []deepagent.SubAgent{worker("cashier")} },
			"removed": func(c *deepagent.Config) { c.SubAgents, c.GeneralPurpose.Disabled = nil, true },
		} {
			t.Run(name+" at "+gated, func(t *testing.T) {
				var ran tally
				models := cast{"agent": script("done", turn(task("t", "clerk", "x"))), "clerk": script("paid", turn(call("p", "pay", "")))}
				config := deepagent.Config{
					Model: models, Tools: []tool.Tool{ran.tool("pay")}, SubAgents: []deepagent.SubAgent{worker("clerk")},
					InterruptOn: agent.Gate(gated), Checkpointer: new(checkpoint.Memory),
				}
				old := build(t, config)
				request := wantApprovals(t, invoke(t, old, agent.Ask("go")), 1)[0]
				config.InterruptOn = nil
				deploy(&config)
				snap, err := build(t, config).Invoke(t.Context(), graph.Resume(request.Approve()), thread)
				if !errors.Is(err, graph.ErrChanged) || wantApprovals(t, snap, 1)[0].ID != request.ID {
					t.Fatalf("got error %v", err)
				}
				ran.want(t)
				invoke(t, old, graph.Resume(request.Approve()))
				ran.want(t, "pay")
			})
		}
	}
}

func TestNoOneIsAskedAboutAnUnknownSubagent(t *testing.T) {
	parent := script("done", turn(task("a", "nobody", "x"), task("b", gp, "x")))
	g := build(t, deepagent.Config{Model: parent, InterruptOn: agent.Gate(deepagent.TaskTool), Checkpointer: new(checkpoint.Memory)})
	request := wantApprovals(t, invoke(t, g, agent.Ask("go")), 1)[0]
	invoke(t, g, graph.Resume(request.Edit([]byte(deepagent.TaskCall("no one", "x").Args))))
	wantError(t, parent, "a", `no subagent named "nobody"`, gp)
	wantError(t, parent, "b", `no subagent named "no one"`)
}

func TestACapOnCostNeedsThePriceOfEveryModel(t *testing.T) {
	other := script("")
	priced := map[string]model.Price{cast{}.Info().String(): {Input: 1}}
	own := worker("own")
	own.Model = other
	prebuilt := compiled.SubAgent{Name: "prebuilt", Description: "d", Runnable: compiled.Graph(build(t, deepagent.Config{Model: other}))}
	for _, c := range []deepagent.Config{
		{Model: model.Fallback(cast{}, other)},
		{Model: cast{}, SubAgents: []deepagent.SubAgent{own}},
		{Model: cast{}, CompiledSubAgents: []compiled.SubAgent{prebuilt}},
		{Model: cast{}, Middleware: []agent.Middleware{compact.New(compact.Config{Model: other})}},
	} {
		c.Budget.Cost = 1
		c.Prices = maps.Clone(priced)
		wantBuildError(t, c, "no price", other.Info().String())
		c.Prices[other.Info().String()] = model.Price{}
		build(t, c)
	}
}
