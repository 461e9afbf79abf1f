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
