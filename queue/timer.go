package queue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// This file says what happens when a thread's timer comes due. A run has one while it
// is delayed or waits out an outage, and the graph sets one while it is paused for a
// time or a signal.

// timerPrefix begins the key of a run's timer. The run's id follows.
const timerPrefix = inbox.TimerPrefix

// fire acts on a message that the index lists as due.
func (q *Queue) fire(ctx context.Context, due checkpoint.Message) error {
	if due.Key == retireKey {
		return q.fireRetirement(ctx, due)
	}
	defer q.observeTimer(due.Due)
	if due.Thread == checkpoint.ScheduleInbox {
		return q.fireSchedule(ctx, due)
	}
	if executor, isLocal := q.config.Executor.(*local); isLocal {
		executor.awaitRoom(ctx)
	}
	fire := q.taskFirer(due.Key)
	if fire != nil {
		return fire(ctx, due)
	}
	if due.Key == inbox.WakeKey {
		return q.fireWake(ctx, due)
	}
	return q.fireWith(ctx, due, func(l *line, m checkpoint.Message) error {
		if !strings.HasPrefix(m.Key, timerPrefix) { // It is from a later release, which may be running beside this one.
			l.postpone(m, time.Minute)
			return nil
		}
		inbox.Drop(&l.batch, m.Key)
		l.endDelays()
		return nil
	})
}

// fireWith changes a thread's line if the message is still due, and then has the
// thread executed if that has given it anything to do.
func (q *Queue) fireWith(ctx context.Context, due checkpoint.Message, change func(*line, checkpoint.Message) error) error {
	ready := false
	err := q.amendInbox(ctx, due.Thread, []string{due.Key}, func(l *line, in checkpoint.Inbox) error {
		ready = false
		m := in.Found[due.Key]
		switch {
		case m.Due.IsZero() || m.Due.After(l.now):
			return nil
		case l.unreadable != nil:
			l.postpone(m, time.Minute)
			return nil
		}
		err := change(l, m)
		next := l.next().run
		ready = next != nil && !next.Executing
		return err
	})
	if err == nil && ready {
		q.wake(ctx, due.Thread)
	}
	return err
}

// maxPostponement bounds the wait between tries of a message.
const maxPostponement = time.Hour

// postpone has a message come due again: after as long as it is late, but no sooner than least.
func (l *line) postpone(m checkpoint.Message, least time.Duration) {
	m.Due = l.now.Add(max(least, min(l.now.Sub(m.Sent), maxPostponement)))
	inbox.Post(&l.batch, m)
}

// endDelays lets the delayed runs that are due join the line, in the order of their times.
func (l *line) endDelays() {
	due := slices.DeleteFunc(slices.Clone(l.entries), func(e *entry) bool { return !e.waitsFor(ForStart) || e.due().After(l.now) })
	slices.SortStableFunc(due, func(a, b *entry) int { return a.due().Compare(b.due()) })
	for _, e := range due {
		l.endDelay(e)
	}
}

// endDelay lets a delayed run join the line, as if it were submitted now.
func (l *line) endDelay(e *entry) {
	last := l.entries[len(l.entries)-1]
	e.Behind, e.Nth = last.place(), last.Nth+1
	slices.SortStableFunc(l.entries, (*entry).compare)
	err := l.applyStrategy(e)
	e.setWait(nil)
	if err != nil {
		e.decide(Failed, storeError(err))
		e.end()
	}
	l.hold()
}

// errNoRun means that a thread must be woken, and has no run to do it.
var errNoRun = errors.New("the thread has no open run")

// fireWake has a paused thread continued, by the run that is parked on it or else by a new one.
func (q *Queue) fireWake(ctx context.Context, due checkpoint.Message) error {
	var wake inbox.Wake
	err := q.fireWith(ctx, due, func(l *line, m checkpoint.Message) error {
		wake = inbox.WakeOf(m)
		return l.wake(m)
	})
	if !errors.Is(err, errNoRun) {
		return err
	}

	s, err := q.newWaker(ctx, due.Thread, wake.Graph)
	if err != nil {
		q.log(slog.LevelWarn, "a thread is due, and this queue cannot continue it", "thread", due.Thread, "error", err)
	}
	return q.fireWith(ctx, due, func(l *line, m checkpoint.Message) error {
		if !errors.Is(l.wake(m), errNoRun) {
			return nil
		}
		l.postpone(m, time.Minute)
		if s != nil {
			l.entries = append(l.entries, new(*s.entry))
			s.store(l)
		}
		return nil
	})
}

// outcomeRetry is how soon a wake is tried again that came between a graph's pause
// and the outcome of its run.
const outcomeRetry = 100 * time.Millisecond

