package compat

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/background"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/store"
	"github.com/deepgraph-go/deepgraph/tool"
)

// The "waits" fixtures have what format 2 added: timers, signals, schedules, owners, the
// store, standing answers, maps, follow-ups, questions to the user and background tasks.

// century is a wait that no test sees the end of.
const century = 100 * 365 * 24 * time.Hour

var (
	parcels   = state.List[string]("parcels").PerRun()
	receipts  = state.List[string]("receipts")
	lost      = state.List[graph.Failure]("lost")
	delivered = graph.Signal[string]{Name: "delivered"}
	memories  = store.User[files.Content]("memories")
)

// A desk has an agent, and a workflow that ships parcels.
type desk struct {
	ledger
	agent, shipping *graph.Graph
}

func newDesk(t *testing.T, db checkpoint.Saver) *desk {
	t.Helper()
	d := new(desk)
	pay := tool.New("pay", "Pay someone.", func(_ context.Context, in struct{ To string }) (string, error) {
		d.did("pay " + in.To)
		return "paid " + in.To, nil
	})
	d.agent = must(deepagent.New(deepagent.Config{
		Model: modeltest.Func(obey), Tools: []tool.Tool{pay}, Checkpointer: db,
		InterruptOn: agent.Gates{"pay": {Role: agent.RoleReviewer, Expires: century}},
		Middleware:  []agent.Middleware{agent.AskUser(agent.AskUserConfig{Expires: century})},
		Backend:     files.Composite(nil, map[string]files.Backend{"/memories/": files.UserStore("memories")}),
		SubAgents:   []deepagent.SubAgent{{Name: "clerk", Description: "Does as told.", SystemPrompt: "Do as told."}},
		FollowUp:    []string{"clerk"}, Background: []string{"clerk"},
	}))(t)
	b := graph.New("shipping", parcels, receipts, lost)
	graph.Map(b, "ship", parcels, receipts, d.ship, graph.NodeOptions{Failures: lost})
	b.Edge(graph.Start, "ship")
	d.shipping = must(b.Compile(graph.Config{Checkpointer: db, Signals: []graph.AnySignal{delivered}}))(t)
	return d
}

func deskGraphs(t *testing.T, db checkpoint.Saver) map[string]*graph.Graph {
	t.Helper()
	return newDesk(t, db).graphs()
}

func (d *desk) graphs() map[string]*graph.Graph {
	return map[string]*graph.Graph{"agent": d.agent, "shipping": d.shipping}
}

func (d *desk) ship(ctx context.Context, parcel string) (string, error) {
	d.did("ship " + parcel)
	switch parcel {
	case "signed":
		return delivered.WaitFor(ctx, century)
	case "slow":
		return "late", graph.Sleep(ctx, "transit", century)
	case "broken":
		return "", errors.New("it broke")
	}
	return parcel, nil
}

// obey makes the call in a message of the form `id tool {arguments}`, and repeats any other.
func obey(_ context.Context, req model.Request) (model.Message, error) {
	last := req.Messages[len(req.Messages)-1]
	words := strings.SplitN(last.Text(), " ", 3)
	if last.Role == model.RoleUser && len(words) == 3 && strings.HasPrefix(words[2], "{") {
		return model.Assistant("", model.Call{ID: words[0], Name: words[1], Args: words[2]}), nil
	}
	return model.Assistant(fmt.Sprintf("%d seen: %s", len(req.Messages), last.Text())), nil
}

func anas(thread string) graph.Options {
	return graph.Options{Thread: thread, Principal: "ana", Metadata: map[string]string{checkpoint.OwnerKey: "ana"}}
}

// tell has the agent take input on a thread of ana's.
func tell(t *testing.T, q *queue.Queue, thread string, in graph.Input) *graph.Snapshot {
	t.Helper()
	run := must(q.Submit(t.Context(), queue.Request{Graph: "agent", Input: in, Options: anas(thread)}))(t)
	return must(q.Wait(t.Context(), thread, run.ID))(t)
}

// noticed returns a queue, and a function that waits for the notice of a thread's next run.
func (d *desk) noticed(t *testing.T) (*queue.Queue, func(thread string)) {
	t.Helper()
	notices := make(chan string, 100)
	notify := func(_ context.Context, n queue.Notice) error {
		notices <- n.Run.Thread
		return nil
	}
	q := must(queue.New(queue.Config{Graphs: d.graphs(), Retention: century, Notify: notify}))(t)
	t.Cleanup(func() { _ = q.Shutdown(context.Background()) })
	return q, func(thread string) {
		for <-notices != thread {
			continue
		}
	}
}

func backgroundTask(snap *graph.Snapshot) (thread string) {
	for id := range background.Tasks.All(snap) {
		thread = id
	}
	return thread
}

