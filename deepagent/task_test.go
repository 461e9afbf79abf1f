package deepagent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

func function(name string, fn compiled.Func) compiled.SubAgent {
	return compiled.SubAgent{Name: name, Description: "A function.", Runnable: fn}
}

// oneNode returns a subagent whose graph is the one node fn.
func oneNode(t *testing.T, name string, fn func(context.Context, *graph.Task) error, channels ...state.Channel) compiled.SubAgent {
	t.Helper()
	b := graph.New(name+"-graph", append(channels, state.Messages)...)
	b.Node("work", fn)
	b.Edge(graph.Start, "work")
	g, err := b.Compile(graph.Config{})
	if err != nil {
		t.Fatal(err)
	}
	return compiled.SubAgent{Name: name, Description: "A graph.", Runnable: compiled.Graph(g)}
}

func TestConversationsStayApart(t *testing.T) {
	var calls tally
	parent := modeltest.Script(model.Assistant("PARENT-THOUGHT", task("t1", "scout", "Find the key.")), model.Assistant("done"))
	child := modeltest.Script(model.Assistant("CHILD-THOUGHT", call("c1", "look", `{"text":"CHILD-ARG"}`)), model.Assistant("Under the mat."))
	restart := restarter(t, deepagent.Config{
		Model: cast{"agent": parent, "scout": child}, SystemPrompt: "PARENT-PROMPT",
		Tools: []tool.Tool{calls.tool("look")}, SubAgents: []deepagent.SubAgent{worker("scout")},
	})
	snap := invoke(t, restart(), agent.Ask("PARENT-QUESTION"))

	wantReport(t, parent, "t1", "Under the mat.")
	wantNoText(t, everything(parent), "CHILD-", "You are scout", "look result")
	wantNoText(t, everything(child), "PARENT-")
	if first := child.Requests()[0].Messages; len(first) != 1 || first[0].Role != model.RoleUser || first[0].Text() != "Find the key." {
		t.Errorf("the child started with %+v", first)
	}
	if n := len(state.Messages.Get(snap)); n != 4 {
		t.Errorf("the parent holds %d messages, want 4", n)
	}

	saver := restart().Checkpointer()
	transcript, err := agent.Transcript(t.Context(), saver, thread.Thread, "t1")
	if err != nil || len(transcript) != 4 || transcript[2].Text() != "look result CHILD-ARG" {
		t.Errorf("transcript %+v, %v", transcript, err)
	}
	if _, err := agent.Transcript(t.Context(), saver, thread.Thread, "nope"); !errors.Is(err, checkpoint.ErrNotFound) {
		t.Errorf("an unknown call gave %v", err)
	}
}

func TestAgentInvokedByAToolKeepsItsOwnConversation(t *testing.T) {
	inner := script("inner answer")
	g := build(t, deepagent.Config{Name: "inner", Model: inner})
	consult := tool.New("consult", "Asks another agent.", func(ctx context.Context, _ struct{}) (string, error) {
		snap, err := g.Invoke(ctx, agent.Ask("inner question"), graph.Options{})
		if err != nil {
			return "", err
		}
		return agent.Answer(snap), nil
	})
	outer := script("done", turn(call("c", "consult", `{}`)))
	invoke(t, build(t, deepagent.Config{Model: outer, Tools: []tool.Tool{consult}}), agent.Ask("outer question"))
	wantReport(t, outer, "c", "inner answer")
	wantNoText(t, everything(outer), "inner question")
	wantNoText(t, everything(inner), "outer question")
}

func TestTaskDescription(t *testing.T) {
	m := script("done")
	forked := worker("twin")
	forked.Mode = compiled.Fork
	invoke(t, build(t, deepagent.Config{
		Model: m, SubAgents: []deepagent.SubAgent{worker("scout"), forked},
		CompiledSubAgents: []compiled.SubAgent{oneNode(t, "flow", func(context.Context, *graph.Task) error { return nil })},
	}), agent.Ask("go"))
	wantText(t, descriptionOf(t, m, "task"), "- general-purpose: ", "- scout: Does scout's work.\n", "- flow: A graph.",
		"- twin: Does twin's work. (This one also sees the conversation", "in full", "together in one reply", "user does not see the report")
}

