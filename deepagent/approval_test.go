package deepagent_test

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/tool"
)

func wantApprovals(t *testing.T, snap *graph.Snapshot, n int) []agent.Approval {
	t.Helper()
	pending := agent.Approvals(snap)
	if len(pending) != n || (snap.Status == checkpoint.Paused) != (n > 0) {
		t.Fatalf("status %q with approvals %+v, want %d", snap.Status, pending, n)
	}
	return pending
}

// payer looks twice, pays and reports.
func payer(name string) *modeltest.Model {
	return script(name+" paid",
		turn(call("first", "look", `{"text":"`+name+`1"}`)), turn(call("second", "look", `{"text":"`+name+`2"}`)),
		turn(call("pay", "pay", `{"text":"`+name+`"}`)))
}

func TestParallelChildrenResumeOneAtATime(t *testing.T) {
	var calls tally
	models := cast{
		"lead": script("done", turn(task("ta", "a", "x"), call("own", "look", `{"text":"lead"}`), task("tb", "b", "x"), task("tc", "c", "x"))),
		"a":    payer("a"), "b": payer("b"), "c": script("c looked", turn(call("l", "look", `{"text":"c"}`))),
	}
	restart := restarter(t, deepagent.Config{
		Name: "lead", Model: models, Tools: []tool.Tool{calls.tool("look"), calls.tool("pay")}, InterruptOn: agent.Gate("pay"),
		SubAgents: []deepagent.SubAgent{worker("a"), worker("b"), worker("c")},
	})
	pending := wantApprovals(t, invoke(t, restart(), agent.Ask("go")), 2)
	for i, name := range []string{"a", "b"} {
		if a := pending[i]; a.Agent != name || a.CallID != "pay" || !slices.Equal(a.Chain, []agent.Delegation{{Agent: "lead", CallID: "t" + name, Tool: "task"}}) {
			t.Errorf("approval %d is %+v", i, a)
		}
	}
	stored, err := graph.Archive{Saver: restart().Checkpointer()}.State(t.Context(), thread)
	if err != nil || !reflect.DeepEqual(agent.Approvals(stored), pending) {
		t.Fatalf("read with no graph: %+v, %v", agent.Approvals(stored), err)
	}

	if left := wantApprovals(t, invoke(t, restart(), graph.Resume(pending[1].Approve())), 1); !reflect.DeepEqual(left[0], pending[0]) {
		t.Fatalf("still pending: %+v, want %+v", left[0], pending[0])
	}
	calls.want(t, "look a1", "look a2", "look b1", "look b2", "look c", "look lead", "pay b")
	snap := invoke(t, restart(), graph.Resume(pending[0].Approve()))
	calls.want(t, "look a1", "look a2", "look b1", "look b2", "look c", "look lead", "pay a", "pay b")

	for name, want := range map[string]int{"lead": 2, "a": 4, "b": 4, "c": 2} {
		if got := len(models[name].Requests()); got != want || snap.Usage[name].Calls != int64(want) {
			t.Errorf("%s's model was called %d times and counted %d, want %d", name, got, snap.Usage[name].Calls, want)
		}
	}
	wantReport(t, models["lead"], "ta", "a paid")
	wantReport(t, models["lead"], "tb", "b paid")
	wantReport(t, models["lead"], "tc", "c looked")
}

