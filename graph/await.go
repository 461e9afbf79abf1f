package graph

import (
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/id"
)

// This file has what questions, sleeps and waits for signals have in common.

// A question is something that a task has waited for. Its note says what kind.
type question struct {
	record.Note
	answer  []byte // answer is a person's, or a signal's value.
	expired bool   // expired is set if the due time came first.
	asker   *Task  // asker is the latest attempt to ask it.

	// spent is set if it ended inside a durable step that has finished. No attempt
	// comes to it again, so it must not be taken for a later one with its key.
	spent bool
}

func (q *question) settled() bool { return q.answer != nil || q.expired }

// isFor reports whether q can be what a new note waits for. The node and its error handler
// each have their own waits, except that an answer to a question holds for both.
func (q *question) isFor(note *record.Note) bool {
	shared := q.Kind == record.Question && !q.expired
	return q.Kind == note.Kind && !q.spent && (q.N == note.N || shared)
}

// await returns the first earlier question that passes same, and whose end this attempt
// has not had. If there is none, it adds one. Step is the durable step that it is in, if any.
func (t *Task) await(step *durableStep, note record.Note, same func(*question) bool) (found question, err error) {
	err = t.withMemo(func(m *memo) error {
		if t.outcome.Handled {
			note.N = 1
		}
		i := slices.IndexFunc(m.questions, func(q *question) bool {
			used := q.asker == t && q.settled()
			return q.isFor(&note) && !used && same(q)
		})
		if i < 0 {
			i = len(m.questions)
			m.addQuestion(note)
		}
		m.questions[i].asker = t
		m.lastAsker = t
		m.noteInSteps(step, m.questions[i])
		found = *m.questions[i]
		return nil
	})
	return found, err
}

// addQuestion adds one with a new id.
func (m *memo) addQuestion(note record.Note) *question {
	note.ID = id.New()
	q := &question{Note: note}
	m.questions = append(m.questions, q)
	m.unsaved = append(m.unsaved, note)
	return q
}

// pause keeps the task from completing, and returns [ErrPaused].
func (t *Task) pause() error {
	t.mu().Lock()
	defer t.mu().Unlock()
	t.haltLocked(ErrPaused)
	return ErrPaused
}

// settle ends a wait of the running task with a note, since what it is for has come
// already. That may be a signal, which is then taken from the inbox.
func (t *Task) settle(wait question, end record.Note, signal *checkpoint.Message) error {
	end.ID = wait.ID
	// The notes are queued under the task's lock, so that the step cannot end first.
	err := t.withMemo(func(m *memo) error {
		var notes []record.Note
		isWait := func(n record.Note) bool { return n.ID == wait.ID }
		if slices.ContainsFunc(m.unsaved, isWait) {
			m.unsaved = slices.DeleteFunc(m.unsaved, isWait)
			notes = append(notes, wait.Note)
		}
		m.endQuestion(&end)
		t.run.log.SaveNotes(int(t.index), append(notes, end), signal)
		return nil
	})
	if err != nil {
		return err
	}
	return t.run.session.thread.Sync()
}

// endQuestion applies a note of the kind Expiry, Signal or Answer. A Withdrawal undoes the last.
func (m *memo) endQuestion(end *record.Note) {
	for _, q := range slices.Backward(m.questions) {
		if q.ID == end.ID {
			q.expired = end.Kind == record.Expiry
			if !q.expired {
				q.answer = end.Data
			}
			return
		}
	}
}

// hasQuestions reports whether m, which may be nil, has any.
func (m *memo) hasQuestions() bool { return m != nil && len(m.questions) > 0 }

// takeUnsaved returns the questions that the task's next record must hold.
func (m *memo) takeUnsaved() []record.Note {
	notes := m.unsaved
	m.unsaved = nil
	return notes
}

// openQuestions returns those that the latest attempt to ask any is left with.
func (m *memo) openQuestions() []*question {
	var open []*question
	for _, q := range m.questions {
		if !q.settled() && q.asker != nil && q.asker == m.lastAsker {
			open = append(open, q)
		}
	}
	return open
}

// answersGiven returns the ids of the questions whose answers an attempt was given.
func (m *memo) answersGiven(t *Task) []string {
	var ids []string
	for _, q := range m.questions {
		if q.Kind == record.Question && q.answer != nil && q.asker != nil && q.asker == t {
			ids = append(ids, q.ID)
		}
	}
	return ids
}

// HasWaited reports whether the task has come to a sleep or a wait for a signal,
// in this attempt or an earlier one.
func (t *Task) HasWaited() bool {
	t.mu().Lock()
	defer t.mu().Unlock()
	if t.outcome == nil || t.memo == nil {
		return false
	}
	return slices.ContainsFunc(t.memo.questions, func(q *question) bool {
		return q.Kind == record.Sleep || q.Kind == record.SignalWait
	})
}