func TestReports(t *testing.T) {
	reply := func(messages ...model.Message) func(context.Context, *graph.Task) error {
		return func(_ context.Context, t *graph.Task) error { state.Messages.Add(t, messages...); return nil }
	}
	thinking := model.Message{Role: model.RoleAssistant, Parts: []model.Part{{Kind: model.PartReasoning, Text: "hmm"}}}
	subagents := []compiled.SubAgent{
		oneNode(t, "text", reply(model.Assistant("early"), model.Assistant("the report"), model.Assistant(" \n"), thinking, model.User("later"))),
		oneNode(t, "silent", reply()),
		oneNode(t, "json", func(_ context.Context, t *graph.Task) error {
			state.Messages.Add(t, model.Assistant("prose"))
			compiled.Response.Set(t, json.RawMessage(`{"n":1}`))
			return nil
		}, compiled.Response),
		function("echo", func(_ context.Context, req compiled.Request) (compiled.Result, error) {
			return compiled.Text(req.Name + " " + req.CallID + " " + req.Task()), nil
		}),
		function("garbled", func(context.Context, compiled.Request) (compiled.Result, error) {
			return compiled.Result{Response: []byte(`{`)}, nil
		}),
		function("failing", func(context.Context, compiled.Request) (compiled.Result, error) {
			return compiled.Result{}, errors.New("no luck")
		}),
		oneNode(t, "panicking", func(context.Context, *graph.Task) error { panic("boom") }),
	}
	calls := []model.Call{task("unknown", "ecko", "x"), task("blank", "echo", " ")}
	for _, s := range subagents {
		calls = append(calls, task(s.Name, s.Name, "the task"))
	}
	for _, saver := range []checkpoint.Saver{nil, new(checkpoint.Memory)} {
		m := script("done", calls)
		invoke(t, build(t, deepagent.Config{Model: m, CompiledSubAgents: subagents, Checkpointer: saver}), agent.Ask("go"))
		wantReport(t, m, "text", "the report")
		wantReport(t, m, "silent", `Subagent "silent" finished without writing a report.`)
		wantReport(t, m, "json", `{"n":1}`)
		wantReport(t, m, "echo", "echo echo the task")
		wantError(t, m, "garbled", "not valid JSON")
		wantError(t, m, "failing", `"failing"`, "no luck")
		wantError(t, m, "panicking", `"panicking"`, "boom")
		wantError(t, m, "unknown", `"ecko"`, `"echo"`, `"general-purpose"`)
		wantError(t, m, "blank", "empty")
	}
}

func TestTasksRunInParallelUpToTheCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		entered, release := make(chan string, 5), make(chan struct{})
		wait := function("wait", func(_ context.Context, req compiled.Request) (compiled.Result, error) {
			entered <- req.CallID
			<-release
			return compiled.Text("ok"), nil
		})
		var calls []model.Call
		for i := range 5 {
			calls = append(calls, task(fmt.Sprint("t", i), "wait", "x"))
		}
		g := build(t, deepagent.Config{Model: script("done", calls), CompiledSubAgents: []compiled.SubAgent{wait}, Concurrency: 3})
		var wg sync.WaitGroup
		wg.Go(func() { invoke(t, g, agent.Ask("go")) })
		synctest.Wait()
		if len(entered) != 3 {
			t.Errorf("%d tasks run at once, want 3", len(entered))
		}
		close(release)
		wg.Wait()
		if len(entered) != 5 {
			t.Errorf("%d tasks ran, want 5", len(entered))
		}
	})
}

