package threads

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
)

// A Pending is a time or a signal that a thread waits for.
type Pending = wire.Pending

// PendingStart is the kind of a delayed run's wait.
const PendingStart = wire.PendingStart

// Sleeps reports whether a run is parked until a time or a signal.
func Sleeps(run queue.Run) bool {
	return waitsFor(run, queue.ForTime) || waitsFor(run, queue.ForSignal)
}

func waitsFor(run queue.Run, reason queue.Reason) bool {
	return run.Waiting != nil && run.Waiting.Reason == reason
}

// allOpen returns the thread's unfinished runs, with the parked ones that a list leaves out.
func (t *Thread) allOpen(ctx context.Context) ([]queue.Run, error) {
	if !t.listed {
		return t.Open, nil
	}
	return t.service.collect(ctx, queue.Query{Thread: t.Head.ID, Open: true})
}

// sleeper returns the run that is parked on the thread's pause, or the zero Run.
func (t *Thread) sleeper(ctx context.Context) (queue.Run, error) {
	if t.Status != checkpoint.Paused {
		return queue.Run{}, nil
	}
	open, err := t.allOpen(ctx)
	i := slices.IndexFunc(open, Sleeps)
	if i < 0 {
		return queue.Run{}, err
	}
	return open[i], nil
}

// TaskWaits returns the times and signals that a snapshot, which may be nil, is
// paused for. Work that has stopped or failed has none, since nothing will wake it.
func TaskWaits(snap *graph.Snapshot) []Pending {
	if snap == nil || snap.Status == checkpoint.Stopped || snap.Status == checkpoint.Failed {
		return nil
	}
	var waits []Pending
	for _, w := range snap.Waits {
		waits = append(waits, Pending{Kind: string(w.Kind), Key: w.Key, Node: w.Node, Namespace: w.Namespace, Until: w.Until.UTC()})
	}
	return waits
}

// Waits returns what the thread waits for, apart from answers: the waits of its
// tasks, and then its delayed runs. Root is its newest state, which may be nil.
func (t *Thread) Waits(ctx context.Context, root *graph.Snapshot) ([]Pending, error) {
	delays, err := t.delays(ctx)
	return append(TaskWaits(root), delays...), err
}

// delays returns the waits of the thread's delayed runs, oldest first.
func (t *Thread) delays(ctx context.Context) (waits []Pending, err error) {
	if t.service.queue == nil {
		return t.storedDelays(ctx)
	}
	open, err := t.allOpen(ctx)
	for _, run := range slices.Backward(open) {
		if waitsFor(run, queue.ForStart) {
			waits = append(waits, Pending{Kind: PendingStart, Key: run.ID, Until: run.Waiting.Until.UTC()})
		}
	}
	return waits, err
}

// storedDelays is delays with no queue to decode the runs. Of those that are parked, only
// the delayed ones have timers.
func (t *Thread) storedDelays(ctx context.Context) (waits []Pending, err error) {
	saver, hasInbox := t.service.archive.Saver.(checkpoint.InboxSaver)
	if !hasInbox {
		return nil, nil
	}
	for run, err := range saver.Runs(ctx, checkpoint.RunQuery{Thread: t.Head.ID, Stage: checkpoint.Open}) {
		var timer checkpoint.Message
		if err == nil && run.Parked {
			timer, err = saver.Message(ctx, t.Head.ID, inbox.TimerPrefix+run.ID)
		}
		if err != nil && !errors.Is(err, checkpoint.ErrNotFound) && !IsDamage(err) {
			return nil, err
		}
		if err == nil && !timer.Due.IsZero() {
			waits = append(waits, Pending{Kind: PendingStart, Key: run.ID, Until: timer.Due})
		}
	}
	slices.Reverse(waits)
	return waits, nil
}

// AwaitsPerson reports whether an approval or an agent's question waits in the thread.
func (t *Thread) AwaitsPerson(ctx context.Context) (bool, error) {
	if !slices.Contains(unfinished, t.Head.Status) {
		return false, nil
	}
	snap, err := t.State(ctx, "")
	return len(agent.Approvals(snap))+len(agent.Questions(snap)) > 0, err
}

// Overdue reports whether a deadline, which may be zero for none, has come.
func Overdue(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

// Answered reports whether a queued run carries an answer to an interrupt.
func (t *Thread) Answered(id string) bool {
	return slices.ContainsFunc(t.Open, func(run queue.Run) bool { return slices.Contains(run.Answers, id) })
}

// CheckExpired refuses an answer to any of the given interrupts that has expired,
// with [ErrStale] and [graph.ErrExpired]. It tells why an answer was stale.
func (t *Thread) CheckExpired(ctx context.Context, root *graph.Snapshot, ids ...string) error {
	for d, err := range t.RecentDecisions(ctx, root) {
		if err != nil {
			return err
		}
		names := func(id string) bool { return wire.Stem(id) == wire.Stem(d.ID) } // It may be the id of a group.
		if d.Stage == StageExpired && slices.ContainsFunc(ids, names) {
			return errExpired(d.ID, d.Deadline)
		}
	}
	return nil
}

func errExpired(id string, deadline time.Time) error {
	return stale("interrupt %s %w at %s, so it takes no answer", id, graph.ErrExpired, timestamp(deadline))
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Delay says in a sentence what holds up a run, or returns "" if nothing does.
func Delay(run queue.Run) string {
	wait := run.Waiting
	if wait == nil {
		return ""
	}
	switch wait.Reason {
	case queue.ForPause:
		return "this input waits until the thread's pause is over"
	case queue.ForOutage:
		return fmt.Sprintf("the run is waiting out an outage, and tries again at %s: %v", timestamp(wait.Until), wait.Err)
	case queue.ForStart:
		return "the run starts at " + timestamp(wait.Until)
	case queue.ForTime:
		return "the run sleeps until " + timestamp(wait.Until)
	case queue.ForSignal:
		if wait.Until.IsZero() {
			return "the run waits for a signal"
		}
		return "the run waits for a signal, or until " + timestamp(wait.Until)
	}
	return fmt.Sprintf("the run waits until it can be saved: %v", wait.Err)
}

// Signal sends a signal to the thread. See [queue.Queue.Signal].
func (t *Thread) Signal(ctx context.Context, d graph.Delivery) error {
	if err := t.service.checkControls(ctx, t.Head.ID); err != nil {
		return err
	}
	name, err := t.GraphName(ctx)
	if err != nil {
		return err
	}
	g := t.service.graphs[name]
	if g == nil {
		return invalid("thread %q has no graph here: set graph_id in its metadata to one of %q", t.Head.ID, t.service.GraphNames())
	}
	if err := t.service.permitSignal(ctx, d.Signal); err != nil {
		return err
	}
	if t.Status != checkpoint.Paused && t.Status != checkpoint.Running {
		// There is nothing to wake, and perhaps no run from which the queue could tell the graph.
		return g.Signal(ctx, t.Head.ID, d)
	}
	return t.service.queue.Signal(ctx, t.Head.ID, d)
}