// wake acts on a thread's wake message, or fails with errNoRun. It only postpones the
// message, which the graph replaces when it gets to run. The thread is thus woken
// again if the run is refused, as under a deploy that is then mended.
func (l *line) wake(m checkpoint.Message) error {
	current := l.current()
	if current != nil && current.sleeps() {
		current.setWait(nil)
	}
	switch {
	case len(m.Data) == 0 || l.head.Status != checkpoint.Paused:
		inbox.Drop(&l.batch, m.Key)
	case slices.ContainsFunc(l.unfinished(), func(e *entry) bool { return e.Executing }):
		m.Due = l.now.Add(outcomeRetry)
		inbox.Post(&l.batch, m)
	case l.next() != (turn{}):
		l.postpone(m, time.Minute)
	default:
		return errNoRun
	}
	return nil
}

// newWaker returns the request of a run that wakes a thread, which the named graph has paused.
func (q *Queue) newWaker(ctx context.Context, thread, pausedBy string) (*submission, error) {
	name, err := q.graphOf(ctx, thread, pausedBy)
	if err != nil {
		return nil, err
	}
	s, err := q.newSubmission(ctx, &Request{Graph: name, Input: graph.Wake(), Options: graph.Options{Thread: thread}})
	if err != nil {
		return nil, err
	}
	s.entry.Wakes = true
	return s, nil
}

// wakeRefused reports whether the attempt was to wake its thread, and has failed
// before the graph could begin.
func (x *attempt) wakeRefused(err error) bool {
	wakes := x.run.Wakes && !x.run.Applied || x.run.Slept && x.atRest()
	return wakes && err != nil && !x.wrote.Load() && !isAny(err, context.Canceled, graph.ErrDrained, checkpoint.ErrUnavailable)
}

// deployMends reports whether an error of the attempt's graph could pass with another build.
func (x *attempt) deployMends(err error) bool {
	return x.q.graphs[x.run.Graph] == nil || isAny(err, graph.ErrChanged, checkpoint.ErrNewerFormat)
}

// endRefusedWake finishes deciding a run whose wake was refused. If a deploy could mend
// that, the run is one that the queue has added, and goes without a trace until the
// timer comes again. Otherwise the thread has failed, and is not tried again.
func (l *line) endRefusedWake(e *entry, mendable bool) {
	switch {
	case mendable:
		e.Rollback = true
	case l.head.Status == checkpoint.Paused:
		l.batch.Status = checkpoint.Failed
		inbox.Drop(&l.batch, inbox.WakeKey)
	}
}

// graphOf returns the key in [Config.Graphs] of a thread's graph. That is the graph of
// its newest run. If it has none, it is the only graph, or the only one whose own name
// is pausedBy, unless that is empty.
func (q *Queue) graphOf(ctx context.Context, thread, pausedBy string) (string, error) {
	for e, err := range q.entries(ctx, checkpoint.RunQuery{Thread: thread}) {
		if err != nil && !damaged(err) {
			return "", err
		}
		if err == nil && e.Graph != "" && !e.waitsFor(ForStart) {
			return e.Graph, nil
		}
	}
	var names []string
	for name, g := range q.config.Graphs {
		if pausedBy == "" || g.Name() == pausedBy {
			names = append(names, name)
		}
	}
	if len(names) != 1 {
		return "", fmt.Errorf("thread %q has no queued run, and %d of the queue's graphs could be its own: call its graph directly, or submit a resume", thread, len(names))
	}
	return names[0], nil
}

// Signal is [graph.Graph.Signal] on the thread's graph. If a task is paused for the
// signal, the queue then continues it.
func (q *Queue) Signal(ctx context.Context, thread string, d graph.Delivery) error {
	if q.inbox == nil {
		return q.errNoInbox("a signal")
	}
	if _, err := q.saver.Thread(ctx, thread); err != nil {
		return err
	}
	wake, err := q.inbox.Message(ctx, thread, inbox.WakeKey)
	if err != nil && !isAny(err, checkpoint.ErrNotFound, checkpoint.ErrCorrupt) {
		return err
	}
	name, err := q.graphOf(ctx, thread, inbox.WakeOf(wake).Graph)
	if err != nil {
		return err
	}
	g, err := q.graph(name)
	if err != nil {
		return err
	}
	defer q.Nudge()
	return g.Signal(ctx, thread, d)
}

// Nudge has the queue look now for what a call of package graph has made due, such as the
// report of a task that was edited or deleted. It would otherwise find that within a [Config.Sweep].
func (q *Queue) Nudge() { q.expect(checkpoint.Message{Key: inbox.WakeKey, Due: now()}) }

func (q *Queue) errNoInbox(feature string) error {
	return fmt.Errorf("%s needs a checkpoint.InboxSaver, such as bbolt, PostgreSQL or memory, and this is a %T: %w", feature, q.saver, graph.ErrNoInbox)
}

// sleepOf returns the wait of a run that has reached the given state, if that is paused
// for nothing but times and signals. Otherwise it returns nil.
func sleepOf(snap *graph.Snapshot) *storedWait {
	if snap == nil || snap.Status != checkpoint.Paused || len(snap.Interrupts) > 0 || len(snap.Waits) == 0 {
		return nil
	}
	wait := &storedWait{Reason: ForTime, Until: snap.Due()}
	if slices.ContainsFunc(snap.Waits, func(w graph.Wait) bool { return w.Kind == graph.WaitSignal }) {
		wait.Reason = ForSignal
	}
	return wait
}