func TestCancellationInAChildStopsTheRun(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	m := script("done", turn(task("t", "quit", "x")))
	quit := oneNode(t, "quit", func(ctx context.Context, _ *graph.Task) error { cancel(); return ctx.Err() })
	_, err := build(t, deepagent.Config{Model: m, CompiledSubAgents: []compiled.SubAgent{quit}}).Invoke(ctx, agent.Ask("go"), graph.Options{})
	if !errors.Is(err, context.Canceled) || len(m.Requests()) != 1 {
		t.Errorf("got %v after %d requests", err, len(m.Requests()))
	}
}

func TestBuildNamesEachMistake(t *testing.T) {
	b := graph.New("counter", state.Value[int]("n"))
	b.Edge(graph.Start, graph.End)
	noMessages, err := b.Compile(graph.Config{})
	if err != nil {
		t.Fatal(err)
	}
	wantBuildError(t, deepagent.Config{
		Model: script(""),
		SubAgents: []deepagent.SubAgent{
			{Description: "d", SystemPrompt: "p"}, {Name: "vague", SystemPrompt: "p"}, {Name: "mute", Description: "d"}, worker("twin"),
			{Name: "odd", Description: "d", SystemPrompt: "p", Mode: "clone"},
			{Name: "skilled", Description: "d", Mode: compiled.Fork, Skills: []string{"/skills"}},
			{Name: "lost", Description: "d", SystemPrompt: "p", Model: model.Named("nowhere:m")},
		},
		CompiledSubAgents: []compiled.SubAgent{
			{Name: "twin", Description: "d"},
			{Name: "counter", Description: "d", Runnable: compiled.Graph(noMessages)},
		},
	},
		`subagent "": Name is required`, `subagent "vague": Description is required`, `subagent "mute": SystemPrompt is required`,
		`subagent "twin": Name is used twice`, `subagent "twin": Runnable is required`, `subagent "odd": unknown Mode "clone"`,
		`subagent "skilled": a fork cannot declare Skills`, `agent "lost": model "nowhere:m"`, `subagent "counter": graph "counter" has no messages channel`)

	clash := oneNode(t, "clash", func(context.Context, *graph.Task) error { return nil }, state.Value[string]("n"))
	wantBuildError(t, deepagent.Config{Model: script(""), Channels: []state.Channel{state.Value[int]("n")}, CompiledSubAgents: []compiled.SubAgent{clash}}, `channel "n"`)
	wantBuildError(t, deepagent.Config{Model: script(""), Tools: []tool.Tool{new(tally).tool("task")}}, `two tools are named "task"`)
	wantBuildError(t, deepagent.Config{}, "Model is required")
}

type score struct {
	Score int `json:"score"`
}

func TestStructuredReportIsJSONOrAnError(t *testing.T) {
	judge, rambler := worker("judge"), worker("rambler")
	judge.ResponseFormat, rambler.ResponseFormat = agent.FormatOf[score](), agent.FormatOf[score]()
	judge.Budget.Calls, rambler.Budget.Calls = 2, 9
	note := state.Value[string]("note")
	parent := modeltest.Script(
		model.Assistant("", task("a", "judge", "x"), task("b", "judge", "y"), task("c", "rambler", "z")),
		model.Assistant("done"),
	)
	g := build(t, deepagent.Config{
		Channels: []state.Channel{note}, SubAgents: []deepagent.SubAgent{judge, rambler}, Checkpointer: new(checkpoint.Memory),
		Model: cast{
			"agent":   parent,
			"judge":   script("unused", turn(call("", "final_answer", `{"score":"high"}`)), turn(call("", "final_answer", `{"score": 4}`))),
			"rambler": modeltest.Script(slices.Repeat([]model.Message{model.Assistant("Let me tell you a story.")}, 9)...),
		},
	})
	snap := invoke(t, g, agent.Ask("go").With(note.Of("untouched")))
	wantReport(t, parent, "a", `{"score":4}`)
	wantReport(t, parent, "b", `{"score":4}`)
	wantError(t, parent, "c", "response format")
	wantNoText(t, everything(parent), "story")
	if _, err := agent.Response[score](snap); err == nil || note.Get(snap) != "untouched" {
		t.Errorf("the children changed the parent's response (%v) or note (%q)", err, note.Get(snap))
	}
}

