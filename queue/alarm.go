package queue

import (
	"sync"
	"time"
)

// alarms holds a timer for each thread with a run that is due soon. They only
// make runs punctual: due times are stored, and each sweep sets the alarms again,
// in the process that makes it.
type alarms struct {
	mu     sync.Mutex
	timers map[string]*time.Timer
}

// setAlarm has a thread woken at the given time, unless that is zero or a later
// sweep can see to it.
func (q *Queue) setAlarm(thread string, due time.Time) {
	if due.IsZero() || time.Until(due)/2 > q.config.Sweep {
		return
	}
	q.alarms.set(thread, due, func() {
		admitted := q.enter()
		if admitted {
			defer q.work.Done()
			q.wake(q.drain, thread)
		}
	})
}

// set calls ring at the given time, in place of the thread's last alarm.
func (a *alarms) set(thread string, due time.Time, ring func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if old, found := a.timers[thread]; found {
		old.Stop()
	}
	if a.timers == nil {
		a.timers = map[string]*time.Timer{}
	}
	var timer *time.Timer
	timer = time.AfterFunc(time.Until(due), func() {
		a.mu.Lock()
		if a.timers[thread] == timer {
			delete(a.timers, thread)
		}
		a.mu.Unlock()
		ring()
	})
	a.timers[thread] = timer
}

func (a *alarms) stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, timer := range a.timers {
		timer.Stop()
	}
	a.timers = nil
}
