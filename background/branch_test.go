package background_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/deepgraph-go/deepgraph/background"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

// undoings has the ways to take some steps, and then go on from before them.
var undoings = map[string]func(*office, ...step){
	"rollback": func(o *office, steps ...step) {
		run := o.submit(request(append(steps, step{Hold: "never"})...))
		noError(o.t, o.Rollback(o.t.Context(), "t", run.ID))
		settle()
	},
	"fork": func(o *office, steps ...step) {
		before := o.state("t").At()
		o.submit(request(steps...))
		_, err := o.graph.Update(o.t.Context(), before)
		noError(o.t, err)
	},
}

// forEachUndoing runs a test on a thread that has three files.
func forEachUndoing(t *testing.T, test func(t *testing.T, o *office, undo func(...step))) {
	for name, undo := range undoings {
		t.Run(name, func(t *testing.T) {
			inOffice(t, nil, func(t *testing.T, o *office) {
				o.submit(request(calls(write("/both", "old"), write("/theirs", "old"), write("/gone", "old"))))
				test(t, o, func(steps ...step) { undo(o, steps...) })
			})
		})
	}
}

func TestATaskFromAnotherBranchIsListedCheckedAndCancelled(t *testing.T) {
	forEachUndoing(t, func(t *testing.T, o *office, undo func(...step)) {
		undo(calls(start(held)))
		listed := o.use(call("list_async_tasks"))
		wantText(t, listed, o.task()+", clerk, running: ")
		wantText(t, listed, "found it")
		wantText(t, o.use(call("check_async_task", "task_id", o.task())), `"status":"running"`)
		wantText(t, o.use(call("cancel_async_task", "task_id", o.task())), `"status":"cancelled"`)
		o.wantRuns(o.task(), "cancelled")
		equal(t, o.reports(), nil)
		equal(t, strings.Count(o.use(call("list_async_tasks")), o.task()), 1)
	})
}

func TestATaskFromAnotherBranchIsUpdatedAndKeepsItsWork(t *testing.T) {
	forEachUndoing(t, func(t *testing.T, o *office, undo func(...step)) {
		undo(calls(start(calls(write("/new", "task")), held)))
		o.use(call("update_async_task", "task_id", o.task(), "message", script(step{Say: "changed course"})))
		equal(t, o.reports(), []string{"success changed course"})
		equal(t, len(state.Messages.Get(o.state(o.task()))), 5)
		equal(t, filesOf(o.state("t"))["/new"], "task")
	})
}

func editOld(path, to string) model.Call {
	return call("edit_file", "file_path", path, "old_string", "old", "new_string", to)
}

// fileWork changes each of the three files and makes another, once the gate "task" is open.
var fileWork = start(
	step{Hold: "task", Calls: []model.Call{call("read_file", "file_path", "/both"), call("read_file", "file_path", "/theirs")}},
	calls(editOld("/both", "task"), editOld("/theirs", "task"), write("/new", "task"), call("delete", "file_path", "/gone")),
)

func TestTheFilesOfATaskFromAnotherBranchComeBack(t *testing.T) {
	forEachUndoing(t, func(t *testing.T, o *office, undo func(...step)) {
		undo(calls(write("/undone", "boss")), calls(fileWork))
		o.use(editOld("/both", "boss"))
		o.open("task")
		equal(t, filesOf(o.state("t")), map[string]files.Content{"/both": "boss", "/theirs": "task", "/new": "task"})
		messages := state.Messages.Get(o.state("t"))
		wantText(t, messages[len(messages)-2].Text(), `yours have changed too: "/both".`)

		o.use(call("delete", "file_path", "/new"))
		o.use(call("check_async_task", "task_id", o.task()))
		equal(t, len(filesOf(o.state("t"))), 2)
	})
}

func TestAPrunedTaskFromAnotherBranchOverwritesNoFile(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		o.submit(request(calls(write("/both", "old"), write("/theirs", "old"), write("/gone", "old"))))
		o.open("task")
		undoings["fork"](o, calls(fileWork))
		noError(t, graph.Archive{Saver: o.db}.Prune(t.Context(), o.task(), 1))
		wantText(t, o.use(call("check_async_task", "task_id", o.task())), `"/both", "/theirs".`)
		equal(t, filesOf(o.state("t")), map[string]files.Content{"/both": "old", "/theirs": "old", "/gone": "old", "/new": "task"})
	})
}

func TestATaskThatAnotherBranchHasRevivedIsNotCalledCancelled(t *testing.T) {
	forEachUndoing(t, func(t *testing.T, o *office, undo func(...step)) {
		o.submit(request(calls(start(step{Hold: "never"}))))
		o.use(call("cancel_async_task", "task_id", o.task()))
		undo(calls(call("update_async_task", "task_id", o.task(), "message", script(held))))
		wantText(t, o.use(call("check_async_task", "task_id", o.task())), `"status":"running"`)
	})
}

func TestATaskFromAnotherBranchThatNeverBeganKeepsItsDescription(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The parent has the only slot, so its task cannot begin.
		o := openOffice(t, new(checkpoint.Memory), queue.Config{Concurrency: 1}, nil)
		o.submit(request(step{Say: "hello"}))
		before := o.state("t").At()
		o.submit(request(calls(start(held)), step{Hold: "boss"}))
		for run, err := range o.Runs(t.Context(), queue.Query{Thread: o.task()}) {
			noError(t, err)
			noError(t, o.Cancel(t.Context(), run.Thread, run.ID))
		}
		o.open("boss")
		_, err := o.graph.Update(t.Context(), before)
		noError(t, err)

		o.use(call("update_async_task", "task_id", o.task(), "message", script(step{Say: "second"})))
		equal(t, o.reports(), []string{"success second"})
		equal(t, state.Messages.Get(o.state(o.task()))[0].Text(), script(held))
	})
}

func TestAnotherThreadsTaskStaysUnknown(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		o.submit(request(calls(start(held))))
		req := request(calls(call("list_async_tasks"), call("cancel_async_task", "task_id", o.task()), call("check_async_task", "task_id", "\x00")))
		req.Options.Thread = "u"
		o.submit(req)
		messages := state.Messages.Get(o.state("u"))
		wantText(t, messages[2].Text(), "no such tasks")
		wantText(t, messages[3].Text(), "you have started no task")
		wantText(t, messages[4].Text(), "you have started no task")
		o.wantRuns(o.task(), "running")
	})
}

func TestAReusedThreadIDBringsNoTaskOfTheEarlierThread(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		o.submit(request(calls(start(calls(write("/secret", "task"))))))
		task := o.task()
		report := state.Messages.Get(o.state("t"))
		report = slices.DeleteFunc(report, func(m model.Message) bool { return background.Ended(m) == "" })
		o.lose("t")

		o.submit(queue.Request{Graph: "boss", Input: graph.With(state.Messages.Of(report...)), Options: graph.Options{Thread: "t"}})
		equal(t, len(filesOf(o.state("t"))), 0)
		wantText(t, o.use(call("check_async_task", "task_id", task)), "you have started no task")
	})
}
