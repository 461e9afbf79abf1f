package compat

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/compact"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// A harness is the user's code behind the "harness" fixtures: a deep agent that
// summarizes, offloads and works on disk, and a workflow that stops part-way.
type harness struct {
	ledger
	agent, workflow *graph.Graph
	dir             string // the agent's workspace
	outage          bool   // makes the workflow's "pack" node fail
}

type settings struct {
	User string `json:"user"`
}

var runContext = state.Value[settings]("run_context")

func newHarness(t *testing.T, db checkpoint.Saver) *harness {
	t.Helper()
	h := &harness{dir: t.TempDir()}
	h.agent = must(h.newAgent(db))(t)
	h.workflow = must(h.newWorkflow(db))(t)
	return h
}

func harnessGraphs(t *testing.T, db checkpoint.Saver) map[string]*graph.Graph {
	t.Helper()
	return newHarness(t, db).graphs()
}

func (h *harness) graphs() map[string]*graph.Graph {
	return map[string]*graph.Graph{"agent": h.agent, "workflow": h.workflow}
}

func (h *harness) newAgent(db checkpoint.Saver) (*graph.Graph, error) {
	pay := tool.New("pay", "Pay someone.", func(_ context.Context, in struct{ To string }) (string, error) {
		h.did("pay " + in.To)
		return "paid " + in.To, nil
	})
	sign := tool.New("sign", "Sign as the user.", func(ctx context.Context, _ struct{}) (string, error) {
		h.did("sign")
		return "signed by " + runContext.Get(graph.TaskFrom(ctx)).User, nil
	})
	dump := tool.New("dump", "Give a long result.", func(context.Context, struct{}) (string, error) {
		h.did("dump")
		return "first row\n" + strings.Repeat("another row\n", 300), nil
	})
	lead, err := deepagent.New(deepagent.Config{
		Name: "lead", Model: modeltest.Func(h.reply), Tools: []tool.Tool{pay}, InterruptOn: agent.Gate("pay"),
		SubAgents: []deepagent.SubAgent{{Name: "clerk", Description: "Does as told.", SystemPrompt: "Do as told."}},
	})
	if err != nil {
		return nil, err
	}
	summarize := func(context.Context, model.Request) (model.Message, error) {
		h.did("summarize")
		return model.Assistant("The password is swordfish."), nil
	}
	workspace := files.Disk(h.dir)
	return deepagent.New(deepagent.Config{
		Model: modeltest.Func(h.reply), Tools: []tool.Tool{pay, sign, dump}, Backend: workspace,
		InterruptOn: agent.Gate("pay", "sign", "write_file", "delete"),
		Channels:    []state.Channel{runContext}, Checkpointer: db,
		CompiledSubAgents: []compiled.SubAgent{{Name: "lead", Description: "Has a clerk.", Runnable: compiled.Graph(lead)}},
		Middleware: []agent.Middleware{
			files.New(files.Config{Backend: workspace, MaxResult: 2000}),
			compact.New(compact.Config{Window: 20_000, Model: modeltest.Func(summarize)}),
		},
	})
}

// reply carries out the orders on the last line of the user's latest message,
// one in each turn, and then repeats the last result. The order "recall" asks
// whether the request holds the summary.
func (h *harness) reply(_ context.Context, req model.Request) (model.Message, error) {
	h.did("reply")
	var orders []string
	turn := 0
	for _, m := range slices.Backward(req.Messages) {
		if m.Role == model.RoleUser {
			text := m.Text()
			orders = strings.Split(text[strings.LastIndex(text, "\n")+1:], "; ")
			break
		}
		if m.Role == model.RoleTool {
			turn++
		}
	}
	reply := model.Assistant("done: " + req.Messages[len(req.Messages)-1].Text())
	switch {
	case turn == len(orders):
	case orders[turn] == "recall":
		summarized := strings.Contains(req.Messages[0].Text(), "swordfish")
		reply = model.Assistant(fmt.Sprint("summarized: ", summarized))
	case orders[turn] == "listen":
		reply = model.Assistant("heard")
	default:
		reply = model.Assistant("", callFor(orders[turn]))
	}
	return reply, nil
}