func TestEachDecisionInANestedChild(t *testing.T) {
	for name, c := range map[string]struct {
		decide func(agent.Approval) graph.Answer
		paid   []string
		told   string
	}{
		"approve": {agent.Approval.Approve, []string{"pay a"}, "pay result a"},
		"edit":    {func(a agent.Approval) graph.Answer { return a.Edit([]byte(`{"text":"z"}`)) }, []string{"pay z"}, `{"text":"z"}`},
		"reject":  {func(a agent.Approval) graph.Answer { return a.Reject("not today") }, nil, "not today"},
		"respond": {func(a agent.Approval) graph.Answer { return a.Respond("paid by hand") }, nil, "paid by hand"},
	} {
		t.Run(name, func(t *testing.T) {
			var calls tally
			models := cast{"lead": script("done", turn(task("t", "team", "x"))), "team": script("team done", turn(task("t", "a", "y"))), "a": payer("a")}
			sub := worker("a")
			sub.Tools, sub.InterruptOn = []tool.Tool{calls.tool("look"), calls.tool("pay")}, agent.Gate("pay")
			team := build(t, deepagent.Config{Model: models, SubAgents: []deepagent.SubAgent{sub}})
			restart := restarter(t, deepagent.Config{
				Name: "lead", Model: models,
				CompiledSubAgents: []compiled.SubAgent{{Name: "team", Description: "d", Runnable: compiled.Graph(team)}},
			})
			a := wantApprovals(t, invoke(t, restart(), agent.Ask("go")), 1)[0]
			if want := []agent.Delegation{{Agent: "lead", CallID: "t", Tool: "task"}, {Agent: "team", CallID: "t", Tool: "task"}}; a.Agent != "a" || !slices.Equal(a.Chain, want) {
				t.Errorf("approval %+v", a)
			}
			g := restart()
			if snap := invoke(t, g, graph.Resume(c.decide(a))); agent.Answer(snap) != "done" || snap.Usage.Total().Calls != 8 {
				t.Errorf("answer %q after usage %+v", agent.Answer(snap), snap.Usage)
			}
			calls.want(t, append([]string{"look a1", "look a2"}, c.paid...)...)
			wantText(t, resultOf(t, models["a"], "pay").Text(), c.told)

			for want, path := range map[string][]string{"team done": {"t"}, "a paid": {"t", "t"}} {
				if got, err := agent.Transcript(t.Context(), g.Checkpointer(), thread.Thread, path...); err != nil || got[len(got)-1].Text() != want {
					t.Errorf("transcript of %q: %+v, %v", path, got, err)
				}
			}
		})
	}
}

func TestWrappersCannotSwallowAPause(t *testing.T) {
	var calls tally
	retries := 0
	retry := agent.Middleware{Tool: func(ctx context.Context, c agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
		res, err := next(ctx, c)
		if res.IsError {
			retries++
			return next(ctx, c)
		}
		return res, err
	}}
	swallow := agent.Middleware{Tool: func(ctx context.Context, c agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
		res, err := next(ctx, c)
		if err != nil {
			res.Result = tool.Errorf("swallowed")
		}
		return res, nil
	}}
	models := cast{"agent": script("done", turn(task("t", "a", "x"))), "a": payer("a")}
	g := build(t, deepagent.Config{
		Model: models, Tools: []tool.Tool{calls.tool("look"), calls.tool("pay")}, InterruptOn: agent.Gate("pay"),
		Middleware: []agent.Middleware{retry, swallow}, SubAgents: []deepagent.SubAgent{worker("a")}, Checkpointer: new(checkpoint.Memory),
	})
	a := wantApprovals(t, invoke(t, g, agent.Ask("go")), 1)[0]
	invoke(t, g, graph.Resume(a.Approve()))
	wantReport(t, models["agent"], "t", "a paid")
	if retries != 0 {
		t.Errorf("%d retries were used", retries)
	}
}

