package queue

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A line is a thread's open runs, in the order that they joined it. It decides whose turn it is
// from them and the thread's status alone.
type line struct {
	head    checkpoint.Thread
	entries []*entry

	// now is when the line was read, so that it always gives the same turn.
	now time.Time

	// unreadable is the error of a run that a later release stored. The line
	// stops short of that run.
	unreadable error

	// batch is written to the thread along with the entries that have changed.
	batch checkpoint.Batch

	// If canRelease is set, setting releases gives up the claim with that write.
	canRelease, releases bool
}

func newLine(agenda checkpoint.Agenda) *line {
	l := &line{head: agenda.Head, now: time.Now(), canRelease: agenda.CanRelease}
	for _, stored := range agenda.Open {
		e, err := decodeEntry(stored)
		if err != nil {
			l.unreadable = err
			break
		}
		l.entries = append(l.entries, e)
	}
	slices.SortStableFunc(l.entries, (*entry).compare)
	return l
}

// amend changes a thread's line in one transaction. The claim may be nil, and
// change may be called more than once.
func (q *Queue) amend(ctx context.Context, thread string, claim checkpoint.Claim, change func(*line) error) error {
	var l *line
	var a checkpoint.Amendment
	err := q.saver.Amend(ctx, thread, claim, func(agenda checkpoint.Agenda) (_ checkpoint.Amendment, err error) {
		l = newLine(agenda)
		a, err = q.plan(l, change)
		return a, err
	})
	return q.amended(l, &a, err)
}

// amendInbox is amend with no claim, for a change that must see the messages with the given keys.
func (q *Queue) amendInbox(ctx context.Context, thread string, keys []string, change func(*line, checkpoint.Inbox) error) error {
	var l *line
	var a checkpoint.Amendment
	err := q.inbox.AmendInbox(ctx, thread, keys, func(agenda checkpoint.Agenda, in checkpoint.Inbox) (_ checkpoint.Amendment, err error) {
		l = newLine(agenda)
		a, err = q.plan(l, func(l *line) error { return change(l, in) })
		return a, err
	})
	return q.amended(l, &a, err)
}

// amended passes on what an amendment has done, and returns its error.
func (q *Queue) amended(l *line, a *checkpoint.Amendment, err error) error {
	q.expect(a.Batch.Post...) // A write that fails may have been applied.
	if err == nil {
		q.observeEnds(l)
	}
	return err
}

// plan returns the amendment that makes a change to a line.
func (q *Queue) plan(l *line, change func(*line) error) (checkpoint.Amendment, error) {
	if err := change(l); err != nil {
		return checkpoint.Amendment{}, err
	}
	a := checkpoint.Amendment{Batch: l.batch, Release: l.releases}
	a.Batch.Append = slices.Clip(a.Batch.Append) // It may be the graph's.
	for _, e := range l.entries {
		e.store(&a)
		if e.changed && q.inbox != nil {
			e.storeMessages(&a.Batch, q.config.Notify != nil)
		}
	}
	q.storeRetirement(l, &a.Batch)
	l.storeEnds(&a.Batch)
	l.dateByEnd(&a.Batch)
	return a, nil
}

// dateByEnd gives a batch the time of the first run that ends with it. A saver's own time would
// be later, and the thread would seem to have changed since, which hides the run's error.
func (l *line) dateByEnd(b *checkpoint.Batch) {
	for _, e := range l.entries {
		isFirst := b.Time.IsZero() || e.Updated.Before(b.Time)
		if e.stored.Stage == checkpoint.Ended && b.Stores() && isFirst {
			b.Time = e.Updated
		}
	}
}

// peek returns the line of the given open runs, outside a transaction. It reads
// the thread's head only if some run waits for a pause. Otherwise the line may
// offer a turn to input that will turn out to have to wait.
func (q *Queue) peek(ctx context.Context, thread string, newestFirst []checkpoint.Run) (*line, error) {
	slices.Reverse(newestFirst)
	l := newLine(checkpoint.Agenda{Open: newestFirst})
	if l.held() == 0 {
		return l, nil
	}
	var err error
	l.head, err = q.saver.Thread(ctx, thread)
	return l, ignore(err, checkpoint.ErrNotFound)
}

// find returns the open run with the given id.
func (l *line) find(id string) (*entry, error) {
	for _, e := range l.entries {
		if e.stored.ID == id {
			return e, nil
		}
	}
	return nil, fmt.Errorf("thread %q: open run %q: %w", l.head.ID, id, checkpoint.ErrNotFound)
}

// unfinished returns the runs that have no outcome, and are not delayed.
func (l *line) unfinished() []*entry {
	return slices.DeleteFunc(slices.Clone(l.entries), func(e *entry) bool { return e.decided() || e.waitsFor(ForStart) })
}

