package remote_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/remote"
	"github.com/deepgraph-go/deepgraph/state"
)

// A boss is a parent whose tools a test calls.
type boss struct {
	*site
	db checkpoint.Saver
}

func newBoss(t *testing.T) boss { return boss{newSite(t), new(checkpoint.Memory)} }

func (b boss) do(format string, args ...any) string {
	b.t.Helper()
	return agent.Answer(invoke(b.t, b.parent(b.db), agent.Ask(fmt.Sprintf(format, args...))))
}

const startOrder = `start_async_task {"subagent_type":"far","description":%q}`

func (b boss) start(orders string) (id string) {
	b.t.Helper()
	var started struct {
		ID string `json:"task_id"`
	}
	text := b.do(startOrder, orders)
	if json.Unmarshal([]byte(text), &started) != nil {
		b.t.Fatal(text)
	}
	return started.ID
}

func (b boss) check(id string) string  { return b.do(`check_async_task {"task_id":%q}`, id) }
func (b boss) cancel(id string) string { return b.do(`cancel_async_task {"task_id":%q}`, id) }

func (b boss) update(id, message string) string {
	return b.do(`update_async_task {"task_id":%q,"message":%q}`, id, message)
}

func TestTaskRunsInTheBackground(t *testing.T) {
	b := newBoss(t)
	id := b.start("hold {}")
	contains(t, b.check(id), `"status":"running"`)
	close(b.release)
	b.want("done", "")
	contains(t, b.check(id), `"status":"success"`, `"result":"released"`, `"thread_id":"`+id)
	contains(t, b.cancel(id), `"status":"success"`)
}

func TestPausedTaskIsWaiting(t *testing.T) {
	b := newBoss(t)
	id := b.start(`pay {"To":"a"}`)
	b.want("paused", "")
	contains(t, b.check(id), `"status":"waiting"`, "approval of pay")
	b.approve()
	contains(t, b.check(id), `"status":"success"`, "paid a")
}

func TestCancelStopsAndWithdraws(t *testing.T) {
	b := newBoss(t)
	asking := b.start(`pay {"To":"a"}`)
	b.settle()
	holding := b.start("hold {}")
	<-b.held
	for _, id := range []string{asking, holding} {
		contains(t, b.cancel(id), `"status":"cancelled"`)
		contains(t, b.check(id), `"status":"cancelled"`)
	}
	b.want("paused cancelled", "")
	_, waiting := b.approvals()
	equal(t, len(waiting), 0)

	b.update(asking, "fail")
	b.settle()
	contains(t, b.check(asking), `"status":"error"`, "on fire")
}

func TestUpdateLosesNoMessage(t *testing.T) {
	b := newBoss(t)
	id := b.start("hold {}")
	<-b.held

	// The first update is cancelled by the second before it can begin.
	claim := must(b.queue.Checkpointer().Claim(t.Context(), id, checkpoint.Token{Generation: 1}))(t)
	b.update(id, "never seen alone")
	contains(t, b.update(id, "choose {}"), id, `"status":"running"`)
	equal(t, claim.Release(t.Context()), nil)
	b.want("cancelled cancelled paused", "")
	contains(t, b.check(id), `"status":"waiting"`, "which?")

	var said []string
	for _, m := range state.Messages.Get(must(b.agent.State(t.Context(), graph.Options{Thread: id}))(t)) {
		if m.Role == "user" {
			said = append(said, m.Text())
		}
	}
	equal(t, said, []string{"hold {}", "never seen alone", "choose {}"})
}

func TestListIsNeverStale(t *testing.T) {
	b := newBoss(t)
	equal(t, b.do("list_async_tasks {}"), "There are no such tasks.")
	failing, asking := b.start("fail"), b.start(`pay {"To":"a"}`)
	b.settle()
	equal(t, b.do(`list_async_tasks {"status_filter":"error"}`), failing+`, far, error: "fail"`+"\n")
	equal(t, b.do(`list_async_tasks {"status_filter":"running"}`), "There are no such tasks.")
	all := b.do("list_async_tasks {}")
	equal(t, strings.Index(all, failing) == 0 && strings.Contains(all, asking+", far, waiting"), true)
}

func TestRestartStartsNoTaskTwice(t *testing.T) {
	b := newBoss(t)
	b.afterSubmit(func() { takeOver(t, b.db); b.settle() })
	_, err := b.parent(b.db).Invoke(t.Context(), agent.Ask(fmt.Sprintf(startOrder, `pay {"To":"a"}`)), here)
	equal(t, errors.Is(err, checkpoint.ErrFenced), true)
	res := invoke(t, b.parent(b.db), graph.Resume())
	equal(t, remote.Tasks.Len(res), 1)
	contains(t, agent.Answer(res), b.settle()[0].Thread)
	b.want("paused", "")
}

