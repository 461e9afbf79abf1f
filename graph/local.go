package graph

import "sync"

// A Local is memory that lasts for one run of one graph and is never saved. It
// suits a cache of what can be worked out again from the state. The zero Local
// is ready to use, and must not be copied.
type Local[T any] struct {
	_ byte // so that each has its own address
}

// locals holds a run's value for each [Local] that it has used.
type locals struct {
	mu      sync.Mutex
	entries []local
}

type local struct{ key, value any }

// Get returns the T of t's run, which starts as the zero T. The tasks of a
// step share it, as do the items of a [Map].
func (l *Local[T]) Get(t *Task) *T {
	r := t.run
	if t.code.items != nil {
		r = r.parent()
	}
	locals := &r.locals
	locals.mu.Lock()
	defer locals.mu.Unlock()
	for _, e := range locals.entries {
		if e.key == l {
			return e.value.(*T)
		}
	}
	v := new(T)
	locals.entries = append(locals.entries, local{key: l, value: v})
	return v
}
