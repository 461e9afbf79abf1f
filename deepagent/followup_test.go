package deepagent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/compact"
	"github.com/deepgraph-go/deepgraph/deepagent/todo"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/graph/graphtest"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

func followUp(id, taskID, subagent, message string) model.Call {
	return call(id, deepagent.FollowUpTool, deepagent.FollowUpCall(taskID, subagent, message).Args)
}

// orders returns a message that has an [obedient] model make the calls.
func orders(calls ...model.Call) string {
	data, _ := json.Marshal(calls)
	return string(data)
}

// obedient returns a model that makes the calls in the last line of a user's message. To
// any other message, and after calls, it says how many messages it has been sent.
func obedient() *modeltest.Model {
	return modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		last := req.Messages[len(req.Messages)-1]
		text := last.Text()
		var calls []model.Call
		err := json.Unmarshal([]byte(text[strings.LastIndex(text, "\n")+1:]), &calls)
		if err == nil && last.Role == model.RoleUser {
			return model.Assistant("", calls...), nil
		}
		return model.Assistant(fmt.Sprintf("saw %d.", len(req.Messages))), nil
	})
}

// A firm is an obedient agent whose obedient subagents take follow-ups. Each of its runs is
// made by a new build.
type firm struct {
	t           *testing.T
	boss, clerk *modeltest.Model
	deepagent.Config
}

func newFirm(t *testing.T) *firm {
	f := &firm{t: t, boss: obedient(), clerk: obedient()}
	clerk := worker("clerk")
	clerk.Model = f.clerk
	f.Config = deepagent.Config{Model: f.boss, SubAgents: []deepagent.SubAgent{clerk}, FollowUp: []string{"*"}, Checkpointer: new(checkpoint.Memory)}
	return f
}

func (f *firm) run(in graph.Input) *graph.Snapshot {
	f.t.Helper()
	return invoke(f.t, build(f.t, f.Config), in)
}

func (f *firm) do(calls ...model.Call) *graph.Snapshot {
	f.t.Helper()
	return f.run(agent.Ask(orders(calls...)))
}

func (f *firm) prune() {
	f.t.Helper()
	if err := (graph.Archive{Saver: f.Checkpointer}).Prune(f.t.Context(), "t", 1); err != nil {
		f.t.Fatal(err)
	}
}

// wantSent checks the texts of the last request to the clerk.
func (f *firm) wantSent(want ...string) {
	f.t.Helper()
	if got := textsOf(lastRequest(f.t, f.clerk).Messages); !slices.Equal(got, want) {
		f.t.Errorf("the subagent was sent %q, want %q", got, want)
	}
}

func textsOf(messages []model.Message) (texts []string) {
	for _, m := range messages {
		texts = append(texts, m.Text())
	}
	return texts
}

func TestAFollowUpGoesOnAcrossRunsPruningAndARename(t *testing.T) {
	f := newFirm(t)
	f.do(task("a", "clerk", "A1"), task("b", "clerk", "B1"))
	wantText(t, resultOf(t, f.boss, "a").Text(), "saw 1.", `follow_up with the task_id "a"`)
	f.prune()
	f.do(followUp("a2", "a", "clerk", "A2"), followUp("b2", "b", "clerk", "B2"))
	f.prune()
	f.SubAgents[0].Name = "aide"
	f.SubAgents[0].Formerly = []string{"clerk"}
	f.do(followUp("a3", "a", "aide", "A3"))
	f.wantSent("A1", "saw 1.", "A2", "saw 3.", "A3")
	wantText(t, resultOf(t, f.boss, "a3").Text(), "saw 5.", `task_id "a"`)
	snap := f.do(followUp("b3", "b", "clerk", "B3"))
	f.wantSent("B1", "saw 1.", "B2", "saw 3.", "B3")

	transcript, err := agent.Transcript(t.Context(), f.Checkpointer, "t", "b3")
	if got := strings.Join(textsOf(transcript), " "); err != nil || got != "B1 saw 1. B2 saw 3. B3 saw 5." {
		t.Errorf("transcript %q, %v", got, err)
	}
	wantNoText(t, fmt.Sprint(snap.Channels()), "subagent_")
}

func TestAFollowUpBelongsToItsBranch(t *testing.T) {
	f := newFirm(t)
	at := f.do(task("a", "clerk", "1")).At()
	f.do(followUp("x", "a", "clerk", "old branch"))
	_, err := build(t, f.Config).Invoke(t.Context(), agent.Ask(orders(followUp("y", "a", "clerk", "new branch"))), at)
	if err != nil {
		t.Fatal(err)
	}
	f.wantSent("1", "saw 1.", "new branch")
}

