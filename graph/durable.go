package graph

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// A result is that of a durable step.
type result struct {
	done bool
	data []byte // if the run is saved
	val  any    // if not
	user *Task  // the attempt that is running the step, or has taken its result
}

// Durable runs fn and saves its result under key. When the task restarts,
// after a pause, retry or crash, Durable returns that result and does not call
// fn. An error is not saved.
//
// Ctx must be a node's, and a task may use each key once. Only the result is
// kept, so fn should not write channels. A crash between fn and the save runs
// fn again; where that must not happen, use [Task.Effect].
func Durable[T any](ctx context.Context, key string, fn func(context.Context) (T, error)) (v T, err error) {
	t := TaskFrom(ctx)
	if t == nil {
		return v, fmt.Errorf("durable step %q needs a node's context", key)
	}
	saved := t.run.session.saved()
	if saved {
		if err := channel.Storable(reflect.TypeFor[T]()); err != nil {
			return v, fmt.Errorf("the result of durable step %q cannot be saved: %w", key, err)
		}
	}
	res, err := t.takeResult(key)
	if err != nil {
		return v, err
	}
	if !res.done {
		if v, err = fn(ctx); err == nil {
			err = t.keepResult(key, &res, new(v))
		}
		if err != nil {
			t.dropResult(key)
			return v, err
		}
	}
	ok := false
	if saved { // the first run gets what a later one would
		v, err = channel.Decode[T](res.data)
		ok = err == nil
	} else if p, fits := res.val.(*T); fits {
		v, ok = *p, true
	}
	if !ok {
		return *new(T), fmt.Errorf("%w: the result of durable step %q does not fit a %s: restore its type, or use a new key", ErrChanged, key, reflect.TypeFor[T]())
	}
	return v, nil
}

func (t *Task) takeResult(key string) (res result, err error) {
	m, err := t.remember()
	if err != nil {
		return res, err
	}
	defer t.mu().Unlock()
	if res = m.results[key]; res.user == t {
		return res, fmt.Errorf("the task has already run durable step %q: give each its own key", key)
	}
	if m.results == nil {
		m.results = map[string]result{}
	}
	res.user = t
	m.results[key] = res
	return res, nil
}

func (t *Task) dropResult(key string) {
	if m, err := t.remember(); err == nil {
		delete(m.results, key)
		t.mu().Unlock()
	}
}

func (t *Task) keepResult(key string, res *result, val any) (err error) {
	if res.done = true; !t.run.session.saved() {
		res.val = val
	} else if res.data, err = channel.Encode(val); err != nil {
		return fmt.Errorf("the result of durable step %q cannot be saved: %w", key, err)
	}
	m, err := t.remember() // held, so that the step cannot end under the note
	if err != nil {
		return err
	}
	m.results[key] = *res
	t.run.addNote(int(t.index), record.Note{Kind: record.Result, Key: key, Data: res.data})
	t.mu().Unlock()
	return t.run.session.sync()
}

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
