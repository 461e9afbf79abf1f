package editor

import (
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
)

// Withdraw takes back the answers with the given ids, which nothing has used.
// Their tasks, and those above them, are then paused as they were before. It
// reports whether any of tasks had such an answer.
func Withdraw(t *recorder.Thread, tasks []*record.Unfinished, ids map[string]bool) bool {
	paused := map[*record.Unfinished]bool{}
	var entries []record.Entry
	pause := func(task *record.Unfinished, open []string, notes []record.Note) {
		paused[task] = true
		rec := &record.Task{At: task.At.Seq, Index: task.Index, Status: record.Paused, Open: open, Notes: notes}
		entries = append(entries, record.Entry{Log: task.Log(), Record: rec})
	}
	for _, task := range tasks {
		open := slices.Clone(task.Open)
		var notes []record.Note
		for id := range task.Answers() {
			if !ids[id] {
				continue
			}
			if !slices.Contains(open, id) {
				open = append(open, id)
			}
			notes = append(notes, record.Note{Kind: record.Withdrawal, ID: id})
			entries = append(entries, recorder.DecisionEntry(record.Decision{Event: record.Withdrawn, ID: id}))
		}
		if len(notes) == 0 {
			continue
		}
		entries = append(entries, withdrawStanding(t, task, ids)...)
		pause(task, open, notes)
		for caller := task.Caller; caller != nil && !paused[caller]; caller = caller.Caller {
			pause(caller, caller.Open, nil)
		}
	}
	t.Add(entries...)
	return len(entries) > 0
}

// withdrawStanding returns the entries that end those of a task's answers with the given ids which stand.
func withdrawStanding(t *recorder.Thread, task *record.Unfinished, ids map[string]bool) (entries []record.Entry) {
	answers := task.Answers()
	for _, n := range task.Notes {
		if ids[n.ID] && n.Stands(answers[n.ID]) {
			event := recorder.DecisionEntry(record.Decision{Event: record.Withdrawn, ID: n.ID})
			entries = append(entries, t.StandingEntry(&n, event))
		}
	}
	return entries
}

// ReleaseBreakpoints lets every run among tasks past the breakpoint that holds
// it, and reports whether there was one. Root is as for [Settlement.Store].
func ReleaseBreakpoints(t *recorder.Thread, tasks []*record.Unfinished, root uint64) bool {
	released := false
	for _, task := range tasks {
		amended := task.Caller == nil && task.At.Seq != root // An amended commit has no breakpoint.
		if task.Index == 0 && !amended && task.At.Held() {
			t.Add(record.Entry{Log: task.Log(), Record: &record.Task{At: task.At.Seq, Status: record.Pending}})
			released = true
		}
	}
	return released
}