func TestFollowUpsThatCannotBeSent(t *testing.T) {
	f := newFirm(t)
	f.FollowUp = []string{"clerk", "other"}
	f.SubAgents = append(f.SubAgents, worker("other"))
	f.InterruptOn = agent.Gate(deepagent.FollowUpTool)
	f.do(task("a", "clerk", "Count the beans."), task("g", "general-purpose", "G"), followUp("early", "a", "clerk", "?"))
	wantError(t, f.boss, "early", "There is none yet")
	wantReport(t, f.boss, "g", "saw 1.")

	snap := f.do(
		followUp("first", "a", "clerk", "first"), followUp("second", "a", "clerk", "second"),
		followUp("lost", "", "clerk", "?"), followUp("closed", "g", "general-purpose", "?"),
	)
	f.run(graph.Resume(wantApprovals(t, snap, 1)[0].Approve()))
	f.wantSent("Count the beans.", "saw 1.", "first")
	wantError(t, f.boss, "second", "already follows up", "was not sent")
	wantError(t, f.boss, "lost", `task_id "a", subagent_type "clerk": "Count the beans."`)
	wantError(t, f.boss, "closed", "takes no follow-ups")
	f.do(followUp("wrong", "a", "other", "?"))
	wantError(t, f.boss, "wrong", `was done by subagent "clerk"`)

	f.FollowUp = []string{"clerc"}
	wantBuildError(t, f.Config, `FollowUp names "clerc"`)
}

func TestAGateOnTaskHoldsFollowUpsToo(t *testing.T) {
	f := newFirm(t)
	f.do(task("a", "clerk", "1"))
	f.InterruptOn = agent.Gates{deepagent.TaskTool: {Role: agent.RoleReviewer, When: func(_ context.Context, c agent.ToolCall) bool {
		var args deepagent.TaskArgs
		return json.Unmarshal([]byte(c.Args), &args) == nil && args.SubAgent == "clerk"
	}}}
	held := wantApprovals(t, f.do(followUp("b", "a", "clerk", "2")), 1)[0]
	if held.Tool != deepagent.FollowUpTool || held.Role != agent.RoleReviewer {
		t.Errorf("the approval is %+v", held)
	}
	f.run(graph.Resume(held.Reject("")))
	f.InterruptOn[deepagent.FollowUpTool] = agent.Review{Exempt: true}
	f.do(followUp("c", "a", "clerk", "3"))
	f.wantSent("1", "saw 1.", "3")
}

func TestAllowAlwaysHoldsInFollowUps(t *testing.T) {
	var calls tally
	f := newFirm(t)
	f.Tools = []tool.Tool{calls.tool("pay")}
	f.InterruptOn = agent.Gate("pay")
	snap := f.do(task("a", "clerk", orders(call("p1", "pay", `{"text":"first"}`))))
	f.run(graph.Resume(wantApprovals(t, snap, 1)[0].AllowAlways()))
	wantApprovals(t, f.do(followUp("b", "a", "clerk", orders(call("p2", "pay", `{"text":"second"}`)))), 0)
	calls.want(t, "pay first", "pay second")
}

func TestAFailedSubagentGoesOnAndRepeatsNoCall(t *testing.T) {
	var calls tally
	f := newFirm(t)
	f.Tools = []tool.Tool{calls.tool("pay")}
	f.InterruptOn = agent.Gate("pay")
	f.SubAgents[0].Budget = graph.Budget{Calls: 1}
	snap := f.do(task("a", "clerk", orders(call("p1", "pay", `{"text":"once"}`))))
	f.run(graph.Resume(wantApprovals(t, snap, 1)[0].Approve()))
	wantError(t, f.boss, "a", "budget", `task_id "a"`, "once")

	f.SubAgents[0].StepLimit = 1
	f.do(followUp("b", "a", "clerk", orders(call("p2", "pay", `{"text":"never"}`))))
	wantError(t, f.boss, "b", "step")

	snap = f.do(followUp("c", "a", "clerk", "Report."))
	wantApprovals(t, snap, 0)
	wantReport(t, f.clerk, "p1", "pay result once")
	wantError(t, f.clerk, "p2", "no result")
	wantText(t, resultOf(t, f.boss, "c").Text(), "saw 7.")
	calls.want(t, "pay once")
}

