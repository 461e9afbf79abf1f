package background_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/tool"
)

// redeploy stops the office, and opens another on its storage.
func (o *office) redeploy(adjust func(*deepagent.Config)) *office {
	o.kill()
	return openOffice(o.t, o.db, queue.Config{}, adjust)
}

func withOtherPay(c *deepagent.Config) {
	pay := func(context.Context, struct{ Cents int }) (string, error) { return "paid", nil }
	c.Tools = []tool.Tool{tool.New("pay", "Pay.", pay)}
}

func TestATaskThatGivesAnApprovalBackHasNotEnded(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		o.submit(request(calls(start(calls(call("pay")), step{Say: "paid up"}))))
		task := o.task()
		o = o.redeploy(withOtherPay)
		answer := agent.Approvals(o.state(task))[0].Approve()
		run := o.submit(queue.Request{Graph: "boss", Input: graph.Resume(answer), Options: graph.Options{Thread: task}})
		_, err := o.Wait(t.Context(), task, run.ID)
		equal(t, errors.Is(err, graph.ErrChanged), true)
		equal(t, o.reports(), nil)
		wantText(t, o.use(call("check_async_task", "task_id", task)), `"waiting"`)

		o = o.redeploy(nil)
		o.approve(task)
		equal(t, o.reports(), []string{"success paid up"})
	})
}

const editedReport = "cancelled an edit of its state ended it"

// end edits a task of the given subagent, so that it has nothing left to run.
func (o *office) end(subagent, task string) {
	o.t.Helper()
	_, err := o.graph.Background()[subagent].UpdateAs(o.t.Context(), graph.Options{Thread: task}, graph.End)
	noError(o.t, err)
}

func TestATaskThatAnEditEndsIsReportedOnce(t *testing.T) {
	befores := map[string]func(*office) *office{
		"paused": func(o *office) *office { return o },
		"with no queue running": func(o *office) *office {
			o.kill()
			return o
		},
		"after giving an approval back": func(o *office) *office {
			o = o.redeploy(withOtherPay)
			o.approve(o.task())
			return o
		},
	}
	for name, before := range befores {
		t.Run(name, func(t *testing.T) {
			inOffice(t, nil, func(t *testing.T, o *office) {
				o.submit(request(calls(start(calls(call("pay"))))))
				task := o.task()
				o = before(o)
				o.end("clerk", task)
				sweep()
				o.end("clerk", task)
				o = o.redeploy(nil)
				sweep()
				equal(t, o.reports(), []string{editedReport})
				wantText(t, o.use(call("check_async_task", "task_id", task)), `"cancelled"`)
			})
		})
	}
}

func TestATaskThatIsEndedAndThenDeletedIsReportedOnce(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		o.submit(request(calls(start(calls(call("pay"))))))
		task := o.task()
		o.kill()
		o.end("clerk", task)
		deleters["archive"](o, task)
		o = o.redeploy(nil)
		sweep()
		equal(t, o.reports(), []string{deletedReport})
	})
}

func TestASleepingTaskThatAnEditEndsIsReportedOnce(t *testing.T) {
	inOffice(t, withNapper, func(t *testing.T, o *office) {
		o.submit(request(calls(startAs("nap", step{}))))
		o.end("nap", o.task())
		<-time.After(2 * time.Hour)
		equal(t, len(o.reports()), 1)
	})
}

func TestAnEditThatLeavesATaskPausedSaysNothing(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		o.submit(request(calls(start(calls(call("pay")), step{Say: "paid up"}))))
		_, err := o.graph.Background()["clerk"].Update(t.Context(), graph.Options{Thread: o.task()})
		noError(t, err)
		sweep()
		o.approve(o.task())
		equal(t, o.reports(), []string{"success paid up"})
	})
}

func TestAChangeThroughTheServerIsReportedAtOnce(t *testing.T) {
	edit := func(o *office, task string) {
		found, err := threads.New(o.Queue).Get(o.t.Context(), task)
		noError(o.t, err)
		_, err = found.Update(o.t.Context(), o.graph.Background()["clerk"], threads.Edit{AsNode: graph.End})
		noError(o.t, err)
	}
	for report, change := range map[string]func(*office, string){editedReport: edit, deletedReport: deleters["server"]} {
		inOffice(t, nil, func(t *testing.T, o *office) {
			o.submit(request(calls(start(calls(call("pay"))))))
			change(o, o.task())
			synctest.Wait()
			equal(t, o.reports(), []string{report})
		})
	}
}
