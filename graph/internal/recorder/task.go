package recorder

import (
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
	"github.com/deepgraph-go/deepgraph/internal/text"
)

// maxError is how many bytes of an error's text are stored.
const maxError = 8 << 10

// ErrorText returns as much of an error's text as is stored.
func ErrorText(err error) string { return text.Truncate(err.Error(), maxError) }

// A TaskEnd says how a task of the current step has ended.
type TaskEnd struct {
	Status  record.Status
	Err     error            // Err is stored if the task failed.
	Outcome *planner.Outcome // Outcome is set if it is done.

	// Asked has the questions that are new, and Open the ids of those that the
	// task waits for.
	Asked []record.Note
	Open  []string

	// Answered has the ids of the questions whose answers it finished with.
	Answered []string

	// Steering has the notes of the input that it takes from the inbox.
	Steering []record.Note
}

// A Holder is a record that holds a task's writes.
type Holder struct {
	Seq     uint64
	Changes []channel.Change
}

// SaveTask queues how a task has ended, and what that means for its decisions.
func (l *Log) SaveTask(index int, end *TaskEnd) Holder {
	if !l.thread.Saved() {
		return Holder{}
	}
	rec := &record.Task{At: l.Head.Seq, Index: index, Status: end.Status, Open: end.Open, Notes: slices.Concat(end.Asked, end.Steering)}
	if end.Status == record.Failed {
		rec.Error = ErrorText(end.Err)
	}
	if o := end.Outcome; o != nil {
		rec.Writes = l.Bases.Shrink(l.storedChanges(o.Writes()))
		rec.Next = storedTargets(l.Plan.Scope.Schema, o.Next)
		rec.Exit = l.storedExit(o.Exit)
		rec.Handled = o.Handled
	}

	entries := []record.Entry{{Log: l.name, Record: rec}}
	for _, q := range end.Asked {
		if q.Kind != record.Question {
			continue
		}
		entries = append(entries, l.askedEntry(index, &q))
	}
	for _, id := range end.Answered {
		entries = append(entries, DecisionEntry(record.Decision{Event: record.Finished, ID: id}))
	}
	var taken []string
	for _, n := range end.Steering {
		taken = append(taken, n.ID)
		if strings.HasPrefix(n.ID, inbox.ReportPrefix) { // A rollback puts it back, as it does a signal.
			report := checkpoint.Message{Key: n.ID, To: inbox.Steering, Sent: inbox.Now(), Data: n.Data}
			entries = append(entries, record.TakenSignal(report))
		}
	}
	seq, cost := l.thread.journal.AddTaking(taken, entries...)
	l.size.replay.Add(int64(cost))
	if end.Outcome == nil {
		seq = 0
	}
	l.outcomes[index] = seq
	return Holder{Seq: seq, Changes: rec.Writes}
}

// SaveNote queues a note of a task that is running.
func (l *Log) SaveNote(index int, note record.Note) {
	if !l.thread.Saved() {
		return
	}
	_, cost := l.thread.journal.Add("", l.noteEntry(index, note))
	l.size.replay.Add(int64(cost))
}

// SaveNotes is like SaveNote for a saved run. It takes a signal from the inbox in
// the same write, unless that is nil.
func (l *Log) SaveNotes(index int, notes []record.Note, signal *checkpoint.Message) {
	entries := []record.Entry{l.noteEntry(index, notes...)}
	var taken []string
	if signal != nil {
		entries = append(entries, record.TakenSignal(*signal))
		taken = append(taken, signal.Key)
	}
	_, cost := l.thread.journal.AddTaking(taken, entries...)
	l.size.replay.Add(int64(cost))
}

// SaveWithdrawal queues the taking back of an answer to a running task's question, which then waits again.
func (l *Log) SaveWithdrawal(index int, question *record.Note, answer []byte) {
	event := record.Decision{Event: record.Withdrawn, ID: question.ID}
	entries := []record.Entry{l.noteEntry(index, record.Note{Kind: record.Withdrawal, ID: question.ID}), DecisionEntry(event)}
	if question.Stands(answer) {
		entries = append(entries, l.thread.StandingEntry(question, DecisionEntry(event)))
	}
	_, cost := l.thread.journal.Add("", entries...)
	l.size.replay.Add(int64(cost))
}

// SaveChild queues a task's note of a new child with the given namespace, and adds
// the child to the run's list.
func (l *Log) SaveChild(index int, namespace string, note record.Note) {
	if !l.thread.Saved() {
		return
	}
	child := record.ChildRun{Namespace: namespace, Name: string(note.Data), Key: note.Key}
	_, cost := l.thread.journal.Add("", l.noteEntry(index, note), child.Entry())
	l.size.replay.Add(int64(cost))
}

func (l *Log) noteEntry(index int, notes ...record.Note) record.Entry {
	rec := &record.Task{At: l.Head.Seq, Index: index, Status: record.Unchanged, Notes: notes}
	return record.Entry{Log: l.name, Record: rec}
}

func (l *Log) askedEntry(index int, q *record.Note) record.Entry {
	node := l.Plan.Tasks[index].Node.Name
	return DecisionEntry(record.Decision{Event: record.Asked, ID: q.ID, Namespace: l.Namespace, Node: node, Key: q.Key, Data: q.Data, Fields: q.Fields})
}

// DecisionEntry returns the entry of an event that happens now.
func DecisionEntry(d record.Decision) record.Entry {
	d.Time = time.Now().UnixMicro()
	return record.Entry{Log: record.DecisionLog, Record: &d}
}
