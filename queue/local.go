package queue

import (
	"context"
	"errors"
	"iter"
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

	// executing has a channel for each thread that is in Execute, closed when that returns.
	executing sync.Map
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

// beginWith gives an idle thread a goroutine and a slot at once, if it can, and
// has that call first in place of Execute.
func (l *local) beginWith(thread string, first func() error) (began bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, active := l.woken[thread]
	if active {
		return false
	}
	select {
	case l.slots <- struct{}{}:
	default:
		return false
	}
	admitted := l.q.enter()
	if !admitted {
		<-l.slots
		return false
	}
	l.woken[thread] = false
	go func() {
		err := first()
		<-l.slots
		l.retry(thread, err)
		l.work(thread)
	}()
	return true
}

// work executes a thread for as long as it is woken.
func (l *local) work(thread string) {
	defer l.q.work.Done()
	for l.takeWake(thread) {
		l.retry(thread, l.execute(thread))
	}
}

// retry executes a thread again after each failure, of which err is the first.
func (l *local) retry(thread string, err error) {
	policy := backoff.Policy{Initial: 20 * time.Millisecond, Max: 5 * time.Second}
	for failures := 1; err != nil && l.q.drain.Err() == nil; failures++ {
		// An edit or a direct call of the graph may hold the thread for a while.
		if !errors.Is(err, checkpoint.ErrClaimed) {
			l.q.log(slog.LevelError, "a run was interrupted, and will be tried again", "thread", thread, "error", err)
		}
		_ = backoff.Sleep(l.q.drain, policy.Delay(failures)) // The next attempt notices a drain.
		err = l.execute(thread)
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
	done := make(chan struct{})
	l.executing.Store(thread, done)
	defer close(done)
	defer l.executing.Delete(thread)
	return l.q.Execute(context.Background(), thread, checkpoint.Token{})
}

// maxWaiting is how many threads may wait for a slot before timers are held back.
const maxWaiting = 1024

// awaitRoom waits for a slot to come free if many threads wait for one, since each
// of those has a goroutine.
func (l *local) awaitRoom(ctx context.Context) {
	l.mu.Lock()
	crowded := len(l.woken) >= cap(l.slots)+maxWaiting
	l.mu.Unlock()
	if !crowded {
		return
	}
	select {
	case l.slots <- struct{}{}:
		<-l.slots
	case <-ctx.Done():
	}
}

// awaitFree waits until the executor has left the thread, unless that has open runs.
// A run that is stopped before it starts ends at once, though the executor may be
// claiming the thread for it.
func (l *local) awaitFree(ctx context.Context, thread string) {
	value, _ := l.executing.Load(thread)
	done, found := value.(chan struct{})
	if !found {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed := l.q.saver.Watch(ctx, thread)
	for l.isIdle(ctx, thread) {
		select {
		case <-changed:
		case <-done:
			return
		case <-ctx.Done():
			return
		}
	}
}

// isIdle reports whether the thread is known to have no open run.
func (l *local) isIdle(ctx context.Context, thread string) bool {
	next, stop := iter.Pull2(l.q.saver.Runs(ctx, checkpoint.RunQuery{Thread: thread, Stage: checkpoint.Open}))
	defer stop()
	_, err, found := next()
	return err == nil && !found
}
