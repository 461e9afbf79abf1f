package deepagent_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/tool"
)

// manager returns a subagent that has the given ones.
func manager(name string, subagents ...deepagent.SubAgent) deepagent.SubAgent {
	s := worker(name)
	s.SubAgents = subagents
	return s
}

// twoLevels plays an agent whose subagent mid delegates to leaf, which makes the calls.
func twoLevels(calls ...[]model.Call) cast {
	return cast{
		"agent": script("done", turn(task("a", "mid", "Manage."))),
		"mid":   script("mid's report", turn(task("b", "leaf", "Work."))),
		"leaf":  script("leaf's report", calls...),
	}
}

func TestANestedSubagentInheritsAndPausesAcrossARename(t *testing.T) {
	var calls tally
	m := twoLevels(
		turn(call("w", "write_file", `{"file_path":"/ok.md","content":"x"}`), call("s", "write_file", `{"file_path":"/secret","content":"x"}`)),
		turn(call("p", "pay", `{}`), call("q", agent.AskUserTool, `{"question":"Why?"}`)),
	)
	ask := agent.AskUser(agent.AskUserConfig{})
	ask.Inherit = true
	c := deepagent.Config{
		Model: m, Tools: []tool.Tool{calls.tool("pay")}, InterruptOn: agent.Gate("pay"), Middleware: []agent.Middleware{ask},
		Permissions:  []files.Rule{{Operations: []files.Operation{files.OpWrite}, Paths: []string{"/secret"}, Mode: files.Deny}},
		SubAgents:    []deepagent.SubAgent{manager("mid", worker("leaf"))},
		Checkpointer: new(checkpoint.Memory),
	}
	snap := invoke(t, build(t, c), agent.Ask("go"))
	a, q := agent.Approvals(snap)[0], agent.Questions(snap)[0]
	if got := fmt.Sprint(a.Agent, a.Chain, q.Agent, q.Chain); got != "leaf[{agent a task} {mid b task}]leaf[{agent a task} {mid b task}]" {
		t.Errorf("who asks: %s", got)
	}
	answers := graph.Resume(a.Approve(), q.Answer("Because."))

	c.SubAgents[0].SubAgents[0].Name = "hand"
	m["hand"] = m["leaf"]
	_, err := build(t, c).Invoke(t.Context(), answers, thread)
	if !errors.Is(err, graph.ErrChanged) {
		t.Fatalf("an undeclared rename gave %v, want ErrChanged", err)
	}
	c.SubAgents[0].SubAgents[0].Formerly = []string{"leaf"}
	snap = invoke(t, build(t, c), answers)

	calls.want(t, "pay")
	wantError(t, m["leaf"], "s", "/secret")
	wantReport(t, m["leaf"], "q", "Because.")
	wantReport(t, m["mid"], "b", "leaf's report")
	wantReport(t, m["agent"], "a", "mid's report")
	wantNoText(t, descriptionOf(t, m["mid"], deepagent.TaskTool), deepagent.GeneralPurposeName)
	if _, ok := files.Channel.Get(snap, "/ok.md"); !ok {
		t.Error("the leaf's file has not reached the main agent")
	}
	transcript, err := agent.Transcript(t.Context(), c.Checkpointer, "t", "a", "b")
	if err != nil || transcript[0].Text() != "Work." {
		t.Errorf("transcript %v, %v", transcript, err)
	}
}