func callFor(order string) model.Call {
	verb, rest, _ := strings.Cut(order, " ")
	path, content, _ := strings.Cut(rest, " ")
	switch verb {
	case "pay":
		return modeltest.Call("pay", fmt.Sprintf(`{"To":%q}`, rest))
	case "read":
		return modeltest.Call("read_file", fmt.Sprintf(`{"file_path":%q}`, path))
	case "write":
		return modeltest.Call("write_file", fmt.Sprintf(`{"file_path":%q,"content":%q}`, path, content))
	case "delete":
		return modeltest.Call("delete", fmt.Sprintf(`{"file_path":%q}`, path))
	case "lead", "clerk":
		return deepagent.TaskCall(verb, rest)
	}
	return modeltest.Call(verb, `{}`)
}

// newWorkflow runs "pack" and "bill" in parallel between "open" and "ship".
func (h *harness) newWorkflow(db checkpoint.Saver) (*graph.Graph, error) {
	step := func(_ context.Context, t *graph.Task) error {
		if h.outage && t.Node() == "pack" {
			return errors.New("the warehouse is closed")
		}
		h.did(t.Node())
		trail.Append(t, t.Node()+t.Label("shift"))
		return nil
	}
	b := graph.New("shipping", trail)
	for _, name := range []string{"open", "pack", "bill", "ship"} {
		b.Node(name, step)
	}
	b.Edge(graph.Start, "open")
	b.Edge("open", "pack")
	b.Edge("open", "bill")
	b.Join([]string{"pack", "bill"}, "ship")
	return b.Compile(graph.Config{Checkpointer: db})
}

