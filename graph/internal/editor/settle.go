package editor

import (
	"context"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
)

// A Settlement is what ends some of the waits of a thread's tasks.
type Settlement struct {
	// Answers has the answers by the ids of their questions, and By says who gave them.
	Answers map[string][]byte
	By      string

	// Now is the time that due times are judged at.
	Now time.Time

	// signals has those that waits are to get, by the ids of the waits.
	signals map[string]*checkpoint.Message
}

// FindSignals reserves a signal from the inbox for each task that waits for one. Names
// returns all the names that a signal has had.
func (s *Settlement) FindSignals(ctx context.Context, t *recorder.Thread, tasks []*record.Unfinished, names func(string) []string) error {
	s.signals = map[string]*checkpoint.Message{}
	exhausted := map[string]bool{} // It has the names of which the inbox has no more.
	for _, task := range tasks {
		for n := range task.Awaited() {
			if n.Kind != record.SignalWait || exhausted[n.Key] {
				continue
			}
			m, err := t.ReserveSignal(ctx, names(n.Key), n.Due())
			if err != nil {
				return err
			}
			s.signals[n.ID] = m
			exhausted[n.Key] = m == nil && n.Due().IsZero()
		}
	}
	return nil
}

// Store queues the answers, the signals, and the expiry of whatever else is due. It
// reports whether any task can go on. Root is the newest commit of the outermost
// run, which is not the one that tasks refer to if that has been amended since.
func (s *Settlement) Store(t *recorder.Thread, tasks []*record.Unfinished, root uint64) (settled bool) {
	commit := func(task *record.Unfinished) uint64 {
		if task.Caller == nil {
			return root
		}
		return task.At.Seq
	}
	touched := map[*record.Unfinished]bool{}
	for _, task := range tasks {
		notes, decisions, signals := s.settle(t, task)
		if len(notes) == 0 {
			continue
		}
		settled = true
		pending := &record.Task{At: commit(task), Index: task.Index, Status: record.Pending, Notes: notes}
		t.AddTakingSignals(signals, record.Entry{Log: task.Log(), Record: pending})
		t.Add(decisions...)
		for caller := task.Caller; caller != nil && !touched[caller]; caller = caller.Caller {
			touched[caller] = true
			t.Add(record.Touch(caller.Log(), commit(caller), caller.Index))
		}
	}
	return settled
}

// settle returns the notes that end waits of one task, the events of the questions
// among those, and the signals that the task takes.
func (s *Settlement) settle(t *recorder.Thread, task *record.Unfinished) (notes []record.Note, decisions []record.Entry, signals []checkpoint.Message) {
	for n := range task.Awaited() {
		answer, answered := s.Answers[n.ID]
		signal := s.signals[n.ID]
		switch {
		case answered:
			notes = append(notes, record.Note{Kind: record.Answer, ID: n.ID, Data: answer})
			event := recorder.DecisionEntry(record.Decision{Event: record.Answered, ID: n.ID, By: s.By, Data: answer})
			decisions = append(decisions, event)
			if n.Stands(answer) {
				decisions = append(decisions, t.StandingEntry(n, event))
			}
		case signal != nil:
			notes = append(notes, record.Note{Kind: record.Signal, ID: n.ID, Data: signal.Data})
			signals = append(signals, *signal)
		case n.DueBy(s.Now):
			notes = append(notes, record.Note{Kind: record.Expiry, ID: n.ID})
			if n.Kind == record.Question {
				decisions = append(decisions, recorder.DecisionEntry(record.Decision{Event: record.Expired, ID: n.ID}))
			}
		}
	}
	return notes, decisions, signals
}
