package background_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

var held = step{Hold: "task", Say: "found it"}

func TestATasksEndWakesItsParentWithTheSettingsThatStartedIt(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		req := request(calls(start(held)))
		req.Options.Principal = "ann"
		req.Options.Context = tenant.Of("acme")
		req.Options.StepLimit = 77
		o.submit(req)
		first := o.state("t").Run
		o.submit(request(step{Say: "another user's turn"}))
		o.wantRuns("t", "done done")

		o.open("task")
		o.wantRuns("t", "done done done")
		equal(t, o.reports(), []string{"success found it"})
		equal(t, o.state("t").Run, first)
		equal(t, len(o.boss.Requests()), 4)
		wantText(t, o.use(call("check_async_task", "task_id", o.task())), `"status":"success","result":"found it"`)
	})
}

// manyTasks returns the step that starts n tasks, and their reports in order.
func manyTasks(n int, hold string) (s step, reports []string) {
	for i := range n {
		result := fmt.Sprintf("result %03d", i)
		s.Calls = append(s.Calls, start(step{Hold: hold, Say: result}))
		reports = append(reports, "success "+result)
	}
	return s, reports
}

func TestTasksThatEndDuringOneModelCallAreEachReportedOnce(t *testing.T) {
	for _, n := range []int{20, 300} { // The latter is more than a thread's line holds.
		inOffice(t, nil, func(t *testing.T, o *office) {
			starts, want := manyTasks(n, "task")
			o.submit(request(starts, step{Hold: "boss", Say: "started"}))
			o.open("task")
			equal(t, o.reports(), nil)
			o.open("boss")
			equal(t, slices.Sorted(slices.Values(o.reports())), want)
			equal(t, len(o.boss.Requests()), 3)
			equal(t, o.state("t").Usage.Total().Calls, int64(n+3))
		})
	}
}

// A mortal is storage as one process has it. The process dies at one of its writes,
// just before or after that is stored, and can store nothing more.
type mortal struct {
	*checkpoint.Memory
	left  atomic.Int64
	after bool
}

func (m *mortal) write(do func() error) error {
	left := m.left.Add(-1)
	if left > 0 {
		return do()
	}
	if left == 0 && m.after {
		_ = do()
	}
	return checkpoint.ErrFenced
}

type mortalClaim struct {
	checkpoint.Claim
	db *mortal
}

func (c mortalClaim) Write(ctx context.Context, b checkpoint.Batch) error {
	return c.db.write(func() error { return c.Claim.Write(ctx, b) })
}

func (m *mortal) Claim(ctx context.Context, thread string, token checkpoint.Token) (checkpoint.Claim, error) {
	claim, err := m.Memory.Claim(ctx, thread, token)
	if err != nil {
		return nil, err
	}
	return mortalClaim{claim, m}, nil
}

func (m *mortal) Amend(ctx context.Context, thread string, claim checkpoint.Claim, plan func(checkpoint.Agenda) (checkpoint.Amendment, error)) error {
	if wrapped, ok := claim.(mortalClaim); ok {
		claim = wrapped.Claim
	}
	return m.write(func() error { return m.Memory.Amend(ctx, thread, claim, plan) })
}

func (m *mortal) AmendInbox(ctx context.Context, thread string, keys []string, plan func(checkpoint.Agenda, checkpoint.Inbox) (checkpoint.Amendment, error)) error {
	return m.write(func() error { return m.Memory.AmendInbox(ctx, thread, keys, plan) })
}

func TestAKillAtAnyWriteLosesAndRepeatsNoReport(t *testing.T) {
	t.Run("before it is stored", func(t *testing.T) { killAtEachWrite(t, false) })
	t.Run("after it is stored", func(t *testing.T) { killAtEachWrite(t, true) })
}

