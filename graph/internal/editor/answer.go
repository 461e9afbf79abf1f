package editor

import (
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
)

// Answer stores answers, given by the ids of their questions, with who gave
// them. Root is the newest commit of the outermost run, which is not the one
// that tasks refer to if that has been amended since.
func Answer(t *recorder.Thread, tasks []*record.Unfinished, root uint64, answers map[string][]byte, by string) {
	commit := func(task *record.Unfinished) uint64 {
		if task.Caller == nil {
			return root
		}
		return task.At.Seq
	}
	touched := map[*record.Unfinished]bool{}
	for _, task := range tasks {
		var notes []record.Note
		var decisions []record.Entry
		for q := range task.Questions() {
			answer, ok := answers[q.ID]
			if !ok {
				continue
			}
			notes = append(notes, record.Note{Kind: record.Answer, ID: q.ID, Data: answer})
			decisions = append(decisions, recorder.DecisionEntry(record.Decision{Event: record.Answered, ID: q.ID, By: by, Data: answer}))
		}
		if len(notes) == 0 {
			continue
		}
		t.Add(record.Entry{Log: task.Log(), Record: &record.Task{At: commit(task), Index: task.Index, Status: record.Pending, Notes: notes}})
		t.Add(decisions...)
		for caller := task.Caller; caller != nil && !touched[caller]; caller = caller.Caller {
			touched[caller] = true
			t.Add(record.Touch(caller.Log(), commit(caller), caller.Index))
		}
	}
}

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
		pause(task, open, notes)
		for caller := task.Caller; caller != nil && !paused[caller]; caller = caller.Caller {
			pause(caller, caller.Open, nil)
		}
	}
	t.Add(entries...)
	return len(entries) > 0
}

// ReleaseBreakpoints lets every run among tasks past the breakpoint that holds
// it, and reports whether there was one. Root is as for [Answer].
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
