package sim

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
)

// This file checks that a sleep or a retry's wait ends neither early nor late,
// and keeps the time that it was first given.

// A timer is one sleep, or one wait for a signal.
type timer struct {
	name string
	key  string // as a [graph.Wait] shows it

	// starts has each time that the wait may have begun. There is more than one
	// only if a fault may have kept the others from being saved.
	starts []*timerStart
}

type timerStart struct {
	at, due time.Time // due is zero if the wait has no limit.
	lost    bool
}

// dueAfter returns the time after a wait that begins now, as precisely as it is kept.
func dueAfter(limit time.Duration) time.Time {
	if limit == 0 {
		return time.Time{}
	}
	return time.Now().Add(limit).Truncate(time.Microsecond)
}

func (t *timer) earliest() time.Time { return t.starts[0].due }
func (t *timer) latest() time.Time   { return t.starts[len(t.starts)-1].due }

// reachWait records that a piece of work comes to one of its waits, or comes to it again.
func (l *ledger) reachWait(id string, round int, key string, limit time.Duration) *timer {
	l.mu.Lock()
	defer l.mu.Unlock()
	name := fmt.Sprintf("wait %d of %s", round+1, id)
	t := l.timers[name]
	if t == nil {
		t = &timer{name: name, key: key}
		l.timers[name] = t
	}
	if len(t.starts) == 0 || t.starts[len(t.starts)-1].lost {
		l.tracef("  %s begins", name)
		t.starts = append(t.starts, &timerStart{at: time.Now(), due: dueAfter(limit), lost: l.broken})
	}
	return t
}

// slept checks what a sleep has returned.
func (l *ledger) slept(t *timer, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch now := time.Now(); {
	case err == nil && now.Before(t.earliest()):
		l.violate("%s ends %v early", t.name, t.earliest().Sub(now))
	case err == nil && strings.ContainsAny(t.key, "/>"):
		l.counts["sleep: ended in a child or a subagent"]++
	case err == nil:
		l.counts["sleep: ended"]++
	case errors.Is(err, graph.ErrPaused) && !now.Before(t.latest()):
		l.violate("%s goes on, %v after its time", t.name, now.Sub(t.latest()))
	}
}

// An attempt is one that a flaky node has failed.
type attempt struct {
	work   string
	number int
	at     time.Time
	upsets int // as the ledger had counted by then
	lost   bool
}

// attempt checks that a flaky node has waited since its last attempt, and that this one
// has the next number, unless something has cut the node off.
func (l *ledger) attempt(id string, number int, fails bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tracef("  %s makes attempt %d", id, number)
	var last, before *attempt
	for _, a := range l.attempts {
		if a.work == id {
			last = a
		}
		if a.work == id && a.number == number-1 {
			before = a
		}
	}
	switch {
	case number > 1 && (before == nil || time.Since(before.at) <= longRetry.Initial-time.Microsecond):
		l.violate("%s makes attempt %d without having waited", id, number)
	case number > 1:
		l.counts["retry: after a long wait"]++
	case last != nil && !last.lost && last.upsets == l.upsets():
		l.violate("%s counts its attempts from 1 again, for no reason", id)
	}
	if fails {
		l.attempts = append(l.attempts, &attempt{work: id, number: number, at: time.Now(), upsets: l.upsets(), lost: l.broken})
	}
}

// upsets counts what may have cut off a task.
func (l *ledger) upsets() int { return l.breaks + l.stops }

// stopping records that tasks may be cancelled from now on.
func (l *ledger) stopping() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stops++
}

// loseTimers records that what began at this instant may not have been saved.
func (l *ledger) loseTimers() {
	for _, t := range l.timers {
		for _, s := range t.starts {
			s.lost = s.lost || s.at.Equal(time.Now())
		}
	}
}

func (l *ledger) rollBackTimers(to time.Time) {
	for _, t := range l.timers {
		t.starts = slices.DeleteFunc(t.starts, func(s *timerStart) bool { return s.at.After(to) })
	}
	l.attempts = slices.DeleteFunc(l.attempts, func(a *attempt) bool { return a.at.After(to) })
	l.stops++ // The thread may be back where a task had been cut off.
}

// checkWaits checks that each wait of a thread at rest has the time that it was first given.
func (l *ledger) checkWaits(v *view) {
	for _, w := range v.waits {
		if !l.explainWait(w) {
			l.violate("node %s waits (%s %s) for %v more, and no one has set that time", w.Node, w.Kind, w.Key, time.Until(w.Until))
		}
	}
}

// explainWait finds the start of a wait. From then on that is known to be saved.
func (l *ledger) explainWait(w graph.Wait) bool {
	if w.Kind == graph.WaitRetry {
		return slices.ContainsFunc(l.attempts, func(a *attempt) bool {
			return a.at.Add(longRetry.Initial).Truncate(time.Microsecond).Equal(w.Until)
		})
	}
	if w.Kind == graph.WaitSignal && w.Until.IsZero() {
		return true
	}
	for _, t := range l.timers {
		i := slices.IndexFunc(t.starts, func(s *timerStart) bool { return s.due.Equal(w.Until) })
		if t.key == w.Key && i >= 0 {
			t.starts = t.starts[i : i+1]
			t.starts[0].lost = false
			return true
		}
	}
	return false
}