func killAtEachWrite(t *testing.T, after bool) {
	t.Parallel()
	for at, died := int64(1), true; died; at++ {
		synctest.Test(t, func(t *testing.T) {
			db := &mortal{Memory: new(checkpoint.Memory), after: after}
			db.left.Store(at)
			starts, want := manyTasks(20, "task")
			req := request(starts, step{Hold: "boss", Say: "started"})
			req.ID = "first"
			req.Options.Budget = graph.Budget{Calls: 1000}
			var o *office
			for _, saver := range []checkpoint.Saver{db, db.Memory} {
				o = openOffice(t, saver, queue.Config{}, nil)
				_, _ = o.Submit(t.Context(), req) // If the first process dies at this, the second repeats it.
				settle()
				o.open("task")
				o.open("boss")
				o.kill()
			}
			died = db.left.Load() <= 0
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("killed at write %d", at)
				}
			})
			equal(t, slices.Sorted(slices.Values(o.reports())), want)
			snap := o.state("t")
			equal(t, snap.Status, checkpoint.Done)

			var threads int
			var spent graph.Usage
			for head, err := range db.Threads(t.Context(), checkpoint.Query{}) {
				noError(t, err)
				threads++
				if head.ID != "t" {
					spent = spent.Add(o.state(head.ID).ThreadUsage.Total())
				}
			}
			equal(t, threads, 21)
			equal(t, snap.ThreadUsage["clerk"], spent)
		})
	}
}

func TestAReportWaitsBehindTheParentsApproval(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		o.submit(request(calls(start(held)), calls(call("pay"))))
		o.open("task")
		o.wantRuns("t", "paused")
		equal(t, len(o.state("t").Interrupts), 1)
		o.approve("t")
		o.wantRuns("t", "paused done")
		equal(t, o.reports(), []string{"success found it"})
	})
}

func TestAReportOutlastsARunThatDoesNotFinish(t *testing.T) {
	ends := map[string]func(*office, queue.Run){
		"cancelled": func(o *office, run queue.Run) { noError(o.t, o.Cancel(o.t.Context(), "t", run.ID)) },
		"failed":    func(o *office, _ queue.Run) { o.open("boss") },
	}
	for status, end := range ends {
		inOffice(t, nil, func(t *testing.T, o *office) {
			run := o.submit(request(calls(start(held)), step{Hold: "boss", Fail: true}))
			o.open("task")
			end(o, run)
			<-time.After(time.Hour)
			o.wantRuns("t", status)

			next := request(step{Say: "hello"})
			next.Options.Abandon = true
			o.submit(next)
			o.wantRuns("t", status+" done")
			equal(t, o.reports(), []string{"success found it"})
		})
	}
}

func TestAReportOutlastsTheInterruptionOfTheCallThatReadsIt(t *testing.T) {
	for _, strategy := range []queue.Strategy{queue.Interrupt, queue.Rollback} {
		inOffice(t, nil, func(t *testing.T, o *office) {
			o.submit(request(calls(start(held)), step{Say: "started"}, step{Hold: "never"}))
			o.open("task")
			o.wantRuns("t", "done running")
			next := request(step{Say: "hello"})
			next.IfBusy = strategy
			next.Options.Abandon = true
			o.submit(next)
			equal(t, o.reports(), []string{"success found it"})
		})
	}
}

func TestAReportOutlastsTheRollbackOfARunThatHasReadIt(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		o.submit(request(calls(start(held)), step{Say: "started"}, calls(call("ls")), step{Hold: "never"}))
		o.open("task")
		equal(t, o.reports(), []string{"success found it"})
		next := request(step{Say: "hello"})
		next.IfBusy = queue.Rollback
		o.submit(next)
		o.wantRuns("t", "done done")
		equal(t, o.reports(), []string{"success found it"})
	})
}

func TestAReportWaitsForRoomInAFullInbox(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		o.submit(request(calls(start(held))))
		var fill, empty checkpoint.Batch
		for i := range 1000 {
			fill.Post = append(fill.Post, checkpoint.Message{Key: fmt.Sprint(i), To: "signal/other", Sent: time.Now()})
			empty.Drop = append(empty.Drop, fmt.Sprint(i))
		}
		write := func(b checkpoint.Batch) {
			plan := func(checkpoint.Agenda) (checkpoint.Amendment, error) { return checkpoint.Amendment{Batch: b}, nil }
			noError(t, o.Checkpointer().Amend(t.Context(), "t", nil, plan))
		}
		write(fill)
		o.open("task")
		equal(t, o.reports(), nil)
		write(empty)
		<-time.After(time.Minute)
		equal(t, o.reports(), []string{"success found it"})
	})
}

