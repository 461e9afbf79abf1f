package graph

// A Local is memory that lasts for one run of one graph and is never saved. It
// suits a cache of what can be worked out again from the state. The zero Local
// is ready to use, and must not be copied.
type Local[T any] struct {
	_ byte // so that each has its own address
}

type local struct{ key, value any }

// Get returns the T of t's run, which starts as the zero T. The tasks of a
// step share it.
func (l *Local[T]) Get(t *Task) *T {
	r := t.run
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.locals {
		if e.key == l {
			return e.value.(*T)
		}
	}
	v := new(T)
	r.locals = append(r.locals, local{l, v})
	return v
}
