package files

import (
	"context"
	"sync"
)

// locks are those of the whole process, since any number of agents and threads
// may share a backend. Each is closed when it is released.
var locks = struct {
	sync.Mutex
	held map[string]chan struct{}
}{held: map[string]chan struct{}{}}

func overlap(a, b string) bool { return within(a, b) || within(b, a) }

// lock waits until no other call is at work on at, above it or inside it. A
// lock is never held across a pause.
func (w *workspace) lock(ctx context.Context, at place) (unlock func(), err error) {
	if w.inState(at.path) {
		return func() {}, nil
	}
	id, mine := w.identity(at), make(chan struct{})
	for {
		busy := tryLock(id, mine)
		if busy == nil {
			break
		}
		select {
		case <-busy:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return func() {
		locks.Lock()
		defer locks.Unlock()
		delete(locks.held, id)
		close(mine)
	}, nil
}

// tryLock returns the lock that is in the way, if any.
func tryLock(id string, mine chan struct{}) chan struct{} {
	locks.Lock()
	defer locks.Unlock()
	for other, released := range locks.held {
		if overlap(id, other) {
			return released
		}
	}
	locks.held[id] = mine
	return nil
}