func TestChildrenHandBackOnlyTheirWrites(t *testing.T) {
	notes, verdict := state.List[string]("notes"), state.Value[string]("verdict")
	writer := oneNode(t, "writer", func(_ context.Context, t *graph.Task) error {
		text := state.Messages.Get(t)[0].Text()
		notes.Append(t, text+" after "+strings.Join(notes.Get(t), ""))
		verdict.Set(t, text)
		state.Messages.Add(t, model.Assistant("ok"))
		return nil
	}, notes, verdict)
	m := script("done", turn(task("a", "writer", "one"), task("b", "writer", "two")))
	g := build(t, deepagent.Config{Model: m, Channels: []state.Channel{notes, verdict}, CompiledSubAgents: []compiled.SubAgent{writer}})
	snap := invoke(t, g, agent.Ask("go").With(notes.Of("p")))
	if want := []string{"p", "one after p", "two after p"}; !slices.Equal(notes.Get(snap), want) || verdict.Get(snap) != "two" {
		t.Errorf("notes %q and verdict %q", notes.Get(snap), verdict.Get(snap))
	}
	wantText(t, resultOf(t, m, "b").Text(), "ok", "earlier call", `"verdict"`)
}

// endless calls a tool for ever, and spends 10 tokens a call.
func endless() *modeltest.Model {
	return modeltest.Func(func(context.Context, model.Request) (model.Message, error) {
		reply := model.Assistant("", call("", "ls", `{"path":"/"}`))
		reply.Usage = model.Usage{Input: 7, Output: 3}
		return reply, nil
	})
}

func TestChildInheritsTheStepLimit(t *testing.T) {
	short := worker("short")
	short.StepLimit = 6
	models := cast{"agent": script("done", turn(task("a", "long", "x"), task("b", "short", "x"))), "long": endless(), "short": endless()}
	invoke(t, build(t, deepagent.Config{Model: models, StepLimit: 60, SubAgents: []deepagent.SubAgent{worker("long"), short}}), agent.Ask("go"))
	wantError(t, models["agent"], "a", "step limit", "60")
	wantError(t, models["agent"], "b", "step limit", "6 steps")
	if long, short := len(models["long"].Requests()), len(models["short"].Requests()); long != 30 || short != 3 {
		t.Errorf("the children made %d and %d calls, want 30 and 3", long, short)
	}
}

func TestBudgetCoversTheTree(t *testing.T) {
	for _, c := range []struct {
		budget graph.Budget
		calls  int64
	}{{graph.Budget{Calls: 11}, 10}, {graph.Budget{Tokens: 45}, 5}} {
		models := cast{"agent": script("done", turn(task("a", "one", "x"), task("b", "two", "x"))), "one": endless(), "two": endless()}
		config := deepagent.Config{Model: models, Budget: c.budget, SubAgents: []deepagent.SubAgent{worker("one"), worker("two")}}
		if c.budget.Tokens > 0 {
			config.Concurrency = 1 // calls under way may pass a token limit
		}
		restart := restarter(t, config)
		snap, err := restart().Invoke(t.Context(), agent.Ask("go"), thread)
		if !errors.Is(err, graph.ErrBudget) {
			t.Fatalf("%+v: got %v", c.budget, err)
		}
		children := snap.Usage["one"].Add(snap.Usage["two"])
		if made := len(models["one"].Requests()) + len(models["two"].Requests()); int64(made) != c.calls || children.Calls != c.calls || children.Input != 7*c.calls {
			t.Errorf("%+v: the children made %d calls, counted as %+v, want %d", c.budget, made, children, c.calls)
		}

		if _, err := restart().Invoke(t.Context(), graph.Resume(), thread); !errors.Is(err, graph.ErrBudget) {
			t.Errorf("%+v: after a restart got %v", c.budget, err)
		}

		// With a larger budget the children go on from where they were.
		models["one"], models["two"] = answersAfter(12), answersAfter(12)
		snap, err = restart().Invoke(t.Context(), graph.Resume(), graph.Options{Thread: thread.Thread, Budget: graph.Budget{Calls: 99, Tokens: 999}})
		if err != nil || agent.Answer(snap) != "done" || snap.Usage.Total().Calls != 2+2*13 {
			t.Errorf("%+v: with a larger budget got %v and usage %+v", c.budget, err, snap.Usage)
		}
	}
}