func TestAPausedFollowUpOutlastsPruningAndABadDeploy(t *testing.T) {
	var calls tally
	f := newFirm(t)
	f.Tools = []tool.Tool{calls.tool("pay")}
	f.InterruptOn = agent.Gate("pay")
	f.do(task("a", "clerk", "1"))
	approve := graph.Resume(wantApprovals(t, f.do(followUp("b", "a", "clerk", orders(call("p", "pay", `{}`)))), 1)[0].Approve())
	f.prune()
	for _, names := range [][]string{nil, {"general-purpose"}} {
		changed := f.Config
		changed.FollowUp = names
		g := build(t, changed)
		_, err := g.Invoke(t.Context(), approve, thread)
		if !errors.Is(err, graph.ErrChanged) || !errors.Is(g.CheckThread(t.Context(), "t"), graph.ErrChanged) {
			t.Errorf("with FollowUp %q: %v, want ErrChanged from the resume and the check", names, err)
		}
	}
	if err := build(t, f.Config).CheckThread(t.Context(), "t"); err != nil {
		t.Error(err)
	}
	f.run(approve)
	wantText(t, resultOf(t, f.boss, "b").Text(), "saw 5.")
	calls.want(t, "pay")
}

func TestFollowUpsSurviveEveryCrash(t *testing.T) {
	boss := func() model.Model {
		return script("done",
			turn(task("a", "clerk", "A1"), task("b", "clerk", "B1")),
			turn(followUp("a2", "a", "clerk", orders(call("p", "pay", `{}`))), followUp("b2", "b", "clerk", "B2")),
			turn(followUp("a3", "a", "clerk", "A3")))
	}
	graphtest.CheckCrashes(t, graphtest.Scenario{
		Input: agent.Ask("go"),
		Build: func(saver checkpoint.Saver, effects *graphtest.Effects) (*graph.Graph, error) {
			f := newFirm(t)
			f.Model = boss()
			f.Checkpointer = saver
			f.InterruptOn = agent.Gate("pay")
			f.Tools = []tool.Tool{tool.New("pay", "Pays.", func(context.Context, struct{}) (string, error) {
				effects.Do("pay")
				return "paid", nil
			})}
			f.Middleware = []agent.Middleware{{After: func(_ context.Context, task *graph.Task) error {
				messages := state.Messages.Get(task)
				wantText(t, messages[len(messages)-2].Text(), "saw 7.")
				return nil
			}}}
			return deepagent.New(f.Config)
		},
		Answer: func(in graph.Interrupt) graph.Answer {
			a, _ := agent.ApprovalOf(in)
			if a.InDoubt {
				return a.Respond("paid")
			}
			return a.Approve()
		},
	})
}

func TestAFollowUpKeepsTheSummaryAndTheTodos(t *testing.T) {
	f := newFirm(t)
	summarizer := always(model.Assistant("THE-SUMMARY"), model.Message{})
	summarize := compact.New(compact.Config{Window: 20_000, Model: summarizer})
	var todos []todo.Item
	watch := agent.Middleware{Before: func(_ context.Context, t *graph.Task) error {
		todos = todo.Channel.Get(t)
		return nil
	}}
	f.SubAgents[0].Middleware = []agent.Middleware{summarize, todo.New(), watch}
	f.Middleware = []agent.Middleware{summarize}
	long := strings.Repeat("Much to read. ", 2500)
	f.do(task("a", "clerk", orders(call("w", "write_todos", `{"todos":[{"content":"Plan","status":"pending"}]}`))))
	for i := range 3 {
		f.do(followUp(fmt.Sprint("long", i), "a", "clerk", long))
	}
	f.do(followUp("short", "a", "clerk", "Settle."))
	wantText(t, lastRequest(t, f.boss).Messages[0].Text(), "THE-SUMMARY")
	summaries := len(summarizer.Requests())

	f.do(followUp("last", "a", "clerk", "And?"))
	wantText(t, lastRequest(t, f.clerk).Messages[0].Text(), "THE-SUMMARY")
	if len(summarizer.Requests()) != summaries || len(todos) != 1 {
		t.Errorf("%d more summaries were made, and the todos are %v", len(summarizer.Requests())-summaries, todos)
	}
}

func TestAForkGoesOnFromTheHistoryThatItHad(t *testing.T) {
	f := newFirm(t)
	f.SystemPrompt = "You lead."
	f.SubAgents[0].Mode = compiled.Fork
	first := state.Messages.Get(f.run(agent.Ask("background")))[0]
	f.do(task("a", "clerk", orders(followUp("f", "a", "clerk", "?"))))
	wantError(t, f.clerk, "f", "cannot delegate")
	before := textsOf(lastRequest(t, f.clerk).Messages)
	f.run(agent.Ask("later"))
	f.prune()
	f.do(followUp("b", "a", "clerk", "2"))
	f.wantSent(append(before, "saw 6.", "2")...)
	wantText(t, lastRequest(t, f.clerk).System, "You lead.", "You are clerk.")

	f.run(agent.Ask(orders(followUp("c", "a", "clerk", "3"))).With(func(w state.Writer) { state.Messages.Remove(w, first.ID) }))
	wantError(t, f.boss, "c", "start a new task")
}