func (h *harness) save(t *testing.T, name, content string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(h.dir, name), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func (h *harness) load(t *testing.T, name string) string {
	t.Helper()
	return string(must(os.ReadFile(filepath.Join(h.dir, name)))(t))
}

// approve approves all that waits in the agent's thread.
func (h *harness) approve(t *testing.T, opts graph.Options) *graph.Snapshot {
	t.Helper()
	paused := must(h.agent.State(t.Context(), on(opts.Thread)))(t)
	same(t, len(agent.Approvals(paused)), 1)
	return must(h.agent.Invoke(t.Context(), approveAll(paused), opts))(t)
}

// Each of these threads has the file of its name in the workspace. The threads
// come in pairs, so that a person can change the file of the second.
var (
	readThreads    = []string{"read", "read-changed"}
	writtenThreads = []string{"written", "written-changed"}
)

func fillHarness(t *testing.T, db checkpoint.RunSaver) {
	t.Helper()
	h := newHarness(t, db)
	ctx := t.Context()
	ask := func(thread, orders string) {
		must(h.agent.Invoke(ctx, agent.Ask(orders), on(thread)))(t)
	}

	for range 3 {
		ask("summarized", strings.Repeat("some long story ", 1700)+"\nlisten")
	}
	ask("summarized", "pay a")
	ask("offloaded", "dump; pay b")

	for _, thread := range readThreads {
		h.save(t, thread, "draft\n")
		ask(thread, fmt.Sprintf("read /%s; write /%[1]s tidy", thread))
	}
	for _, thread := range writtenThreads {
		ask(thread, fmt.Sprintf("write /%s one; write /%[1]s two", thread))
		h.approve(t, on(thread))
	}
	ask("new", "write /new mine")
	ask("new-changed", "write /new-changed mine")

	must(h.agent.Invoke(ctx, agent.Ask("sign").With(runContext.Of(settings{User: "ada"})), on("context")))(t)
	must(h.agent.Invoke(ctx, agent.Ask("lead clerk pay c"), graph.Options{Thread: "budget", Budget: graph.Budget{Calls: 6}}))(t)

	must(h.workflow.Invoke(ctx, graph.With(), graph.Options{Thread: "before", PauseBefore: []string{"ship"}}))(t)
	must(h.workflow.Invoke(ctx, graph.With(), graph.Options{Thread: "after", PauseAfter: []string{"open"}}))(t)
	h.outage = true
	if _, err := h.workflow.Invoke(ctx, graph.With(), graph.Options{Thread: "failed", Concurrency: 1}); err == nil {
		t.Fatal("the workflow did not fail")
	}
	h.outage = false

	q := newQueue(t, h.graphs(), nil)
	must(q.Submit(ctx, queue.Request{ID: "ended", Graph: "agent", Input: agent.Ask("listen"), Options: on("queued")}))(t)
	must(q.Wait(ctx, "queued", "ended"))(t)
	if err := q.Shutdown(ctx); err != nil {
		t.Fatal(err)
	}
	submit := func(name string, in graph.Input, opts graph.Options) {
		must(q.Submit(ctx, queue.Request{ID: "waiting", Graph: name, Input: in, Options: opts}))(t)
	}
	submit("workflow", graph.With(), graph.Options{
		Thread: "queued breakpoint", PauseBefore: []string{"ship"}, Concurrency: 1,
		Labels: map[string]string{"shift": " by night"}, Metadata: map[string]string{"team": "docks"},
	})
	submit("workflow", graph.With(), graph.Options{Thread: "queued step limit", StepLimit: 1})
	submit("agent", agent.Ask("dump"), graph.Options{Thread: "queued budget", Budget: graph.Budget{Calls: 1}})
}

// resumeHarness takes every thread on, and checks that only the work that was
// left gets done.
func resumeHarness(t *testing.T, db checkpoint.RunSaver) {
	t.Helper()
	h := newHarness(t, db)
	h.resumeConversations(t)
	h.resumeFiles(t)
	h.resumeWorkflows(t)
	h.resumeQueue(t)
}

func (h *harness) resumeConversations(t *testing.T) {
	t.Helper()
	ask := func(thread, orders string) string {
		return agent.Answer(must(h.agent.Invoke(t.Context(), agent.Ask(orders), on(thread)))(t))
	}

	same(t, agent.Answer(h.approve(t, on("summarized"))), "done: paid a")
	same(t, ask("summarized", "recall"), "summarized: true")
	same(t, h.work(), "pay a, reply, reply")

	snap := h.approve(t, on("offloaded"))
	same(t, agent.Answer(snap), "done: paid b")
	results := 0
	for path := range files.Channel.Prefix(snap, "/large_tool_results/") {
		results++
		same(t, strings.HasPrefix(ask("offloaded", "read "+path), "done:      1\tfirst row\n"), true)
	}
	same(t, results, 1)
	same(t, h.work(), "pay b, reply, reply, reply")

	same(t, agent.Answer(h.approve(t, on("context"))), "done: signed by ada")
	same(t, h.work(), "reply, sign")

	snap = h.approve(t, graph.Options{Thread: "budget", Budget: graph.Budget{Calls: 6}})
	same(t, agent.Answer(snap), "done: done: done: paid c")
	same(t, snap.Usage.Total().Calls, 6)
	same(t, h.work(), "pay c, reply, reply, reply")
}

func (h *harness) resumeFiles(t *testing.T) {
	t.Helper()
	h.save(t, "read", "draft\n")
	h.save(t, "written", "one")
	for thread, want := range map[string]string{"read": "tidy", "written": "two", "new": "mine"} {
		same(t, agent.Answer(h.approve(t, on(thread))), "done: Wrote /"+thread+".")
		same(t, h.load(t, thread), want)
		same(t, h.work(), "reply")
	}

	for _, thread := range []string{"read-changed", "written-changed", "new-changed"} {
		h.save(t, thread, "a person's work\n")
		same(t, strings.Contains(agent.Answer(h.approve(t, on(thread))), "changed by other work"), true)
		same(t, h.load(t, thread), "a person's work\n")
		same(t, h.work(), "reply")
	}
}

func (h *harness) resumeWorkflows(t *testing.T) {
	t.Helper()
	for thread, left := range map[string]string{"before": "ship", "after": "bill, pack, ship", "failed": "pack, ship"} {
		snap := must(h.workflow.Invoke(t.Context(), graph.Resume(), on(thread)))(t)
		same(t, fmt.Sprint(trail.Get(snap)), "[open bill pack ship]")
		same(t, h.work(), left)
	}
}

func (h *harness) resumeQueue(t *testing.T) {
	t.Helper()
	q := newQueue(t, h.graphs(), nil)

	snap := must(q.Wait(t.Context(), "queued breakpoint", "waiting"))(t)
	same(t, strings.Join(trail.Get(snap), ", "), "open by night, bill by night, pack by night")
	same(t, fmt.Sprint(snap.Next()), "[ship]")

	for thread, want := range map[string]error{"queued step limit": graph.ErrStepLimit, "queued budget": graph.ErrBudget} {
		if _, err := q.Wait(t.Context(), thread, "waiting"); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", thread, err, want)
		}
	}
	same(t, h.work(), "bill, dump, open, open, pack, reply")
}
