package background_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/background"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// An office is a queue of the agent "boss", with the background subagent "clerk". The
// models of both do as their last message says; see obey.
type office struct {
	*queue.Queue
	t     *testing.T
	db    checkpoint.Saver
	graph *graph.Graph
	boss  *modeltest.Model
	clerk *modeltest.Model

	mu    sync.Mutex
	gates map[string]chan struct{}
	paid  []string // paid has the principal and the context of each call of "pay".
}

var (
	tenant  = graph.Context[string]()
	errBoom = errors.New("boom")
)

func inOffice(t *testing.T, adjust func(*deepagent.Config), test func(*testing.T, *office)) {
	synctest.Test(t, func(t *testing.T) { test(t, openOffice(t, new(checkpoint.Memory), queue.Config{}, adjust)) })
}

func openOffice(t *testing.T, db checkpoint.Saver, config queue.Config, adjust func(*deepagent.Config)) *office {
	t.Helper()
	o := &office{t: t, db: db, gates: map[string]chan struct{}{}}
	o.boss = modeltest.Func(o.obey)
	o.clerk = modeltest.Func(o.obey)
	c := deepagent.Config{
		Name: "boss", Model: o.boss, Checkpointer: db, Background: []string{"*"},
		Tools:       []tool.Tool{tool.New("pay", "Pay.", o.pay)},
		InterruptOn: agent.Gates{"pay": {}},
		SubAgents:   []deepagent.SubAgent{{Name: "clerk", Description: "Works.", SystemPrompt: "Work.", Model: o.clerk}},
	}
	if adjust != nil {
		adjust(&c)
	}
	var err error
	o.graph, err = deepagent.New(c)
	noError(t, err)
	config.Graphs = map[string]*graph.Graph{"boss": o.graph}
	config.Logger = slog.New(slog.DiscardHandler)
	o.Queue, err = queue.New(config)
	noError(t, err)
	t.Cleanup(o.kill)
	return o
}

func (o *office) kill() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = o.Shutdown(ctx) // It is bound to report ctx.
}

func (o *office) pay(ctx context.Context, _ struct{}) (string, error) {
	who, _ := tenant.From(ctx)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.paid = append(o.paid, graph.TaskFrom(ctx).Principal()+"@"+who)
	return "paid", nil
}

func (o *office) gate(name string) chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.gates[name] == nil {
		o.gates[name] = make(chan struct{})
	}
	return o.gates[name]
}

// A step is one reply of a model, which first opens the gate Open and waits for the gate Hold.
type step struct {
	Open  string       `json:",omitempty"`
	Hold  string       `json:",omitempty"`
	Calls []model.Call `json:",omitempty"`
	Say   string       `json:",omitempty"`
	Fail  bool         `json:",omitempty"`
	Again bool         `json:",omitempty"` // Again repeats the step for ever.
}

func script(steps ...step) string {
	data, _ := json.Marshal(steps)
	return string(data)
}

// obey takes the next step of the newest script in the conversation, or says "noted".
func (o *office) obey(ctx context.Context, req model.Request) (model.Message, error) {
	next := step{Say: "noted"}
	taken := 0
	for _, m := range slices.Backward(req.Messages) {
		var steps []step
		if m.Role == model.RoleAssistant {
			taken++
		}
		if m.Role != model.RoleUser || json.Unmarshal([]byte(m.Text()), &steps) != nil {
			continue
		}
		if taken < len(steps) || steps[len(steps)-1].Again {
			next = steps[min(taken, len(steps)-1)]
		}
		break
	}
	if next.Open != "" {
		close(o.gate(next.Open))
	}
	if next.Hold != "" {
		select {
		case <-o.gate(next.Hold):
		case <-ctx.Done():
			return model.Message{}, ctx.Err()
		}
	}
	if next.Fail {
		return model.Message{}, errBoom
	}
	for i := range next.Calls {
		next.Calls[i].Args = strings.ReplaceAll(next.Calls[i].Args, "$N", fmt.Sprint(taken))
	}
	reply := model.Assistant(next.Say, next.Calls...)
	reply.Usage = model.Usage{Input: 9, Output: 1}
	return reply, nil
}

