package graph

import (
	"context"
	"fmt"
	"reflect"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// A result is that of a durable step.
type result struct {
	done  bool
	data  []byte // data is the result if the run is saved.
	value any    // value points to it if not.
	taker *Task  // taker is the attempt that is running the step, or has taken its result.
}

// Durable runs fn and saves its result under key. When the task restarts,
// after a pause, retry or crash, Durable returns that result and does not call
// fn. An error is not saved.
//
// Ctx must be a node's, and a task may use each key once. Only the result is
// kept, so fn should not write channels. A crash between fn and the save runs
// fn again; where that must not happen, use [Task.Effect].
func Durable[T any](ctx context.Context, key string, fn func(context.Context) (T, error)) (T, error) {
	var zero T
	t := TaskFrom(ctx)
	if t == nil {
		return zero, fmt.Errorf("durable step %q needs a node's context", key)
	}
	if t.run.session.thread.Saved() {
		if err := channel.Storable(reflect.TypeFor[T]()); err != nil {
			return zero, fmt.Errorf("the result of durable step %q cannot be saved: %w", key, err)
		}
	}
	res, err := t.takeResult(key)
	if err != nil {
		return zero, err
	}
	if !res.done {
		step := t.beginStep(ctx, key)
		defer t.endStep(step)
		v, err := fn(context.WithValue(ctx, stepKey{}, step))
		if err == nil {
			res, err = t.saveResult(key, &v, step)
		}
		if err != nil {
			t.dropResult(key)
			return v, err
		}
	}

	// The first run also gets the result as a later one would load it.
	if kept, ok := res.value.(*T); ok {
		return *kept, nil
	}
	v, err := channel.Decode[T](res.data)
	if err != nil {
		return zero, fmt.Errorf("%w: the result of durable step %q does not fit a %s: restore its type, or use a new key", ErrChanged, key, reflect.TypeFor[T]())
	}
	return v, nil
}

// takeResult reserves a key for this attempt, and returns what is known under it.
func (t *Task) takeResult(key string) (res result, err error) {
	err = t.withMemo(func(m *memo) error {
		res = m.results[key]
		if res.taker == t {
			return fmt.Errorf("the task has already run durable step %q: give each its own key", key)
		}
		if m.results == nil {
			m.results = map[string]result{}
		}
		res.taker = t
		m.results[key] = res
		return nil
	})
	return res, err
}

// dropResult frees the key of a step that failed. A task that has ended has no
// more use for it.
func (t *Task) dropResult(key string) {
	_ = t.withMemo(func(m *memo) error {
		delete(m.results, key)
		return nil
	})
}

// saveResult remembers and stores a step's result, which value points to.
func (t *Task) saveResult(key string, value any, step *durableStep) (result, error) {
	thread := &t.run.session.thread
	res := result{done: true, taker: t, value: value}
	if thread.Saved() {
		data, err := channel.Encode(value)
		if err != nil {
			return res, fmt.Errorf("the result of durable step %q cannot be saved: %w", key, err)
		}
		res = result{done: true, taker: t, data: data}
	}
	// The note is queued under the task's lock, so that the step cannot end first.
	err := t.withMemo(func(m *memo) error {
		m.results[key] = res
		step.saved = true
		t.run.log.SaveNote(int(t.index), record.Note{Kind: record.Result, Key: key, Data: res.data, Digest: step.spend()})
		return nil
	})
	if err != nil {
		return res, err
	}
	return res, thread.Sync()
}