func TestAFailureAndSomeoneElsesCancellationAreReported(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		o.submit(request(calls(start(held))))
		for run, err := range o.Runs(t.Context(), queue.Query{Thread: o.task()}) {
			noError(t, err)
			noError(t, o.Cancel(t.Context(), run.Thread, run.ID))
		}
		settle()
		equal(t, o.reports(), []string{"cancelled"})
		o.submit(request(calls(start(step{Fail: true}))))
		equal(t, len(o.reports()), 2)
		wantText(t, o.reports()[1], "boom")
	})
}

func TestALongReportIsCutShort(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		long := strings.Repeat("<", 40_000)
		o.submit(request(calls(start(step{Say: long}))))
		wantText(t, o.reports()[0], "check_async_task gives all of it")
	})
}

func TestATasksApprovalSurfacesAndItsEndIsReportedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		paused := make(chan queue.Notice, 1)
		notify := func(_ context.Context, n queue.Notice) error {
			if n.Run.Status == queue.Paused {
				paused <- n
			}
			return nil
		}
		o := openOffice(t, new(checkpoint.Memory), queue.Config{Notify: notify}, nil)
		req := request(calls(start(calls(call("pay")), step{Say: "settled"})))
		req.Options.Principal = "ann"
		req.Options.Context = tenant.Of("acme")
		o.submit(req)
		n := <-paused
		approval, _ := agent.ApprovalOf(n.Interrupts[0])
		equal(t, []string{n.Run.Thread, n.Parent, n.SubAgent, approval.Agent}, []string{o.task(), "t", "clerk", "clerk"})
		equal(t, o.reports(), nil)
		wantText(t, o.use(call("check_async_task", "task_id", o.task())), `"status":"waiting","waiting_for":["approval of pay {}"]`)

		o.approve(o.task())
		equal(t, o.paid, []string{"ann@acme"})
		equal(t, o.reports(), []string{"success settled"})
	})
}

func TestADeletedParentStaysDeletedAndItsTasksStop(t *testing.T) {
	for _, reused := range []bool{false, true} {
		inOffice(t, nil, func(t *testing.T, o *office) {
			o.submit(request(calls(start(step{Hold: "task", Calls: calls(call("ls")).Calls}, step{Say: "too late"}))))
			task := o.task()
			o.lose("t")
			if reused {
				o.submit(request(step{Say: "a new conversation"}))
			}
			o.open("task")
			o.wantRuns(task, "failed")
			equal(t, len(o.clerk.Requests()), 1)
			if reused {
				equal(t, len(state.Messages.Get(o.state("t"))), 2)
				return
			}
			_, err := o.db.Thread(t.Context(), "t")
			equal(t, errors.Is(err, checkpoint.ErrNotFound), true)
			for m, err := range o.db.(checkpoint.InboxSaver).Messages(t.Context(), "t", "") {
				noError(t, err)
				t.Errorf("the deleted thread has the message %q", m.Key)
			}
		})
	}
}

func TestAnApprovedCallDoesNotRunForADeletedParent(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		o.submit(request(calls(start(calls(call("pay"))))))
		o.lose("t")
		o.approve(o.task())
		o.wantRuns(o.task(), "paused failed")
		equal(t, o.paid, nil)
	})
}

func TestAReportWakesItsParentThoughTheTaskIsGone(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		o.submit(request(calls(start(held)), step{Hold: "boss", Say: "started"}))
		o.open("task")
		noError(t, graph.Archive{Saver: o.db}.Delete(t.Context(), o.task()))
		o.open("boss")
		equal(t, o.reports(), []string{"success found it"})
	})
}

// A cramped saver refuses to change inboxes while it is full.
type cramped struct {
	*checkpoint.Memory
	full atomic.Bool
}

func (c *cramped) AmendInbox(ctx context.Context, thread string, keys []string, plan func(checkpoint.Agenda, checkpoint.Inbox) (checkpoint.Amendment, error)) error {
	if c.full.Load() {
		return checkpoint.ErrFull
	}
	return c.Memory.AmendInbox(ctx, thread, keys, plan)
}

