package queue

import (
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// admit adds a new run to the line. Unless it is delayed, its strategy applies to those before it.
func (l *line) admit(e *entry) error {
	if l.unreadable != nil {
		return l.unreadable
	}
	_, missing := l.find(e.stored.ID)
	if missing == nil {
		return e.wrap(checkpoint.ErrExists)
	}
	counted := 0
	for _, other := range l.entries {
		if other.decided() {
			continue
		}
		for _, answered := range e.Answers {
			if slices.Contains(other.Answers, answered) {
				return fmt.Errorf("%w to interrupt %s: %w", graph.ErrAnswer, answered, ErrAnswered)
			}
		}
		if !l.passes(e, other) || other.Applied {
			counted++
		}
	}
	if !e.waitsFor(ForStart) {
		if err := l.applyStrategy(e); err != nil {
			return err
		}
	}
	if counted >= maxPerThread {
		return fmt.Errorf("%w: thread %q has %d runs waiting; try again later", ErrFull, l.head.ID, maxPerThread)
	}
	l.entries = append(l.entries, e)
	l.hold()
	return nil
}

// applyStrategy does what a run that is about to join the line asks for those ahead of it.
func (l *line) applyStrategy(e *entry) error {
	ahead := slices.DeleteFunc(l.unfinished(), func(other *entry) bool { return l.passes(e, other) })
	switch {
	case e.IfBusy.cancels():
		for _, other := range ahead {
			other.stop(e.IfBusy == Rollback)
		}
	case e.IfBusy == Reject && len(ahead) > 0:
		return fmt.Errorf("thread %q: %w with run %s", l.head.ID, ErrBusy, ahead[0].stored.ID)
	}
	return nil
}

// passes reports whether a new run is a resume that would go ahead of another
// run: one that waits, or input that is stuck behind an outage or a pause.
func (l *line) passes(e, other *entry) bool {
	if e.Role != roleResume {
		return false
	}
	if other.Wait != nil && !other.Executing {
		return true
	}
	if other.Role != roleInput || other.started() {
		return false
	}
	current := l.current()
	return l.head.Status == checkpoint.Paused || current != nil && current.waitsFor(ForOutage)
}
