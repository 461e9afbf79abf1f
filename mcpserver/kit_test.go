package mcpserver_test

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/backoff"
	"github.com/deepgraph-go/deepgraph/mcpserver"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/tool"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A desk is a served agent and a client of it. A task that names one of its tools calls that.
type desk struct {
	t       *testing.T
	db      hooked
	graph   *graph.Graph
	queue   *queue.Queue
	session *sdk.ClientSession
	wire    net.Conn // wire is the client's end of the connection.

	caller string
	down   atomic.Bool
	paid   atomic.Int64
}

// hooked is a saver that calls beforeRead once, ahead of the next read of a log.
type hooked struct {
	checkpoint.Memory
	beforeRead atomic.Pointer[func()]
}

func (h *hooked) Read(ctx context.Context, thread, log string, upTo uint64) iter.Seq2[checkpoint.Record, error] {
	hook := h.beforeRead.Swap(nil)
	if hook != nil {
		(*hook)()
	}
	return h.Memory.Read(ctx, thread, log, upTo)
}

// inDesk runs a test on a fake clock.
func inDesk(t *testing.T, test func(*testing.T, *desk)) {
	synctest.Test(t, func(t *testing.T) {
		d := &desk{t: t, caller: "ana"}
		var err error
		d.graph, err = deepagent.New(deepagent.Config{
			Model: modeltest.Func(d.play), Tools: d.tools(), Background: []string{"*"}, Checkpointer: &d.db,
			InterruptOn: agent.Gates{"pay": {Expires: 48 * time.Hour, Role: agent.RoleReviewer}},
		})
		must(t, err)
		d.start()
		defer d.stop()
		test(t, d)
	})
}

func (d *desk) tools() []tool.Tool {
	newTool := func(name string, run func(context.Context) (string, error)) tool.Tool {
		return tool.New(name, name, func(ctx context.Context, _ struct{}) (string, error) { return run(ctx) })
	}
	return []tool.Tool{
		newTool("whoami", func(ctx context.Context) (string, error) { return graph.TaskFrom(ctx).Principal(), nil }),
		newTool("nap", func(ctx context.Context) (string, error) { return "rested", graph.Sleep(ctx, "nap", time.Hour) }),
		newTool("slow", func(ctx context.Context) (string, error) { return "finished", backoff.Sleep(ctx, time.Minute) }),
		newTool("pay", func(context.Context) (string, error) {
			d.paid.Add(1)
			return "paid", nil
		}),
	}
}

func (d *desk) play(_ context.Context, req model.Request) (model.Message, error) {
	if d.down.Load() {
		return model.Message{}, model.ErrUnavailable
	}
	last := req.Messages[len(req.Messages)-1]
	if last.Role == model.RoleTool {
		return model.Assistant(last.Text()), nil
	}
	switch task := last.Text(); task {
	case "whoami", "nap", "slow", "pay":
		return model.Assistant("", modeltest.Call(task, "{}")), nil
	case "delegate":
		return model.Assistant("", modeltest.Call("start_async_task", `{"subagent_type":"general-purpose","description":"pay"}`)), nil
	case "refuse":
		return model.Message{}, model.ErrRefusal
	default:
		return model.Assistant(fmt.Sprintf("%s, message %d", task, len(req.Messages))), nil
	}
}

func (d *desk) start() {
	var err error
	d.queue, err = queue.New(queue.Config{Graphs: map[string]*graph.Graph{"desk": d.graph}, Sweep: time.Hour})
	must(d.t, err)
	d.connect()
}

func (d *desk) connect() {
	server := sdk.NewServer(&sdk.Implementation{Name: "test"}, nil)
	must(d.t, mcpserver.Add(server, d.queue, mcpserver.Config{
		Graph: "desk", Description: "Helps.",
		Caller:      func(context.Context, *sdk.CallToolRequest) (string, error) { return d.caller, nil },
		HowToAnswer: func(thread string) string { return "Ask Bo about " + thread + "." },
	}))
	var theirs net.Conn
	d.wire, theirs = net.Pipe()
	_, err := server.Connect(d.t.Context(), &sdk.IOTransport{Reader: theirs, Writer: theirs}, nil)
	must(d.t, err)
	d.session, err = sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(d.t.Context(), &sdk.IOTransport{Reader: d.wire, Writer: d.wire}, nil)
	must(d.t, err)
}

func (d *desk) stop() {
	must(d.t, d.session.Close())
	must(d.t, d.queue.Shutdown(d.t.Context()))
}

func (d *desk) restart() {
	d.stop()
	d.start()
}

func (d *desk) approval(thread string) agent.Approval {
	d.t.Helper()
	snap, err := d.graph.State(d.t.Context(), graph.Options{Thread: thread})
	must(d.t, err)
	return agent.Approvals(snap)[0]
}

func (d *desk) answer(thread string, a graph.Answer) error {
	name := "desk"
	for run, err := range d.queue.Runs(d.t.Context(), queue.Query{Thread: thread}) {
		must(d.t, err)
		name = run.Graph
	}
	_, err := d.queue.Submit(d.t.Context(), queue.Request{Graph: name, Input: graph.Resume(a), Options: graph.Options{Thread: thread}})
	return err
}

func (d *desk) approve(thread string) {
	d.t.Helper()
	must(d.t, d.answer(thread, d.approval(thread).Approve()))
}

// pausedThread returns the id of a thread that is paused, or "".
func (d *desk) pausedThread() string {
	for head, err := range d.graph.Checkpointer().Threads(d.t.Context(), checkpoint.Query{Status: checkpoint.Paused}) {
		must(d.t, err)
		return head.ID
	}
	return ""
}

func (d *desk) wantPaid(want int64) {
	d.t.Helper()
	synctest.Wait()
	if got := d.paid.Load(); got != want {
		d.t.Errorf("there were %d payments, want %d", got, want)
	}
}

type args map[string]any

// A reply is a tool's result.
type reply struct {
	Thread, Status, Answer, Detail string
	Tasks                          []struct{ Thread, Task string }

	t       *testing.T
	text    string
	isError bool
}

func (d *desk) call(name string, a args) reply {
	d.t.Helper()
	res, err := d.session.CallTool(d.t.Context(), &sdk.CallToolParams{Name: name, Arguments: a})
	must(d.t, err)
	r := reply{t: d.t, text: res.Content[0].(*sdk.TextContent).Text, isError: res.IsError}
	if res.StructuredContent != nil {
		must(d.t, json.Unmarshal([]byte(r.text), &r))
	}
	return r
}

func (r reply) is(status string, words ...string) {
	r.t.Helper()
	if r.Status != status || r.isError != (status == "failed") || (r.Answer != "") != (status == "done") {
		r.t.Fatalf("got %s, want the status %s", r.text, status)
	}
	for _, w := range words {
		if !strings.Contains(r.Answer+r.Detail, w) {
			r.t.Errorf("%q is missing from %s", w, r.text)
		}
	}
}

func (r reply) isRefused(why string) {
	r.t.Helper()
	if !r.isError || r.Status != "" || !strings.Contains(r.text, why) {
		r.t.Errorf("got %s, want a refusal with %q", r.text, why)
	}
}