func TestAFullDiskOnlyDelaysATask(t *testing.T) {
	works := map[string]step{
		"its start":     {Hold: "boss", Calls: []model.Call{start(step{Say: "found it"})}},
		"its next call": calls(start(step{Hold: "task", Calls: []model.Call{call("ls")}}, step{Say: "found it"})),
		"its end":       calls(start(held)),
	}
	for name, work := range works {
		synctest.Test(t, func(t *testing.T) {
			t.Log(name)
			db := &cramped{Memory: new(checkpoint.Memory)}
			o := openOffice(t, db, queue.Config{}, nil)
			o.submit(request(work))
			db.full.Store(true)
			o.open("boss")
			o.open("task")
			db.full.Store(false)
			<-time.After(time.Minute)
			equal(t, o.reports(), []string{"success found it"})
			equal(t, o.state("t").Usage["clerk"].Calls, int64(len(o.clerk.Requests())))
		})
	}
}

func TestATemporaryThreadWaitsForItsTasksAndTakesThemAlong(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		req := request(calls(start(held)))
		req.Temporary = true
		o.submit(req)
		<-time.After(time.Hour)
		o.wantRuns("t", "done")

		o.open("task")
		<-time.After(time.Hour)
		read := slices.ContainsFunc(o.boss.Requests(), func(req model.Request) bool {
			return strings.Contains(req.Messages[len(req.Messages)-1].Text(), `"success"`)
		})
		equal(t, read, true)
		for head, err := range o.db.Threads(t.Context(), checkpoint.Query{}) {
			t.Errorf("thread %q is left, %v", head.ID, err)
		}
	})
}

func TestAnOrphanThatSleepsFailsOnce(t *testing.T) {
	inOffice(t, func(c *deepagent.Config) { c.InterruptOn = agent.Gates{"pay": {Expires: time.Hour}} }, func(t *testing.T, o *office) {
		o.submit(request(calls(start(calls(call("pay"))))))
		task := o.task()
		o.lose("t")
		<-time.After(10 * time.Hour)
		o.wantRuns(task, "paused failed")
		equal(t, o.state(task).Status, checkpoint.Failed)
	})
}

func TestAReplayedStartTellsOfATaskThatHasEnded(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		o.submit(request(calls(start(held))))
		o.open("task")
		replay := queue.Request{Graph: "boss", Input: graph.Replay()}
		for snap, err := range o.graph.History(t.Context(), graph.Options{Thread: "t"}) {
			noError(t, err)
			if slices.Equal(snap.Next(), []string{"tools"}) {
				replay.Options = snap.At()
			}
		}
		o.submit(replay)
		wantText(t, state.Messages.Get(o.state("t"))[2].Text(), "found it")
	})
}

func TestAScheduleSkipsWhileItsLastFiringsTaskWorks(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		_, err := o.SetSchedule(t.Context(), queue.Schedule{Cron: "@hourly", Request: request(calls(start(held)))})
		noError(t, err)
		<-time.After(3 * time.Hour)
		o.wantRuns("t", "done")
	})
}

func TestATaskIsDeletedByAgeOnlyWithItsParent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := openOffice(t, new(checkpoint.Memory), queue.Config{DeleteAfter: 3 * time.Hour}, nil)
		o.submit(request(calls(start(step{Say: "found it"}))))
		task := o.task()
		<-time.After(2 * time.Hour)
		o.submit(request(step{Say: "hello"}))
		<-time.After(2 * time.Hour)
		o.wantRuns(task, "done")
		<-time.After(2 * time.Hour)
		o.wantRuns(task, "")
	})
}

func TestAUsedUpBudgetLeavesTheParentIdleAndCanBeRaisedOnTheTask(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		req := request(calls(start(step{Hold: "task", Calls: calls(call("ls")).Calls}, step{Say: "found it"})))
		req.Options.Budget.Calls = 3
		o.submit(req)
		o.open("task")
		o.wantRuns(o.task(), "failed")
		equal(t, o.state("t").Status, checkpoint.Done)

		o.submit(queue.Request{Graph: "boss", Input: graph.Resume(), Options: graph.Options{Thread: o.task(), Budget: graph.Budget{Calls: 30}}})
		o.wantRuns(o.task(), "failed done")
		equal(t, len(o.reports()), 2)
		equal(t, o.state("t").Status, checkpoint.Done)
	})
}