func TestEachLevelInheritsFromItsOwnParent(t *testing.T) {
	var calls tally
	own := worker("leaf")
	own.InterruptOn = agent.Gates{}
	heir := worker("heir")
	heir.Tools = []tool.Tool{calls.tool("ship")}
	mid := manager("mid", heir, own)
	mid.Tools = []tool.Tool{calls.tool("read")}
	mid.InterruptOn = agent.Gate("ship", "read")
	mid.Permissions = []files.Rule{}
	mid.Model = cast{}
	c := deepagent.Config{
		Model: script(""), Tools: []tool.Tool{calls.tool("pay")}, InterruptOn: agent.Gate("pay"), DeferTools: []string{"ship"},
		Permissions:    []files.Rule{{Operations: []files.Operation{files.OpRead}, Paths: []string{"/a"}, Mode: files.Deny}},
		SubAgents:      []deepagent.SubAgent{mid, manager("other", worker("leaf"))},
		GeneralPurpose: deepagent.GeneralPurpose{Disabled: true},
	}
	outlines, err := deepagent.Describe(c)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, o := range outlines {
		tools := slices.DeleteFunc(o.Tools, func(name string) bool { return slices.Contains(fileTools, name) })
		got = append(got, fmt.Sprintln(o.Above, o.Name, o.Model.Name == "cast", tools, slices.Sorted(maps.Keys(o.InterruptOn)), len(o.Permissions)))
	}
	want := []string{
		"[] agent false [pay task] [pay] 1\n",
		"[agent] mid true [read task] [read] 0\n",
		"[agent mid] heir true [ship tool_search] [ship] 0\n",
		"[agent mid] leaf true [read] [] 0\n",
		"[agent] other false [pay task] [pay] 1\n",
		"[agent other] leaf false [pay] [pay] 1\n",
	}
	if !slices.Equal(got, want) {
		t.Errorf("outlines:\n%s\nwant:\n%s", got, want)
	}

	c.InterruptOn = agent.Gate("ship")
	wantBuildError(t, c, `InterruptOn names "ship"`)
	c.InterruptOn = nil
	c.SubAgents[0].InterruptOn = agent.Gate("pay")
	wantBuildError(t, c, `agent "mid"`, `InterruptOn names "pay"`)
}

func TestASubagentsBudgetCoversItsOwnSubagents(t *testing.T) {
	m := twoLevels(turn(call("1", "ls", `{"path":"/"}`)), turn(call("2", "ls", `{"path":"/"}`)))
	mid := manager("mid", worker("leaf"))
	mid.Budget = graph.Budget{Calls: 2}
	invoke(t, build(t, deepagent.Config{Model: m, SubAgents: []deepagent.SubAgent{mid}}), agent.Ask("go"))
	wantError(t, m["agent"], "a", "budget")
	if n := len(m["leaf"].Requests()); n != 1 {
		t.Errorf("the leaf made %d calls, want 1", n)
	}
}

func TestANestedForkStartsFromItsOwnParent(t *testing.T) {
	m := twoLevels(turn(task("c", "leaf", "Again.")))
	leaf := worker("leaf")
	leaf.Mode = compiled.Fork
	invoke(t, build(t, deepagent.Config{Model: m, SystemPrompt: "You lead.", SubAgents: []deepagent.SubAgent{manager("mid", leaf)}}), agent.Ask("top secret"))
	wantText(t, everything(m["leaf"]), "You are mid.", "You are leaf.", "Manage.", "Work.")
	wantNoText(t, everything(m["leaf"]), "You lead.", "top secret")
	wantError(t, m["leaf"], "c", "cannot delegate")
}

func TestWritesGatesANestedCompiledSubagent(t *testing.T) {
	mid := worker("mid")
	mid.CompiledSubAgents = []compiled.SubAgent{{Name: "leaf", Description: "Acts.", Runnable: compiled.Graph(build(t, deepagent.Config{Model: script("")}))}}
	c := deepagent.Config{Model: twoLevels(), SubAgents: []deepagent.SubAgent{mid}, InterruptOn: agent.Gate(agent.Writes), Checkpointer: new(checkpoint.Memory)}
	pending := agent.Approvals(invoke(t, build(t, c), agent.Ask("go")))
	if len(pending) != 1 || pending[0].Agent != "mid" || pending[0].CallID != "b" {
		t.Errorf("approvals %+v, want one for mid's delegation", pending)
	}
}

func TestMistakesInNesting(t *testing.T) {
	fork := manager("fork", worker("leaf"))
	fork.Mode = compiled.Fork
	wantBuildError(t, deepagent.Config{Model: script(""), SubAgents: []deepagent.SubAgent{fork}}, "a fork cannot delegate")
	wantBuildError(t, deepagent.Config{Model: script(""), SubAgents: []deepagent.SubAgent{manager("mid", worker("a"), worker("a"))}}, "used twice")

	loop := []deepagent.SubAgent{worker("a"), worker("b"), worker("c"), worker("d")}
	for i := range loop {
		loop[i].SubAgents = loop
	}
	wantBuildError(t, deepagent.Config{Model: script(""), SubAgents: loop}, "may nest 8 deep")
}