// decisionTime returns the time at which the next attempt judges deadlines. An answer
// that was submitted in time must not lose because it has had to wait its turn.
func (l *line) decisionTime() time.Time {
	at := l.now
	for _, e := range l.unfinished() {
		if len(e.Answers) > 0 && !e.Applied && e.Created.Before(at) {
			at = e.Created
		}
	}
	return at
}

// held counts the runs that wait for a pause.
func (l *line) held() int {
	n := 0
	for _, e := range l.entries {
		if e.waitsFor(ForPause) {
			n++
		}
	}
	return n
}

// A turn is what a thread does next. The zero turn is to do nothing until the
// thread or its line changes.
type turn struct {
	// run is the one to execute now, if any.
	run *entry

	// abandon is set if a later run has asked to drop the thread's pause. This
	// one drops it instead, so that input is still applied in order.
	abandon bool

	// due is when to look again, if there is no run.
	due time.Time
}

// next returns the thread's turn. Runs go in order, except that cancellations
// come first, and that what ends a pause or an outage's wait passes the input
// that is stuck behind it.
func (l *line) next() turn {
	runs := l.unfinished()
	if len(runs) == 0 {
		return turn{}
	}
	// The newest goes first, since rollbacks must undo work in reverse.
	for _, e := range slices.Backward(runs) {
		if e.Cancel {
			return turn{run: e}
		}
	}
	current := l.current()
	switch {
	case current != nil && (current.waitsFor(ForOutage) || current.sleeps()):
		return l.duringWait(current, runs)
	case current != nil:
		return turn{run: current}
	case l.head.Status == checkpoint.Paused:
		return l.duringPause(runs)
	}
	return l.whenDue(runs[0])
}

// current returns the run that the thread's unfinished work belongs to, or nil.
// If several are applied, each has taken the work over from the one before.
func (l *line) current() *entry {
	for _, e := range slices.Backward(l.entries) {
		if e.Applied && e.Outcome == "" {
			return e
		}
	}
	return nil
}

// whenDue gives a run the turn, unless it has yet to wait out an outage.
func (l *line) whenDue(e *entry) turn {
	if e.due().After(l.now) {
		return turn{due: e.due()}
	}
	return turn{run: e}
}

// duringWait lets a resume take over the work of a run that waits. A resume
// that has no answers and is older than the wait was meant for what comes after.
func (l *line) duringWait(waiting *entry, runs []*entry) turn {
	for _, e := range runs {
		meantForNow := len(e.Answers) > 0 || !e.Created.Before(waiting.Updated)
		if e.Role == roleResume && !e.Applied && meantForNow {
			return l.whenDue(e)
		}
	}
	if waiting.sleeps() {
		return turn{}
	}
	return l.whenDue(waiting)
}

// duringPause finds the oldest run that can end the thread's pause.
func (l *line) duringPause(runs []*entry) turn {
	for _, e := range runs {
		if e.Role == roleAbandon || e.Abandons != nil {
			t := l.whenDue(runs[0])
			t.abandon = true
			return t
		}
		if e.Role != roleInput || e.Joined != "" {
			return l.whenDue(e)
		}
	}
	return turn{}
}

// hold marks the runs as waiting for the thread's pause, if none can end it.
func (l *line) hold() {
	if l.next() != (turn{}) {
		return
	}
	for _, e := range l.unfinished() {
		if !e.waitsFor(ForPause) && !e.sleeps() && e.Joined == "" {
			e.suspend(&storedWait{Reason: ForPause})
		}
	}
}

// unhold undoes hold, now that the paused work is over.
func (l *line) unhold() {
	for _, e := range l.entries {
		if e.waitsFor(ForPause) {
			e.setWait(nil)
		}
	}
}

// endDecided shows the outcomes of the runs that have one.
func (l *line) endDecided() {
	for _, e := range l.entries {
		if e.Outcome != "" {
			e.end()
		}
	}
}

// needsExecutor reports whether there is anything for [Queue.Execute] to do now.
func (l *line) needsExecutor() bool {
	return l.unreadable != nil || l.next().run != nil || slices.ContainsFunc(l.entries, (*entry).decided)
}

// stop cancels a run, and the resumes that have taken over its work. For a run that
// has joined another, it cancels that one, with which it then ends.
func (l *line) stop(e *entry, rollback bool) {
	if current := l.current(); e.Joined != "" && current != nil {
		current.stop(false)
		return
	}
	e.stop(rollback)
	if !e.Applied {
		return
	}
	for _, later := range l.unfinished() {
		if later.compare(e) > 0 && later.started() {
			later.stop(rollback)
		}
	}
}
