package changes

import (
	"context"
	"sync"

	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
)

// locks are those of the whole process, since any number of agents and threads
// may share a backend. Each channel is closed when its lock is released.
var locks = struct {
	sync.Mutex
	held map[string]chan struct{}
}{held: map[string]chan struct{}{}}

// lock locks a path. In the store one path is another file for each user, and they
// must not wait for each other.
func (tr *Tracker) lock(ctx context.Context, at paths.Place) (unlock func(), err error) {
	identity := tr.Identity(at)
	if namespace := backend.Namespace(ctx, tr.Backend, at.Real); namespace != nil {
		identity = "/" + Digest(namespace...) + identity
	}
	return lock(ctx, identity)
}

// lock waits until no other call is at work on a path, above it or inside it.
// A lock is never held across a pause. Unlock may be called more than once.
func lock(ctx context.Context, identity string) (unlock func(), err error) {
	released := make(chan struct{})
	for {
		busy := tryLock(identity, released)
		if busy == nil {
			break
		}
		select {
		case <-busy:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return sync.OnceFunc(func() {
		locks.Lock()
		defer locks.Unlock()
		delete(locks.held, identity)
		close(released)
	}), nil
}

// tryLock takes the lock and returns nil, or returns the lock that is in the way.
func tryLock(identity string, released chan struct{}) chan struct{} {
	locks.Lock()
	defer locks.Unlock()
	for other, busy := range locks.held {
		if paths.Overlap(identity, other) {
			return busy
		}
	}
	locks.held[identity] = released
	return nil
}
