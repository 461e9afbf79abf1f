package graph

import (
	"context"
	"errors"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// This file gives questions the standing answers of their scopes; see [Question.Scope].

// answerFromStanding gives a new question the standing answer of its scope, and returns
// that. It returns nil if none fits, or if the question has already been shown.
func (t *Task) answerFromStanding(asked *record.Note, decodes func([]byte) bool) (answer []byte, err error) {
	if asked.Scope() == "" {
		return nil, nil
	}
	standing, err := t.findStanding(asked.Scope())
	if err != nil {
		return nil, t.run.session.thread.FailRead(t.ctx, err)
	}
	if standing == nil || (Answer{Value: standing.Data}).check(asked.Schema) != nil || !decodes(standing.Data) {
		return nil, nil
	}
	// The notes are queued under the task's lock, so that the step cannot end first.
	err = t.withMemo(func(m *memo) error {
		i := slices.IndexFunc(m.unsaved, func(n record.Note) bool { return n.ID == asked.ID })
		if i < 0 {
			return nil
		}
		m.unsaved = slices.Delete(m.unsaved, i, i+1)
		answer = standing.Data
		m.endQuestion(&record.Note{Kind: record.Answer, ID: asked.ID, Data: answer})
		note := *asked
		note.Fields = nil // It never waits, so it has no deadline, and its answer adds no standing one.
		t.run.log.SaveAnswered(int(t.index), note, standing)
		return nil
	})
	return answer, err
}

// findStanding returns the thread's standing answer for a scope, or nil. Background
// tasks also get those of their parent's other tasks, since each has a thread of its own.
func (t *Task) findStanding(scope string) (*record.Decision, error) {
	s := t.run.session
	standing, err := s.thread.Standing(t.ctx, scope)
	if standing != nil || err != nil || s.member == nil || s.member.link == nil {
		return standing, err
	}
	siblings, err := inbox.Tasks(t.ctx, s.thread.Saver, s.member.link.Parent)
	if err != nil {
		return nil, err
	}
	for _, id := range siblings {
		standing, err := s.siblingStanding(t.ctx, id, scope)
		damaged := errors.Is(err, checkpoint.ErrCorrupt) // One task's damage must not stop the others.
		if standing != nil || err != nil && !damaged {
			return standing, err
		}
	}
	return nil, nil
}

// siblingStanding returns the standing answer of another task of the same parent, or nil.
func (s *session) siblingStanding(ctx context.Context, id, scope string) (*record.Decision, error) {
	sibling := record.Thread{Saver: s.thread.Saver, ID: id}
	standing, err := sibling.Standing(ctx, scope)
	if standing == nil {
		return nil, err
	}
	// The task may have been deleted, and its id given to an unrelated thread.
	link, err := inbox.ReadLink(ctx, s.member.saver, id)
	if link == nil || link.Parent != s.member.link.Parent {
		return nil, err
	}
	return standing, nil
}
