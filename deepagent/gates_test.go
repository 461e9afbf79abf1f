package deepagent_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/todo"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/tool"
)

// gatedTools returns the names of the gated tools of each agent.
func gatedTools(t *testing.T, c deepagent.Config) map[string]string {
	t.Helper()
	outlines, err := deepagent.Describe(c)
	if err != nil {
		t.Fatal(err)
	}
	gated := map[string]string{}
	for _, o := range outlines {
		gated[o.Name] = fmt.Sprint(slices.Sorted(maps.Keys(o.InterruptOn)))
	}
	return gated
}

func TestWritesCoversFileToolsOnlyOutsideTheThread(t *testing.T) {
	c := deepagent.Config{Model: script(""), Middleware: []agent.Middleware{todo.New()}, InterruptOn: agent.Gate(agent.Writes)}
	if got := gatedTools(t, c)["agent"]; got != "[]" {
		t.Errorf("over the thread's files, %s are gated", got)
	}
	c.Backend = files.Disk(t.TempDir())
	for name, got := range gatedTools(t, c) {
		if got != "[delete edit_file write_file]" {
			t.Errorf("on disk, %s has gates on %s", name, got)
		}
	}
}

func TestSubagentsInheritPatterns(t *testing.T) {
	var calls tally
	heir, own, forked := worker("heir"), worker("own"), worker("forked")
	heir.Tools = []tool.Tool{calls.tool("shop_refund"), calls.tool("shop_note")}
	own.Tools, own.InterruptOn = heir.Tools, agent.Gate("*_note")
	forked.Mode = compiled.Fork
	c := deepagent.Config{
		Model: cast{
			"agent": script("done", turn(task("t", "heir", "Refund it."))),
			"heir":  script("refunded", turn(call("1", "shop_refund", "{}"), call("2", "shop_note", "{}"))),
		},
		SubAgents:    []deepagent.SubAgent{heir, own, forked},
		InterruptOn:  agent.Gates{"shop_*": {}, "shop_note": {Exempt: true}},
		Checkpointer: new(checkpoint.Memory),
	}
	want := map[string]string{"agent": "[]", "general-purpose": "[]", "forked": "[]", "heir": "[shop_refund]", "own": "[shop_note]"}
	if got := gatedTools(t, c); !maps.Equal(got, want) {
		t.Errorf("gates %v, want %v", got, want)
	}

	g := build(t, c)
	pending := agent.Approvals(invoke(t, g, agent.Ask("go")))
	calls.want(t, "shop_note")
	invoke(t, g, graph.Resume(pending[0].Approve()))
	calls.want(t, "shop_note", "shop_refund")

	c.InterruptOn = agent.Gate("shpo_*")
	wantBuildError(t, c, `"shpo_*"`)
	c.InterruptOn = nil
	c.SubAgents[1].InterruptOn = agent.Gate("mail_*")
	wantBuildError(t, c, `"own"`, `"mail_*"`)
}

func TestWritesHoldsADelegationThatGatesCannotFollow(t *testing.T) {
	ready := compiled.SubAgent{Name: "ready", Description: "d", Runnable: compiled.Func(func(context.Context, compiled.Request) (compiled.Result, error) {
		return compiled.Text("wrote"), nil
	})}
	models := cast{"agent": script("done", turn(task("a", gp, "x"), task("b", "ready", "x"))), gp: script("report")}
	g := build(t, deepagent.Config{
		Model: models, CompiledSubAgents: []compiled.SubAgent{ready},
		InterruptOn: agent.Gate(agent.Writes), Checkpointer: new(checkpoint.Memory),
	})
	request := wantApprovals(t, invoke(t, g, agent.Ask("go")), 1)[0]
	invoke(t, g, graph.Resume(request.Reject("")))
	wantReport(t, models["agent"], "a", "report")
	wantError(t, models["agent"], "b", "declined")
}