// call takes the names and values of the arguments in turn.
func call(name string, pairs ...string) model.Call {
	args := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		args[pair[0]] = pair[1]
	}
	data, _ := json.Marshal(args)
	return modeltest.Call(name, string(data))
}

func calls(all ...model.Call) step { return step{Calls: all} }

func start(steps ...step) model.Call { return startAs("clerk", steps...) }

func startAs(subagent string, steps ...step) model.Call {
	return call("start_async_task", "subagent_type", subagent, "description", script(steps...))
}

func request(steps ...step) queue.Request {
	return queue.Request{Graph: "boss", Input: agent.Ask(script(steps...)), Options: graph.Options{Thread: "t"}}
}

// settle lets the queue do all that it can in a few seconds.
func settle() { <-time.After(5 * time.Second) }

func (o *office) submit(req queue.Request) queue.Run {
	o.t.Helper()
	run, err := o.Submit(o.t.Context(), req)
	noError(o.t, err)
	settle()
	return run
}

func (o *office) open(gate string) {
	close(o.gate(gate))
	settle()
}

func (o *office) state(thread string) *graph.Snapshot {
	o.t.Helper()
	snap, err := graph.Archive{Saver: o.db}.State(o.t.Context(), graph.Options{Thread: thread})
	noError(o.t, err)
	return snap
}

// task returns the id of the thread's only task.
func (o *office) task() string {
	o.t.Helper()
	var ids []string
	for head, err := range o.db.Threads(o.t.Context(), checkpoint.Query{Metadata: map[string]string{background.ParentKey: "t"}}) {
		noError(o.t, err)
		ids = append(ids, head.ID)
	}
	equal(o.t, len(ids), 1)
	return ids[0]
}

// lose removes a thread alone, as a repair may, and leaves its tasks.
func (o *office) lose(thread string) {
	o.t.Helper()
	plan := func(checkpoint.Agenda) (checkpoint.Amendment, error) {
		return checkpoint.Amendment{Batch: checkpoint.Batch{Delete: true}}, nil
	}
	noError(o.t, o.Checkpointer().Amend(o.t.Context(), thread, nil, plan))
}

func (o *office) approve(thread string) {
	o.t.Helper()
	answer := agent.Approvals(o.state(thread))[0].Approve()
	o.submit(queue.Request{Graph: "boss", Input: graph.Resume(answer), Options: graph.Options{Thread: thread, Principal: "reviewer"}})
}

// reports returns the status and the result or error of each report that the boss has read.
func (o *office) reports() []string {
	o.t.Helper()
	var all []string
	for _, m := range state.Messages.Get(o.state("t")) {
		if m.Role != model.RoleUser || background.Ended(m) == "" {
			continue
		}
		preamble, rest, _ := strings.Cut(m.Text(), "\n")
		wantText(o.t, preamble, "not from the user")
		var report struct{ Status, Result, Error string }
		noError(o.t, json.NewDecoder(strings.NewReader(rest)).Decode(&report))
		all = append(all, strings.TrimSpace(report.Status+" "+report.Result+report.Error))
	}
	return all
}

// use has the boss make one call, and returns the result.
func (o *office) use(c model.Call) string {
	o.t.Helper()
	o.submit(request(calls(c)))
	for _, m := range slices.Backward(state.Messages.Get(o.state("t"))) {
		if m.Role == model.RoleTool {
			return m.Text()
		}
	}
	return ""
}

// wantRuns takes the statuses of a thread's runs, oldest first.
func (o *office) wantRuns(thread, want string) {
	o.t.Helper()
	got := ""
	for run, err := range o.Runs(o.t.Context(), queue.Query{Thread: thread}) {
		noError(o.t, err)
		got = string(run.Status) + " " + got
	}
	equal(o.t, strings.TrimSpace(got), want)
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Fatalf("got %q, want it to hold %q", got, want)
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