func TestASubagentFollowsUpOnItsOwnAfterAFollowUp(t *testing.T) {
	for _, mode := range []compiled.Mode{compiled.Isolated, compiled.Fork} {
		f := newFirm(t)
		f.SubAgents[0].Mode = mode
		mid := manager("mid", f.SubAgents...)
		mid.FollowUp = []string{"clerk"}
		f.SubAgents = []deepagent.SubAgent{mid}
		f.do(task("m", "mid", orders(task("a", "clerk", "1"))))
		for _, message := range []string{"2", "3"} {
			before := textsOf(lastRequest(t, f.clerk).Messages)
			f.prune()
			f.do(followUp("m"+message, "m", "mid", orders(followUp("a"+message, "a", "clerk", message))))
			f.wantSent(append(before, fmt.Sprintf("saw %d.", len(before)), message)...)
		}
	}
}

func TestCompiledSubagentsTakeFollowUps(t *testing.T) {
	// The graph gives every conversation's first reply the same id.
	echo := func(messages []model.Message) model.Message {
		reply := model.Assistant("(" + strings.Join(textsOf(messages), " ") + ")")
		reply.ID = fmt.Sprint("reply", len(messages))
		return reply
	}
	g := chain(t, []state.Channel{state.Messages}, func(_ context.Context, t *graph.Task) error {
		state.Messages.Add(t, echo(state.Messages.Get(t)))
		return nil
	})
	fn := compiled.Func(func(_ context.Context, req compiled.Request) (compiled.Result, error) {
		return compiled.Result{Messages: []model.Message{echo(req.Messages)}}, nil
	})
	for _, runnable := range []compiled.Runnable{compiled.Graph(g), fn} {
		f := newFirm(t)
		f.CompiledSubAgents = []compiled.SubAgent{{Name: "echo", Description: "Echoes.", Runnable: runnable}}
		f.do(task("a", "echo", "A"), task("b", "echo", "B"))
		f.do(followUp("a2", "a", "echo", "2"), followUp("b2", "b", "echo", "2"))
		wantText(t, resultOf(t, f.boss, "a2").Text(), "(A (A) 2)")
		wantText(t, resultOf(t, f.boss, "b2").Text(), "(B (B) 2)")
	}
}

func TestAHookThatTriesAFollowUpAgainSendsItOnce(t *testing.T) {
	f := newFirm(t)
	f.do(task("a", "clerk", "1"))
	failed := false
	f.SubAgents[0].Middleware = []agent.Middleware{{Before: func(context.Context, *graph.Task) error {
		if failed {
			return nil
		}
		failed = true
		return errors.New("not yet")
	}}}
	f.Middleware = []agent.Middleware{{Tool: func(ctx context.Context, call agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
		res, err := next(ctx, call)
		if res.IsError {
			return next(ctx, call)
		}
		return res, err
	}}}
	f.do(followUp("b", "a", "clerk", "2"))
	f.do(followUp("c", "a", "clerk", "3"))
	f.wantSent("1", "saw 1.", "2", "saw 3.", "3")
}

func TestStorageFollowsTheFollowUps(t *testing.T) {
	const rounds, size = 40, 2000
	for _, mode := range []compiled.Mode{compiled.Isolated, compiled.Fork} {
		f := newFirm(t)
		f.SubAgents[0].Mode = mode
		f.SubAgents[0].Middleware = []agent.Middleware{{After: func(_ context.Context, t *graph.Task) error {
			state.Messages.Add(t, model.Assistant(strings.Repeat("x", size)), model.Assistant("short"))
			return nil
		}}}
		f.run(agent.Ask(strings.Repeat("y", 50_000)))
		f.do(task("a", "clerk", "1"), task("b", "clerk", "1"))
		stored := []int{storedBytes(t, f.Checkpointer)}
		for i := range rounds {
			f.do(followUp(fmt.Sprint("a", i), "a", "clerk", "More."), followUp(fmt.Sprint("b", i), "b", "clerk", "More."))
			stored = append(stored, storedBytes(t, f.Checkpointer))
		}
		early, late := stored[rounds/2]-stored[0], stored[rounds]-stored[rounds/2]
		t.Logf("%s: %d bytes a follow-up in the first half, and %d in the second", mode, early/rounds, late/rounds)
		if late > early*3/2 || late/rounds > 6*size {
			t.Errorf("%s: storage grows faster than the work", mode)
		}
	}
}
