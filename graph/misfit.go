package graph

import (
	"context"
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// This file gives back the answers that do not decode; see [ErrAnswerType]. The task
// pauses and does not fail, so that no retry, handler or model takes the error for its own.

// giveBack has a question wait again, and returns [ErrPaused]. It returns nil for an
// answer that may have been used before its type changed, which must stay on record.
func (t *Task) giveBack(asked question, why error) error {
	s := t.run.session
	unused, err := s.isUnused(t.ctx, asked.ID)
	if err != nil {
		return s.thread.FailRead(t.ctx, err)
	}
	if !unused {
		return nil
	}
	// The note is queued under the task's lock, so that the step cannot end first.
	err = t.withMemo(func(m *memo) error {
		m.endQuestion(&record.Note{Kind: record.Withdrawal, ID: asked.ID})
		t.run.log.SaveWithdrawal(int(t.index), &asked.Note, asked.answer)
		return nil
	})
	if err != nil {
		return err
	}
	s.addMisfit(asked.ID, fmt.Errorf("%w, so interrupt %s still waits: %w", ErrAnswerType, asked.ID, why))
	return t.pause()
}

// isUnused reports whether no task is known to have used the answer to a question.
func (s *session) isUnused(ctx context.Context, question string) (bool, error) {
	s.unused.Lock()
	defer s.unused.Unlock()
	if s.unused.ids[question] && !s.unused.checked {
		err := s.markStarted(ctx)
		if err != nil {
			return false, err
		}
		s.unused.checked = true
	}
	return s.unused.ids[question], nil
}

func (s *session) addMisfit(question string, why error) {
	s.unused.Lock()
	defer s.unused.Unlock()
	delete(s.unused.ids, question)
	switch {
	case len(s.unused.misfits) < maxRefused:
		s.unused.misfits = append(s.unused.misfits, why)
	case len(s.unused.misfits) == maxRefused:
		s.unused.misfits = append(s.unused.misfits, errors.New("more answers were given back"))
	}
}

// withMisfits adds to a call's error, which may be nil, why it gave answers back. Only a
// call that has not failed otherwise gets [ErrAnswerType], since that means a pause.
func (s *session) withMisfits(err error) error {
	s.unused.Lock()
	defer s.unused.Unlock()
	misfits := errors.Join(s.unused.misfits...)
	switch {
	case misfits == nil:
		return err
	case err == nil:
		return inThread(s.thread.ID, misfits)
	}
	return fmt.Errorf("%w; and %s", err, misfits.Error())
}
