package queue

import (
	"context"
	"encoding/json"
	"iter"
	"math"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A Run is one submitted call of a graph.
type Run struct {
	Thread string
	ID     string
	Graph  string
	Status Status
	IfBusy Strategy
	Data   json.RawMessage // Data is [Request.Data].

	Created, Updated time.Time

	// Attempt counts how often it has started executing.
	Attempt int

	// The checkpoints that it has saved, at any depth, have ids above After and up to
	// UpTo. After is set once it has started, and UpTo is the highest number until it ends.
	After, UpTo uint64

	// Overtook is set if it started ahead of an older run, such as one that was delayed or
	// waited behind a pause. If a run has started without that, no older one executes after it.
	Overtook bool

	// Answers lists the interrupts that it answers, by id, until it ends. While
	// it is Pending they are still in the thread's state, but are spoken for.
	Answers []string

	// Joined is the id of the run that has taken this one's input; see [Steer].
	Joined string

	// Waiting says what holds the run up. It is nil if the run is executing
	// freely, has ended, or waits only for its turn.
	Waiting *Wait

	// Err is an [*Error] if it is Failed or Cancelled.
	Err error
}

// A Wait is what holds up a run that has yet to end.
type Wait struct {
	Reason Reason

	// Until is when the run goes on by itself, or zero if it never will.
	Until time.Time

	// Err is the [*Error] behind an outage or a refused write.
	Err error
}

// A Reason says what a run waits for.
type Reason string

// The reasons. Their values are stored.
const (
	// ForPause is that of input behind a pause. A thread whose open runs all
	// have this reason is paused, not busy.
	ForPause Reason = "pause"

	// ForOutage is that of a run whose model or remote agent is unavailable or
	// has limited its rate, or whose graph or build has yet to reach a cluster's workers.
	ForOutage Reason = "outage"

	// ForStorage is that of a run whose writes are refused, as by a full disk.
	ForStorage Reason = "storage"

	// ForTime is that of a run whose tasks all sleep, and ForSignal that of one in
	// which some wait for a signal. Its thread is paused; see [graph.Snapshot.Waits].
	ForTime   Reason = "time"
	ForSignal Reason = "signal"

	// ForStart is that of a run with a [Request.Delay]. It holds up no other.
	ForStart Reason = "start"
)

// Status says how a run stands.
type Status string

// The statuses. The last four are final: a pause is continued by another run.
const (
	Pending   Status = "pending"
	Running   Status = "running" // It is executing, or its process has just died.
	Paused    Status = "paused"
	Done      Status = "done"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
)

// Ended reports whether s is final.
func (s Status) Ended() bool { return s != Pending && s != Running }

// show returns an entry as callers see it.
func (q *Queue) show(e *entry) Run {
	r := e.asStored()
	if r.Status.Ended() {
		return r
	}
	if refusal := q.refusals.latest(r.Thread); refusal != nil {
		r.Waiting = refusal.restore()
	}
	return r
}

// asStored returns the run without what only this process knows of it.
func (e *entry) asStored() Run {
	r := Run{
		Thread: e.stored.Thread, ID: e.stored.ID, Graph: e.Graph, Status: Pending, IfBusy: e.IfBusy,
		Data: e.Data, Created: e.Created, Updated: e.Updated, Attempt: e.Attempt, Answers: e.Answers, Joined: e.Joined,
		Overtook: e.Overtook,
	}
	r.After, r.UpTo = e.span()
	if e.stored.Stage != checkpoint.Open {
		r.Status = e.Outcome
		r.Err = e.Error.restore()
		return r
	}
	if e.Executing || e.Joined != "" {
		r.Status = Running
	}
	if e.Wait != nil {
		r.Waiting = e.Wait.restore()
	}
	return r
}

func (w *storedWait) restore() *Wait {
	return &Wait{Reason: w.Reason, Until: w.Until, Err: w.Error.restore()}
}

// span returns the bounds of the ids of the checkpoints that the run has saved.
func (e *entry) span() (after, upTo uint64) {
	switch {
	case !e.started():
		return e.SeqBefore, 0
	case e.stored.Stage == checkpoint.Open:
		return e.SeqBefore, math.MaxUint64
	}
	return e.SeqBefore, max(e.Checkpoint, e.PartWay)
}

func (q *Queue) entry(ctx context.Context, thread, id string) (*entry, error) {
	stored, err := q.saver.Run(ctx, thread, id)
	if err != nil && !lostItsData(stored, err) {
		return nil, err
	}
	if err != nil && stored.Parked {
		q.wake(ctx, thread) // No sweep reads it, so nothing else would end it.
	}
	return decodeEntry(stored)
}

// entries is like the saver's Runs, but decodes them.
func (q *Queue) entries(ctx context.Context, query checkpoint.RunQuery) iter.Seq2[*entry, error] {
	return func(yield func(*entry, error) bool) {
		for stored, err := range q.saver.Runs(ctx, query) {
			var e *entry
			if err == nil || lostItsData(stored, err) {
				e, err = decodeEntry(stored)
			}
			if !yield(e, err) {
				return
			}
		}
	}
}

// Run returns a run, or [checkpoint.ErrNotFound].
func (q *Queue) Run(ctx context.Context, thread, id string) (Run, error) {
	e, err := q.entry(ctx, thread, id)
	if err != nil {
		return Run{}, err
	}
	return q.show(e), nil
}

// A Query selects runs. The zero Query selects all.
type Query struct {
	Thread string // Thread, if it is set, selects that thread's runs.
	Open   bool   // Open selects those that are Pending or Running.

	// Awake leaves out those that are delayed, or wait for a time or a signal. With
	// Open, their number then adds nothing to the cost.
	Awake bool
}

// Runs yields the runs that match, newest first. One that cannot be read is
// yielded as an error, and the rest follow.
func (q *Queue) Runs(ctx context.Context, match Query) iter.Seq2[Run, error] {
	query := checkpoint.RunQuery{Thread: match.Thread, SkipParked: match.Awake}
	if match.Open {
		query.Stage = checkpoint.Open
	}
	return func(yield func(Run, error) bool) {
		for e, err := range q.entries(ctx, query) {
			var run Run
			if err == nil {
				run = q.show(e)
			}
			if !yield(run, err) {
				return
			}
		}
	}
}
