package sim

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// This file checks that each signal goes to one wait, oldest first, and that a
// rollback gives it back.

// A signal is one that someone has sent, perhaps more than once.
type signal struct {
	name, id string
	value    string // is unique

	stored time.Time // when it first reached the inbox, or zero
	taken  time.Time // when a write took it from there, or zero
	holder *timer    // the wait that has been given it
}

func (s *signal) pending() bool { return !s.stored.IsZero() && s.taken.IsZero() }

func (s *signal) delivery() graph.Delivery { return signalOf(s.name).Of(s.id, s.value) }

// addSignal records one that is about to be sent.
func (l *ledger) addSignal(name string, withID bool) *signal {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &signal{name: name, value: fmt.Sprintf("[s%d]", len(l.signals)+1)}
	if withID {
		s.id = fmt.Sprint("id", len(l.signals)+1)
	}
	l.signals = append(l.signals, s)
	return s
}

// acknowledged checks that a signal whose sender was told so is stored.
func (l *ledger) acknowledged(s *signal) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.stored.IsZero() {
		l.violate("signal %s is acknowledged, and was never stored", s.value)
	}
}

// followSignals records what a write does with signals. One is taken by the write
// whose records hold its value.
func (l *ledger) followSignals(b *checkpoint.Batch) {
	for _, s := range l.signals {
		value := []byte(s.value)
		posted := slices.ContainsFunc(b.Post, func(m checkpoint.Message) bool { return bytes.Contains(m.Data, value) })
		recorded := slices.ContainsFunc(b.Append, func(r checkpoint.Record) bool { return bytes.Contains(r.Data, value) })
		switch {
		case posted && s.stored.IsZero():
			s.stored = time.Now()
			l.arrived = append(l.arrived, s)
		case posted && !isRollback(b):
			l.violate("signal %s is stored a second time", s.value)
		case recorded && s.pending():
			l.tracef("  signal %s is taken", s.value)
			s.taken = time.Now()
		}
	}
	l.checkSignalOrder()
}

// checkSignalOrder checks that no signal has been taken before an older one with its name.
func (l *ledger) checkSignalOrder() {
	waiting := map[string]*signal{} // by name
	for _, s := range l.arrived {
		if s.pending() {
			waiting[s.name] = s
		} else if older := waiting[s.name]; older != nil {
			l.violate("signal %s is taken before %s", s.value, older.value)
		}
	}
}

// repeatableSignals returns those that have been stored under an id.
func (l *ledger) repeatableSignals() []*signal {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.arrived), func(s *signal) bool { return s.id == "" })
}

// received checks the value that a wait has returned.
func (l *ledger) received(t *timer, value string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.signals, func(s *signal) bool { return s.value == value && s.name == t.key })
	if i < 0 {
		l.violate("%s gets %q, which no one has sent as %s", t.name, value, t.key)
		return
	}
	s := l.signals[i]
	switch {
	case s.holder == t:
		return
	case s.holder != nil:
		l.violate("%s gets signal %s, which %s has had", t.name, value, s.holder.name)
	case s.taken.IsZero():
		l.violate("%s gets signal %s before that is saved", t.name, value)
	case l.holds(t):
		l.violate("%s gets signal %s, and had another before", t.name, value)
	case !t.latest().IsZero() && s.stored.After(t.latest()):
		l.violate("%s gets signal %s, which came after its timeout", t.name, value)
	case s.stored.Before(t.starts[0].at):
		l.counts["signal: sent before its wait"]++
	default:
		l.counts["signal: sent during its wait"]++
	}
	l.tracef("  %s gets signal %s", t.name, value)
	s.holder = t
}

func (l *ledger) holds(t *timer) bool {
	return slices.ContainsFunc(l.signals, func(s *signal) bool { return s.holder == t })
}

// timedOut checks that a wait which has given up was due, and had no signal to take.
func (l *ledger) timedOut(t *timer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts["signal: timed out"]++
	if t.earliest().IsZero() || time.Now().Before(t.earliest()) || l.holds(t) {
		l.violate("%s times out, though it is not due or has had a signal", t.name)
	}
	for _, s := range l.signals {
		switch {
		case !s.pending() || s.name != t.key:
		case s.stored.Before(t.earliest()):
			l.violate("%s times out, though signal %s came in time", t.name, s.value)
		default:
			l.counts["signal: sent after its wait, and kept"]++
		}
	}
}

func (l *ledger) hasTakenSignal() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.signals, func(s *signal) bool { return !s.taken.IsZero() })
}

func (l *ledger) rollBackSignals(to time.Time) {
	for _, s := range l.signals {
		if s.taken.After(to) {
			l.counts["signal: given back by a rollback"]++
			s.taken = time.Time{}
			s.holder = nil
		}
	}
}

// hasSignalFor reports whether the inbox should have a signal that ends one of the waits.
func (l *ledger) hasSignalFor(waits []graph.Wait) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.signals, func(s *signal) bool {
		return s.pending() && slices.ContainsFunc(waits, func(w graph.Wait) bool { return w.Kind == graph.WaitSignal && w.Key == s.name })
	})
}

// checkInbox checks that the inbox offers the signals that no wait has taken, and no others.
func (l *ledger) checkInbox(saver checkpoint.InboxSaver) {
	var offered [][]byte
	for m, err := range saver.Messages(context.Background(), thread, "") {
		if must(m, err).To != "" {
			offered = append(offered, m.Data)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.signals {
		present := slices.ContainsFunc(offered, func(data []byte) bool { return bytes.Contains(data, []byte(s.value)) })
		if present != s.pending() {
			l.violate("signal %s is in the inbox: %t, but has yet to be taken: %t", s.value, present, s.pending())
		}
	}
}
