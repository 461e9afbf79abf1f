package sim

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/background"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// This file checks that a call starts one background task, and that its parent is told
// of its end once.

// reportMark is part of each report.
const reportMark = "A background task has ended"

// call returns the id of the call that started a thread as a background task, or "".
func (o *outcome) call() string {
	if len(o.conversation) == 0 {
		return ""
	}
	call, isTask := strings.CutPrefix(o.conversation[0].Text(), taskPrefix)
	if !isTask {
		return ""
	}
	return call
}

// deleteTasks deletes those of a thread's tasks that have begun, and are not at work.
func (l *life) deleteTasks(thread string) error {
	ctx := context.Background()
	for _, id := range must(inbox.Tasks(ctx, l.storage, thread)) {
		snap, err := graph.Archive{Saver: l.storage}.State(ctx, graph.Options{Thread: id})
		if errors.Is(err, checkpoint.ErrNotFound) {
			continue
		}
		l.book.deleting(&outcome{Thread: checkpoint.Thread{ID: id}, conversation: state.Messages.Get(must(snap, err))})
		err = graph.Archive{Saver: slowSaver{l.saver}}.Delete(ctx, id)
		if ignore(err, checkpoint.ErrClaimed) != nil {
			return err
		}
	}
	return nil
}

func (c *crowd) checkTasks(outcomes []*outcome) {
	for id, task := range c.book.deletedTasks {
		kept := slices.ContainsFunc(outcomes, func(o *outcome) bool { return o.ID == id && o.call() != "" })
		if !kept {
			c.ledger.count("background task: deleted")
			outcomes = append(outcomes, task)
		}
	}
	tasks := map[string]*outcome{} // by call
	for _, o := range outcomes {
		if o.call() == "" {
			continue
		}
		if tasks[o.call()] != nil {
			c.ledger.fail("call %s has started two background tasks", o.call())
		}
		tasks[o.call()] = o
		c.checkReported(o, outcomes)
	}
	for _, o := range outcomes {
		for _, m := range o.conversation {
			abandoned := strings.Contains(m.Text(), abandonedText)
			if m.Role == model.RoleTool && o.startsTask(m.CallID) && !abandoned && (m.IsError || tasks[m.CallID] == nil) {
				c.ledger.fail("call %s has started no background task, and has the result %q", m.CallID, m.Text())
			}
		}
	}
}

func (o *outcome) startsTask(call string) bool {
	return slices.ContainsFunc(o.conversation, func(m model.Message) bool {
		return slices.ContainsFunc(m.Calls(), func(c model.Call) bool { return c.ID == call && c.Name == background.StartTool })
	})
}

// checkReported checks that one conversation has a task's report. Only on a thread whose
// work someone has stopped may it still wait for the next input.
func (c *crowd) checkReported(task *outcome, outcomes []*outcome) {
	read, waiting := 0, 0
	for _, o := range outcomes {
		read += len(o.places(func(text string) bool { return strings.Contains(text, reportMark) && strings.Contains(text, task.ID) }))
		for m, err := range c.storage.Messages(context.Background(), o.ID, "") {
			if c.mayWait(o, must(m, err).Key) && strings.Contains(m.Key, task.ID) {
				waiting++
			}
		}
	}
	if read+waiting != 1 {
		c.ledger.fail("the report of the task of call %s has been read %d times, and waits %d times", task.call(), read, waiting)
	}
	if read > 0 {
		c.ledger.count("background task: reported")
	}
	if len(task.runs) > 1 {
		c.ledger.count("background task: paused")
	}
}

// mayWait reports whether a message is a report, on a thread that need not have read it.
func (c *crowd) mayWait(o *outcome, key string) bool {
	return strings.HasPrefix(key, "report/") && c.book.cancelled[o.ID]
}