func TestEventsNameTheAgentAndTheCall(t *testing.T) {
	inner := build(t, deepagent.Config{Name: "its-own-name", Model: script("nested report")})
	models := cast{"lead": script("done", turn(task("a", "scout", "x"), task("b", "scout", "y"), task("c", "wrapped", "z"))), "scout": script("report")}
	g := build(t, deepagent.Config{
		Name: "lead", Model: models, SubAgents: []deepagent.SubAgent{worker("scout")},
		CompiledSubAgents: []compiled.SubAgent{{Name: "wrapped", Description: "d", Runnable: compiled.Graph(inner)}},
	})
	text := map[string]string{}
	for e, err := range g.Stream(t.Context(), agent.Ask("go"), graph.Options{Events: graph.EventToken}) {
		if err != nil {
			t.Fatal(err)
		}
		if e.Delta.Kind == model.PartText {
			node, _, _ := strings.Cut(e.Namespace, ":")
			text[e.Labels["lc_agent_name"]+" "+e.Labels[compiled.LabelCall]+" "+node] += e.Delta.Text
		}
	}
	if got, want := fmt.Sprint(text), "map[lead  :done scout a tools:report scout b tools:report wrapped c tools:nested report]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestEventsNameAFunctionSubagent(t *testing.T) {
	inner := build(t, deepagent.Config{Model: script("nested")})
	fn := compiled.Func(func(ctx context.Context, _ compiled.Request) (compiled.Result, error) {
		task := graph.TaskFrom(ctx)
		task.Progress("inside")
		_, err := task.Generate(ctx, script("direct"), model.Request{})
		_, nestedErr := inner.Invoke(ctx, agent.Ask("x"), graph.Options{})
		return compiled.Text("report"), errors.Join(err, nestedErr)
	})
	after := agent.Middleware{Tool: func(ctx context.Context, call agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
		defer call.Task.Progress("after")
		return next(ctx, call)
	}}
	g := build(t, deepagent.Config{
		Name: "lead", Model: script("done", turn(task("a", "fn", "x"))), Middleware: []agent.Middleware{after},
		CompiledSubAgents: []compiled.SubAgent{{Name: "fn", Description: "d", Runnable: fn}},
	})
	var got []string
	for e, err := range g.Stream(t.Context(), agent.Ask("go"), graph.Options{Events: graph.EventToken | graph.EventProgress}) {
		if err != nil {
			t.Fatal(err)
		}
		if text, _ := e.Progress.(string); text != "" || e.Delta.Kind == model.PartText {
			got = append(got, e.Labels[compiled.LabelAgent]+"/"+e.Labels[compiled.LabelCall]+":"+text+e.Delta.Text)
		}
	}
	if got, want := fmt.Sprint(got), "[fn/a:inside fn/a:direct fn/a:nested lead/:after lead/:done]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// answersAfter returns a model that makes so many calls, one at a time, and then answers.
func answersAfter(calls int) *modeltest.Model {
	return script("report", slices.Repeat([][]model.Call{turn(call("", "ls", `{"path":"/"}`))}, calls)...)
}
