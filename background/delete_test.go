package background_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

const deletedReport = "cancelled its thread was deleted"

func withNapper(c *deepagent.Config) { c.CompiledSubAgents = []compiled.SubAgent{napper} }

// deleters has the ways to delete a thread.
var deleters = map[string]func(*office, string){
	"archive": func(o *office, thread string) {
		noError(o.t, graph.Archive{Saver: o.db}.Delete(o.t.Context(), thread))
	},
	"server": func(o *office, thread string) {
		found, err := threads.New(o.Queue).Get(o.t.Context(), thread)
		noError(o.t, err)
		noError(o.t, found.Delete(o.t.Context()))
	},
}

// sweep lets the queue find what others have stored.
func sweep() { <-time.After(time.Minute) }

// wantNothingOf fails if there is a head, a run or a message of any of the threads.
func (o *office) wantNothingOf(ids ...string) {
	o.t.Helper()
	for _, id := range ids {
		_, err := o.db.Thread(o.t.Context(), id)
		if err == nil {
			o.t.Errorf("thread %q is left", id)
		}
		o.wantRuns(id, "")
		for m, err := range o.db.(checkpoint.InboxSaver).Messages(o.t.Context(), id, "") {
			o.t.Errorf("thread %q has the message %q, %v", id, m.Key, err)
		}
	}
}

// family returns the ids of all threads.
func (o *office) family() (ids []string) {
	o.t.Helper()
	for head, err := range o.db.Threads(o.t.Context(), checkpoint.Query{}) {
		noError(o.t, err)
		ids = append(ids, head.ID)
	}
	return ids
}

func TestATaskThatIsDeletedBeforeItsEndIsReportedOnce(t *testing.T) {
	works := map[string]model.Call{"paused": start(calls(call("pay"))), "asleep": startAs("nap", step{})}
	for how, remove := range deleters {
		for name, work := range works {
			t.Run(how+"/"+name, func(t *testing.T) {
				inOffice(t, withNapper, func(t *testing.T, o *office) {
					o.submit(request(calls(work)))
					task := o.task()
					remove(o, task)
					deleters["archive"](o, task) // Deleting it again must not lose the report.
					sweep()
					equal(t, len(o.reports()), 1)
					if how == "archive" || name == "paused" { // The server first cancels a run, which may report by itself.
						equal(t, o.reports()[0], deletedReport)
					}
					wantText(t, o.reports()[0], "cancelled")
					o.wantNothingOf(task)
				})
			})
		}
	}
}

func TestATaskThatIsDeletedAtWorkIsReportedOnce(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		o.submit(request(calls(start(held))))
		deleters["server"](o, o.task())
		sweep()
		equal(t, len(o.reports()), 1)
		wantText(t, o.reports()[0], "cancelled")
	})
}

func TestDeletingATaskThatHasReportedOrWasCancelledSaysNothing(t *testing.T) {
	for _, remove := range deleters {
		inOffice(t, nil, func(t *testing.T, o *office) {
			o.submit(request(calls(start(step{Say: "found it"}))))
			remove(o, o.task())
			o.submit(request(calls(start(calls(call("pay"))))))
			task := o.task()
			o.use(call("cancel_async_task", "task_id", task))
			remove(o, task)
			o.wantNothingOf(task)
			sweep()
			equal(t, o.reports(), []string{"success found it"})
		})
	}
}

func TestATaskThatIsDeletedAfterAKillAtAnyWriteIsReportedOnce(t *testing.T) {
	for at, died := int64(1), true; died; at++ {
		synctest.Test(t, func(t *testing.T) {
			db := &mortal{Memory: new(checkpoint.Memory)}
			db.left.Store(1000)
			o := openOffice(t, db, queue.Config{}, nil)
			o.submit(request(calls(start(held))))
			task := o.task()
			db.left.Store(at)
			o.open("task")
			o.kill()
			settle()
			died = db.left.Load() <= 0

			noError(t, graph.Archive{Saver: db.Memory}.Delete(t.Context(), task))
			o = openOffice(t, db.Memory, queue.Config{}, nil)
			sweep()
			if len(o.reports()) != 1 {
				t.Errorf("after a kill at write %d, the reports are %q", at, o.reports())
			}
			o.wantNothingOf(task)
		})
	}
}

// mixedTasks starts a task that ends, one that is paused, one that sleeps and one that works.
var mixedTasks = calls(start(step{Say: "found it"}), start(calls(call("pay"))), startAs("nap", step{}), start(step{Hold: "never"}))

func TestDeletingAThreadDeletesItsTasks(t *testing.T) {
	for how, remove := range deleters {
		t.Run(how, func(t *testing.T) {
			inOffice(t, withNapper, func(t *testing.T, o *office) {
				o.submit(request(mixedTasks))
				family := o.family()
				equal(t, len(family), 5)
				remove(o, "t")
				left := map[string]int{"archive": 1} // Only a queue can stop the task that works.
				equal(t, len(o.family()), left[how])
				sweep()
				o.wantNothingOf(family...)
			})
		})
	}
}

func TestANewThreadUnderADeletedOnesIDKeepsItsOwnTasks(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		o.submit(request(calls(start(step{Hold: "never"}))))
		old := o.task()
		deleters["archive"](o, "t")
		o.submit(request(calls(start(held))))
		sweep()
		o.wantNothingOf(old)
		o.open("task")
		equal(t, o.reports(), []string{"success found it"})
		equal(t, len(state.Messages.Get(o.state("t"))), 6)
	})
}

func TestADeletionThatIsKilledAtAnyWriteIsFinishedOrNotBegun(t *testing.T) {
	for at, died := int64(1), true; died; at++ {
		synctest.Test(t, func(t *testing.T) {
			db := &mortal{Memory: new(checkpoint.Memory)}
			o := openOffice(t, db.Memory, queue.Config{}, withNapper)
			o.submit(request(mixedTasks))
			family := o.family()
			db.left.Store(at)
			_ = graph.Archive{Saver: db}.Delete(t.Context(), "t") // It fails if it is killed.
			died = db.left.Load() <= 0
			sweep()
			if at == 1 {
				equal(t, o.family(), family)
				return
			}
			o.wantNothingOf(family...)
		})
	}
}

func TestAStartThatRunsAgainDoesNotBringADeletedTaskBack(t *testing.T) {
	for _, reported := range []bool{false, true} {
		inOffice(t, nil, func(t *testing.T, o *office) {
			o.submit(request(calls(start(calls(call("pay"))))))
			task := o.task()
			replay := queue.Request{Graph: "boss", Input: graph.Replay()}
			for snap, err := range o.graph.History(t.Context(), graph.Options{Thread: "t"}) {
				noError(t, err)
				if slices.Equal(snap.Next(), []string{"tools"}) {
					replay.Options = snap.At()
				}
			}
			deleters["archive"](o, task)
			if reported {
				sweep()
			}
			o.submit(replay)
			sweep()
			o.wantNothingOf(task)
			wantText(t, state.Messages.Get(o.state("t"))[2].Text(), "it was deleted")
		})
	}
}

func TestDeletingAParentThatAReportHasJustWoken(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		o.submit(request(calls(start(step{Hold: "task", Say: "done"})), step{Say: "started"}, step{Hold: "for ever"}))
		task := o.task()
		idle, err := threads.New(o.Queue).Get(t.Context(), "t")
		noError(t, err)
		o.open("task")
		noError(t, idle.Delete(t.Context()))
		o.wantNothingOf("t", task)
	})
}
