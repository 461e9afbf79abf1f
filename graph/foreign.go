package graph

import (
	"context"
	"strconv"
)

// This file serves code that another framework calls from inside a node. Such a caller
// gives its calls no keys, and may turn their errors into text.

// Numbered calls fn with a key for [Options.Key] or [Durable]: name, with the lowest
// number that this attempt of the task has free. A call that fails frees its number,
// so the same call made again goes on from where that one stopped.
//
// Calls with one name may swap keys when the task restarts, so they must be
// interchangeable. Put whatever tells them apart, such as a digest of their input, in name.
func (t *Task) Numbered(ctx context.Context, name string, fn func(key string) error) error {
	// A durable step that has finished is skipped, so the calls in it are numbered apart.
	step := t.stepOf(ctx)
	if step != nil {
		name = strconv.Quote(step.key) + "/" + name
	}
	key, err := t.takeNumber(name)
	if err != nil {
		return err
	}
	err = fn(key)
	if err != nil {
		_ = t.withMemo(func(m *memo) error { // A task that has ended has no more use for the key.
			delete(m.numbered, key)
			return nil
		})
	}
	return err
}

func (t *Task) takeNumber(name string) (key string, err error) {
	err = t.withMemo(func(m *memo) error {
		if m.numbered == nil {
			m.numbered = map[string]*Task{}
		}
		for n := 1; ; n++ {
			key = name + "-" + strconv.Itoa(n)
			if m.numbered[key] != t {
				m.numbered[key] = t
				return nil
			}
		}
	})
	return key, err
}

// Halt makes this attempt of the task fail with err, whatever its node returns, unless it
// pauses. Use it for a [Task.Resumable] error that a caller might swallow.
func (t *Task) Halt(err error) {
	t.mu().Lock()
	defer t.mu().Unlock()
	if t.outcome != nil && t.halt == nil {
		t.halt = err
	}
}
