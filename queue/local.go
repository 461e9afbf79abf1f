package queue

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/backoff"
)

// local is the executor that works in this process, with a goroutine for each
// thread that has a run to execute.
type local struct {
	q     *Queue
	slots chan struct{}

	// woken has a key for each thread that has a goroutine. The value is set if
	// the thread has been woken since Execute last began.
	mu    sync.Mutex
	woken map[string]bool
}

func newLocal(q *Queue, concurrency int) *local {
	return &local{q: q, slots: make(chan struct{}, concurrency), woken: map[string]bool{}}
}

func (l *local) Wake(_ context.Context, thread string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, active := l.woken[thread]
	if active {
		l.woken[thread] = true
		return nil
	}
	admitted := l.q.enter()
	if admitted {
		l.woken[thread] = true
		go l.work(thread)
	}
	return nil
}

func (l *local) Revive(ctx context.Context, thread string) error { return l.Wake(ctx, thread) }

// work executes a thread for as long as it is woken, and retries each failure.
func (l *local) work(thread string) {
	defer l.q.work.Done()
	retry := backoff.Policy{Initial: 20 * time.Millisecond, Max: 5 * time.Second}
	for l.takeWake(thread) {
		for failures := 1; ; failures++ {
			err := l.execute(thread)
			if err == nil || l.q.drain.Err() != nil {
				break
			}
			// An edit or a direct call of the graph may hold the thread for a while.
			if !errors.Is(err, checkpoint.ErrClaimed) {
				l.q.log(slog.LevelError, "a run was interrupted, and will be tried again", "thread", thread, "error", err)
			}
			_ = backoff.Sleep(l.q.drain, retry.Delay(failures)) // The next attempt notices a drain.
		}
	}
}

// takeWake reports whether the thread has been woken, and forgets it if not.
func (l *local) takeWake(thread string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	woken := l.woken[thread]
	if woken {
		l.woken[thread] = false
	} else {
		delete(l.woken, thread)
	}
	return woken
}

// execute works through a thread's runs, once a slot is free.
func (l *local) execute(thread string) error {
	l.slots <- struct{}{}
	defer func() { <-l.slots }()
	return l.q.Execute(context.Background(), thread, checkpoint.Token{})
}
