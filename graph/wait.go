package graph

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// A Wait is a task's pause for a time or a signal. Unlike an [Interrupt], it takes no answer.
type Wait struct {
	Kind      WaitKind
	Namespace string // Namespace is that of the run that waits.
	Node      string

	// Key is that of a sleep, or the name of a signal.
	Key string

	// Until is when the wait ends. It is zero for a signal with no timeout.
	Until time.Time
}

// A WaitKind says what a task waits for.
type WaitKind string

// The kinds of wait.
const (
	WaitSleep  WaitKind = "sleep"  // The task has called [Sleep] or [SleepUntil].
	WaitSignal WaitKind = "signal" // The task waits for a [Signal].
	WaitRetry  WaitKind = "retry"  // The task has failed, and its [Retry] has a long wait.
)

var waitKinds = map[record.NoteKind]WaitKind{record.Sleep: WaitSleep, record.SignalWait: WaitSignal, record.RetryWait: WaitRetry}

// waitsOf returns those of stored tasks.
func waitsOf(tasks []*record.Unfinished) []Wait {
	var all []Wait
	for _, task := range tasks {
		for n := range task.Awaited() {
			if n.Kind != record.Question {
				all = append(all, Wait{Kind: waitKinds[n.Kind], Namespace: task.Namespace, Node: task.Target.Node, Key: n.Key, Until: n.Due()})
			}
		}
	}
	return all
}

// Due returns the earliest time at which one of the snapshot's waits ends, or one of
// its interrupts expires. A [Resume] from then on has something to run. It returns
// the zero time if there is none.
func (s *Snapshot) Due() time.Time {
	var due time.Time
	for _, w := range s.Waits {
		due = earlier(due, w.Until)
	}
	for i := range s.Interrupts {
		due = earlier(due, s.Interrupts[i].Deadline)
	}
	return due
}

// earlier returns the earlier of two times, of which zero means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// checkInbox returns why a thread in saver, which may be nil, has no inbox.
func checkInbox(saver checkpoint.Saver) error {
	if saver == nil {
		return ErrNoCheckpointer
	}
	if _, ok := saver.(checkpoint.InboxSaver); !ok {
		return fmt.Errorf("%w: it is a %T, and must be a checkpoint.InboxSaver, as bbolt, PostgreSQL and memory are", ErrNoInbox, saver)
	}
	return nil
}

// checkInboxNeeds returns an error if the graph is known to need what saver lacks.
func (g *Graph) checkInboxNeeds(saver checkpoint.Saver) error {
	var feature string
	switch {
	case len(g.signals) > 0:
		feature = "signals"
	case g.config.NeedsInbox:
		feature = "sleeps or deadlines"
	default:
		return nil
	}
	if err := checkInbox(saver); err != nil {
		return fmt.Errorf("it has %s: %w", feature, err)
	}
	return nil
}

// wakeOf returns the message that tells a queue when some of the unfinished tasks
// can go on, or nil if only an answer can bring that about. The graph's name may be empty.
// Reopened has the ids of answered questions that are about to wait again.
func wakeOf(graph string, tasks []*record.Unfinished, reopened map[string]bool) *checkpoint.Message {
	wake := inbox.Wake{Graph: graph}
	var due time.Time
	for _, task := range tasks {
		for i := range task.Notes {
			if n := &task.Notes[i]; reopened[n.ID] {
				due = earlier(due, n.Due())
			}
		}
		for n := range task.Awaited() {
			due = earlier(due, n.Due())
			if n.Kind == record.SignalWait && !wake.Awaits(n.Key) {
				wake.Signals = append(wake.Signals, n.Key)
			}
		}
	}
	if due.IsZero() && wake.Signals == nil {
		return nil
	}
	return new(wake.Message(due))
}

// asleep reports whether a paused thread's unfinished tasks wait only for times and
// signals. One that waits for nothing, and has no child that does, is at a breakpoint.
func asleep(tasks []*record.Unfinished) bool {
	for i, task := range tasks {
		waits := i+1 < len(tasks) && tasks[i+1].Caller == task
		for n := range task.Awaited() {
			if n.Kind == record.Question {
				return false
			}
			waits = true
		}
		if !waits {
			return false
		}
	}
	return len(tasks) > 0
}

// savePause stores that the thread is paused with the given tasks, and when it is to wake.
func (s *session) savePause(ctx context.Context, tasks []*record.Unfinished) error {
	m := wakeOf(s.graph.Name(), tasks, nil)
	s.thread.Pause(asleep(tasks))
	s.thread.SetWake(m)
	if err := s.thread.Close(); err != nil || m == nil {
		return err
	}

	// A signal that is sent from now on finds the message, and makes it due. This
	// looks for those that have come since their tasks looked.
	wake := inbox.WakeOf(*m)
	for _, name := range wake.Signals {
		signal, err := s.thread.ReserveSignal(ctx, s.graph.signalNames(name), time.Time{})
		if err != nil {
			return err
		}
		if signal != nil {
			s.thread.SetWake(new(wake.Message(inbox.Now())))
			return s.thread.Close()
		}
	}
	return nil
}

// restoreInbox adds to a rollback the signals that the undone work has taken, and the
// wake message that the thread had when its head was to. It also says whether the thread was asleep.
func restoreInbox(ctx context.Context, thread *record.Thread, to checkpoint.Thread, batch *checkpoint.Batch) error {
	saver, ok := thread.Saver.(checkpoint.InboxSaver)
	if !ok {
		return nil
	}
	_, err := saver.Message(ctx, thread.ID, inbox.WakeKey)
	if !errors.Is(err, checkpoint.ErrNotFound) {
		inbox.Post(batch, inbox.PauseEnded())
	}
	signals, err := thread.SignalsTakenSince(ctx, to.Seq)
	batch.Post = append(batch.Post, signals...)
	if err != nil || to.Status != checkpoint.Paused {
		return err
	}
	_, tasks, err := newestStep(ctx, &record.Thread{Saver: thread.Saver, ID: thread.ID, UpTo: to.Seq})
	if err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
		return err
	}
	batch.Asleep = asleep(tasks)
	m := wakeOf("", tasks, nil)
	if m == nil {
		return nil
	}
	if slices.ContainsFunc(waitsOf(tasks), func(w Wait) bool { return w.Kind == WaitSignal }) {
		m = new(inbox.WakeOf(*m).Message(inbox.Now())) // One may have come since.
	}
	inbox.Post(batch, *m)
	return nil
}
