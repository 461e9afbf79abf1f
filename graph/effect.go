package graph

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// An Effect is something that cannot be taken back, such as a payment. The
// thread counts how often it was started, so that a task which finds it
// started, yet has no result, can ask instead of doing it again.
//
// When a question guards the effect, ask it under [Question.For] the number of
// starts. Otherwise the answer that allowed one start also allows the next.
//
// The count belongs to the thread, not to a branch: a replay sees it too. Only
// [Archive.Prune] and [Archive.Delete] reset it.
type Effect struct {
	Starts int    // how many times Start has succeeded
	Detail string // given to the latest of them

	task *Task
	log  string
}

const effectLogPrefix = "effect-"

// Effect returns the thread's effect with the given key.
func (t *Task) Effect(ctx context.Context, key string) (*Effect, error) {
	s := t.run.session
	e := &Effect{task: t, log: fmt.Sprintf("%s%x", effectLogPrefix, sha256.Sum256([]byte(key)))}
	s.mu.Lock()
	note, known := s.effects[e.log]
	s.mu.Unlock()
	if !known && s.saved() {
		var err error
		if note, err = s.readEffect(ctx, e.log); err != nil && ctx.Err() == nil {
			err = s.fail(err)
		}
		if err != nil {
			return nil, err
		}
	}
	e.Starts, e.Detail = note.N, string(note.Data)
	return e, nil
}

func (s *session) readEffect(ctx context.Context, log string) (record.Note, error) {
	for stored, err := range s.thread.Saver.Read(ctx, s.thread.ID, log, 0) {
		if err != nil {
			return record.Note{}, err
		}
		rec, err := record.Decode(stored)
		if err != nil {
			return record.Note{}, err
		}
		if t, ok := rec.(*record.Task); ok && len(t.Notes) == 1 {
			return t.Notes[0], nil
		}
		return record.Note{}, fmt.Errorf("%w: record %d is not an effect", checkpoint.ErrCorrupt, stored.Seq)
	}
	return record.Note{}, nil
}

// Start records that the effect is about to happen. In every durability mode
// it returns only when that, and all the run's earlier work, is stored under a
// claim that still holds. If it fails, do not go ahead.
func (e *Effect) Start(detail string) error {
	s := e.task.run.session
	if err := e.task.mayStart(); err != nil {
		return err
	}
	note := record.Note{Kind: record.Effect, N: e.Starts + 1, Data: []byte(detail)}
	s.mu.Lock()
	raced := s.effects[e.log].N > e.Starts
	if !raced {
		if s.effects == nil {
			s.effects = map[string]record.Note{}
		}
		s.effects[e.log] = note
	}
	s.mu.Unlock()
	if raced {
		return errors.New("another task has just started the same effect")
	}
	if s.saved() {
		s.journal.Add(e.log, &record.Task{Status: record.Unchanged, Notes: []record.Note{note}}, "")
		if err := s.fail(s.journal.Flush()); err != nil {
			return err
		}
	}
	e.Starts, e.Detail = note.N, detail
	return nil
}