func TestTroubleIsAResultForTheModel(t *testing.T) {
	b := newBoss(t)
	contains(t, b.do(`start_async_task {"subagent_type":"near","description":"x"}`), `no async subagent named "near"`, `["far"]`)
	contains(t, b.check("../../assistants"), "no task with the id")

	id := b.start("fail")
	b.settle()
	b.Patience = time.Millisecond
	b.intercept.Store(new(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }))
	contains(t, b.check(id), "status is unknown")
	contains(t, b.do(`list_async_tasks {"status_filter":"success"}`), "unknown (")
	b.intercept.Store(nil)
	contains(t, b.do("list_async_tasks {}"), ", far, error")
}

func TestAnOutageStartsNoTaskTwice(t *testing.T) {
	b := newBoss(t)
	b.Patience = time.Millisecond
	b.afterSubmit(func() {})
	_, err := b.parent(b.db).Invoke(t.Context(), agent.Ask(fmt.Sprintf(startOrder, `pay {"To":"a"}`)), here)
	equal(t, graph.IsOutage(err), true)
	equal(t, remote.Tasks.Len(invoke(t, b.parent(b.db), graph.Resume())), 1)
	b.want("paused", "")
}

func TestAMalformedTaskIsAResultForTheModel(t *testing.T) {
	b := newBoss(t)
	_, err := b.parent(b.db).DecodeUpdate(remote.Tasks.Name(), []byte(`{"x":{"agent_name":"far"}}`))
	contains(t, fmt.Sprint(err), "async_tasks")

	const unknown = "00000000-0000-0000-0000-000000000001"
	in := agent.Ask("list_async_tasks {}").With(
		remote.Tasks.Of("..", remote.Task{SubAgent: "far"}),
		remote.Tasks.Of(unknown, remote.Task{SubAgent: "far"}),
		remote.Tasks.Of("", remote.Task{}),
	)
	contains(t, agent.Answer(invoke(t, b.parent(b.db), in)), ".., far, unknown (", unknown+", far, error")
	contains(t, b.cancel(".."), "is not the id of a task")
}

type panickyTransport struct{}

func (panickyTransport) RoundTrip(*http.Request) (*http.Response, error) { panic("bang") }

func TestAPanicWhileListingEndsNothing(t *testing.T) {
	b := newBoss(t)
	b.start("fail")
	b.HTTPClient = &http.Client{Transport: panickyTransport{}}
	contains(t, b.do("list_async_tasks {}"), "unknown (panic: bang)")
}

func TestOneReplyChangesATaskOnce(t *testing.T) {
	b := newBoss(t)
	id := b.start("hold {}")
	<-b.held
	told := b.do(`update_async_task {"task_id":%q,"message":"hold {}"}`+"\n"+`cancel_async_task {"task_id":%[1]q}`, id)
	contains(t, told, `"status":"running"`, "this one did nothing")
	<-b.held
	close(b.release)
	b.want("cancelled done", "")
}

// The boss dies just after it has withdrawn the request, and cancels again.
func TestAWithdrawnTaskIsNoSuccess(t *testing.T) {
	b := newBoss(t)
	id := b.start(`pay {"To":"a"}`)
	b.settle()
	b.afterSubmit(func() { takeOver(t, b.db) })
	_, err := b.parent(b.db).Invoke(t.Context(), agent.Ask(fmt.Sprintf(`cancel_async_task {"task_id":%q}`, id)), here)
	equal(t, errors.Is(err, checkpoint.ErrFenced), true)
	contains(t, agent.Answer(invoke(t, b.parent(b.db), graph.Resume())), `"status":"cancelled"`)
}

func TestATaskThatIsApprovedAsItIsCancelledIsRunning(t *testing.T) {
	b := newBoss(t)
	id := b.start(`pay {"To":"a"}`)
	there, waiting := b.approvals()
	b.intercept.Store(new(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		b.intercept.Store(nil)
		next.ServeHTTP(w, r) // which lists no run to cancel
		in := graph.Resume(waiting[0].Approve())
		if _, err := b.queue.Submit(t.Context(), queue.Request{Graph: "agent", Input: in, Options: there}); err != nil {
			t.Error(err)
		}
	}))
	claim := must(b.queue.Checkpointer().Claim(t.Context(), id, checkpoint.Token{}))(t) // so that the answer stays queued
	contains(t, b.cancel(id), `"status":"running"`)
	equal(t, claim.Release(t.Context()), nil)
}