func TestApprovedTaskContinuesOnlyIfItsChildHasCheckpoints(t *testing.T) {
	var calls tally
	confirm := graph.Question[string, bool]{Key: "confirm"}
	entries := 0
	plain := function("plain", func(ctx context.Context, _ compiled.Request) (compiled.Result, error) {
		entries++
		_, err := confirm.Ask(graph.TaskFrom(ctx), "sure?")
		return compiled.Text("plain done"), err
	})
	models := cast{"agent": script("done", turn(task("graph", "a", "x"), task("func", "plain", "x"))), "a": payer("a")}
	restart := restarter(t, deepagent.Config{
		Model: models, Tools: []tool.Tool{calls.tool("look"), calls.tool("pay")}, InterruptOn: agent.Gate("task", "pay"),
		SubAgents: []deepagent.SubAgent{worker("a")}, CompiledSubAgents: []compiled.SubAgent{plain},
	})
	tasks := wantApprovals(t, invoke(t, restart(), agent.Ask("go")), 2)
	snap := invoke(t, restart(), graph.Resume(tasks[0].Approve(), tasks[1].Approve()))
	pay := wantApprovals(t, snap, 1)[0]

	doubt := wantApprovals(t, invoke(t, restart(), graph.Resume(pay.Approve(), confirm.Answer(snap.Interrupts[1].ID, true))), 1)[0]
	if pay.Tool != "pay" || doubt.CallID != "func" || !doubt.InDoubt || entries != 1 {
		t.Fatalf("asked %+v and then %+v, after %d entries", pay, doubt, entries)
	}
	invoke(t, restart(), graph.Resume(doubt.Approve()))
	wantReport(t, models["agent"], "graph", "a paid")
	wantReport(t, models["agent"], "func", "plain done")
	calls.want(t, "look a1", "look a2", "pay a")
}

func TestGateInASubagentNeedsACheckpointerUpFront(t *testing.T) {
	m := script("done")
	sub := worker("a")
	sub.Tools, sub.InterruptOn = []tool.Tool{new(tally).tool("pay")}, agent.Gate("pay")
	declared := build(t, deepagent.Config{Model: m, SubAgents: []deepagent.SubAgent{sub}})
	wrapped := build(t, deepagent.Config{Model: m, CompiledSubAgents: []compiled.SubAgent{{Name: "w", Description: "d", Runnable: compiled.Graph(declared)}}})
	for _, g := range []*graph.Graph{declared, wrapped} {
		if _, err := g.Invoke(t.Context(), agent.Ask("go"), graph.Options{}); !errors.Is(err, graph.ErrNoCheckpointer) || len(m.Requests()) != 0 {
			t.Errorf("got %v after %d model calls", err, len(m.Requests()))
		}
	}
}

func TestGateMustNameAToolThatItReaches(t *testing.T) {
	sub := worker("a")
	sub.Tools = []tool.Tool{new(tally).tool("pay")}
	config := deepagent.Config{Model: script(""), SubAgents: []deepagent.SubAgent{sub}, InterruptOn: agent.Gate("pay", "write_file", "task")}
	build(t, config)

	config.InterruptOn = agent.Gate("pya")
	wantBuildError(t, config, `InterruptOn names "pya"`, `"pay"`)

	config.InterruptOn, config.SubAgents[0].InterruptOn = agent.Gate("pay"), agent.Gates{}
	wantBuildError(t, config, `InterruptOn names "pay"`)

	config.InterruptOn, config.SubAgents[0].InterruptOn = nil, agent.Gate("pya")
	wantBuildError(t, config, `agent "a": InterruptOn names "pya"`)
}

func TestAbandonDropsAPausedChild(t *testing.T) {
	var calls tally
	models := cast{"agent": script("done", turn(task("t", "a", "x"))), "a": payer("a")}
	g := build(t, deepagent.Config{
		Model: models, Tools: []tool.Tool{calls.tool("look"), calls.tool("pay")}, InterruptOn: agent.Gate("pay"),
		SubAgents: []deepagent.SubAgent{worker("a")}, Checkpointer: new(checkpoint.Memory),
	})
	a := wantApprovals(t, invoke(t, g, agent.Ask("go")), 1)[0]
	if _, err := g.Invoke(t.Context(), agent.Ask("stop"), graph.Options{Thread: thread.Thread, Abandon: true}); err != nil {
		t.Fatal(err)
	}
	wantError(t, models["agent"], "t", "abandoned", "may have run")
	if _, err := g.Invoke(t.Context(), graph.Resume(a.Approve()), thread); !errors.Is(err, graph.ErrAnswer) {
		t.Errorf("approving afterwards gave %v", err)
	}
	calls.want(t, "look a1", "look a2")
}