func fillWaits(t *testing.T, db checkpoint.RunSaver) {
	t.Helper()
	d, ctx := newDesk(t, db), t.Context()
	ship := func(thread string, all ...string) {
		same(t, must(d.shipping.Invoke(ctx, graph.With(parcels.Of(all...)), on(thread)))(t).Status, checkpoint.Paused)
	}
	ship("asleep", "slow")
	ship("mapped", "plain", "broken", "signed")
	if err := d.shipping.Signal(ctx, "asleep", delivered.Of("early", "kept")); err != nil {
		t.Fatal(err)
	}

	q, noticeOf := d.noticed(t)
	tell(t, q, "memory", agent.Ask(`w write_file {"file_path":"/memories/tea.md","content":"green"}`))
	tell(t, q, "asking", agent.Ask(`q ask_user {"question":"Which?","choices":["tea","coffee"]}`))
	tell(t, q, "followed", agent.Ask(`t task {"description":"one","subagent_type":"clerk"}`))
	paused := tell(t, q, "always", agent.Ask(`p pay {"To":"a"}`))
	tell(t, q, "always", graph.Resume(agent.Approvals(paused)[0].AllowAlways()))
	noticeOf(backgroundTask(tell(t, q, "parent", agent.Ask(`b start_async_task {"description":"p pay {\"To\":\"b\"}","subagent_type":"clerk"}`))))
	must(q.Submit(ctx, queue.Request{ID: "later", Graph: "agent", Input: agent.Ask("hello"), Options: anas("memory"), Delay: century}))(t)
	must(q.SetSchedule(ctx, queue.Schedule{
		ID: "digest", Cron: "0 9 * * mon", Zone: "Europe/Paris", Disabled: true,
		Request: queue.Request{Graph: "agent", Input: agent.Ask("sum up")},
	}))(t)
	must(q.Submit(ctx, queue.Request{ID: "ended", Graph: "agent", Input: agent.Ask("hello"), Options: anas("queued")}))(t)
	must(q.Wait(ctx, "queued", "ended"))(t)
	if err := q.Shutdown(ctx); err != nil {
		t.Fatal(err)
	}
}

// listWaits adds to [contents] what format 1 did not have.
func listWaits(t *testing.T, out io.Writer, q *queue.Queue, db checkpoint.RunSaver) {
	t.Helper()
	ctx, archive := t.Context(), graph.Archive{Saver: db}
	for head, err := range db.Threads(ctx, checkpoint.Query{}) {
		snap := must(archive.State(ctx, on(must(head, err)(t).ID)))(t)
		for _, w := range snap.Waits {
			_, _ = fmt.Fprintln(out, "wait", head.ID, w.Kind, w.Namespace, w.Node, w.Key, w.Until.UnixMicro())
		}
		for _, d := range must(archive.Decisions(ctx, head.ID))(t) {
			_, _ = fmt.Fprintln(out, "decision", d.ID, d.Deadline.UnixMicro(), string(d.Answer), d.By, d.Answered.UnixMicro(), d.Finished.UnixMicro())
		}
	}
	s := must(q.Schedule(ctx, "digest"))(t)
	_, _ = fmt.Fprintln(out, "schedule", s.Cron, s.Zone, s.Disabled, s.Request.Graph, s.Created.UnixMicro())
	item := must(memories.In(db).For("ana").Get(ctx, "/tea.md"))(t)
	_, _ = fmt.Fprintln(out, "item", item.Key, item.Version, item.Updated.UnixMicro())
}

func resumeWaits(t *testing.T, db checkpoint.RunSaver) {
	t.Helper()
	d := newDesk(t, db)
	d.resumeShipping(t)
	q, noticeOf := d.noticed(t)
	says := func(snap *graph.Snapshot, want string) {
		t.Helper()
		if got := agent.Answer(snap); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
	newest := func(thread string) *graph.Snapshot { return must(d.agent.State(t.Context(), on(thread)))(t) }

	says(tell(t, q, "memory", agent.Ask(`r read_file {"file_path":"/memories/tea.md"}`)), "green")
	same(t, must(q.Run(t.Context(), "memory", "later"))(t).Status, queue.Pending)
	says(tell(t, q, "asking", graph.Resume(agent.Questions(newest("asking"))[0].Answer("coffee"))), "coffee")
	says(tell(t, q, "followed", agent.Ask(`f follow_up {"task_id":"t","description":"two","subagent_type":"clerk"}`)), "3 seen: two")
	says(tell(t, q, "always", agent.Ask(`p2 pay {"To":"c"}`)), "paid c")

	// The task's report starts a run of its parent, whose notice may follow one that was stored.
	task := backgroundTask(newest("parent"))
	tell(t, q, task, approveAll(must(graph.Archive{Saver: db}.State(t.Context(), on(task)))(t)))
	for !strings.Contains(agent.Answer(newest("parent")), "paid b") {
		noticeOf("parent")
	}
	same(t, d.work(), "pay b, pay c")
}

func (d *desk) resumeShipping(t *testing.T) {
	t.Helper()
	ctx := t.Context()
	if err := d.shipping.Signal(ctx, "mapped", delivered.Of("", "by hand")); err != nil {
		t.Fatal(err)
	}
	snap := must(d.shipping.Invoke(ctx, graph.Resume(), on("mapped")))(t)
	same(t, fmt.Sprint(receipts.Get(snap), lost.Get(snap)[0].Index), "[plain by hand] 1")
	same(t, d.work(), "ship signed")

	due := must(d.shipping.State(ctx, on("asleep")))(t).Due()
	same(t, must(d.shipping.Invoke(ctx, graph.Resume(), on("asleep")))(t).Due(), due)
	snap = must(d.shipping.Invoke(ctx, graph.With(parcels.Of("signed")), graph.Options{Thread: "asleep", Abandon: true}))(t)
	same(t, fmt.Sprint(receipts.Get(snap)), "[kept]")
	d.work()
}
