// Package watch implements a saver's Watch method for one process.
package watch

import (
	"context"
	"sync"
)

// A Set holds the watchers of each thread. The zero value is ready to use.
type Set struct {
	mu       sync.Mutex
	byThread map[string]map[chan struct{}]bool
}

// Watch returns a channel that Signal sends to until ctx ends.
func (s *Set) Watch(ctx context.Context, thread string) <-chan struct{} {
	c := make(chan struct{}, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byThread == nil {
		s.byThread = map[string]map[chan struct{}]bool{}
	}
	if s.byThread[thread] == nil {
		s.byThread[thread] = map[chan struct{}]bool{}
	}
	s.byThread[thread][c] = true
	context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.byThread[thread], c)
		if len(s.byThread[thread]) == 0 {
			delete(s.byThread, thread)
		}
	})
	return c
}

// Signal tells a thread's watchers, without waiting for them.
func (s *Set) Signal(thread string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	signal(s.byThread[thread])
}

// SignalAll tells every watcher, as a saver must when it may have missed a change.
func (s *Set) SignalAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, watchers := range s.byThread {
		signal(watchers)
	}
}

// signal skips a watcher that has yet to take its last signal, since one covers
// any number of changes.
func signal(watchers map[chan struct{}]bool) {
	for c := range watchers {
		select {
		case c <- struct{}{}:
		default:
		}
	}
}
