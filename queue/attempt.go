package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// An attempt is one execution of the run whose turn it is on a claimed thread.
type attempt struct {
	q      *Queue
	thread string
	claim  checkpoint.Claim

	// takeover is set if other processes can take the thread from this one.
	takeover bool

	// pass is the attempt's leave to execute beside the others in this process.
	pass *pass

	// run and status are the run and the thread's status as the attempt began.
	run    *entry
	status checkpoint.Status

	// decisionTime is when the graph takes its input to have been given.
	decisionTime time.Time

	// headStart is set if the attempt began before its run was stored.
	headStart *headStart

	// feed has the events that have yet to be stored.
	feed *feed

	// final is the write that finishes the thread's work, while it waits to share
	// the commit of the run's outcome.
	final atomic.Pointer[checkpoint.Batch]

	// released is set if that commit gave up the claim.
	released bool

	// applied is set once the run's input is stored, and wrote once this attempt's
	// graph has tried to store anything.
	applied, wrote atomic.Bool

	// reprievable is set while saving would clear the run of the crashes that are
	// counted against it. Began is then the checkpoint that the attempt began at.
	reprievable atomic.Bool
	began       uint64

	// writeErr is the error of the first write that the attempt gave up on.
	writeErr atomic.Pointer[error]
}

// execute makes the attempt, and reports whether the thread may have another
// run that is ready.
func (x *attempt) execute(ctx context.Context) (more bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	changed := x.q.saver.Watch(ctx, x.thread)

	defer func() { x.pass.leave() }()
	err = guard(func() error {
		err := x.begin(ctx, changed)
		if err != nil || x.run == nil {
			return err
		}
		more, err = x.work(ctx, cancel, changed)
		return err
	})
	if x.run == nil {
		return more, err
	}
	x.q.feeds.close(x.feed)
	if err != nil && !errors.Is(err, errMustQueue) {
		x.disown(context.WithoutCancel(ctx), err)
	}
	return more, err
}

// begin waits until the next run may execute in this process, and starts it. It
// leaves x.run nil if no run is ready.
func (x *attempt) begin(ctx context.Context, changed <-chan struct{}) error {
	if x.headStart != nil {
		return x.beginHeadStart(ctx)
	}
	crashes := 0
	reviewed := false
	for {
		if x.q.drain.Err() != nil {
			return graph.ErrDrained
		}
		x.pass.leave()
		x.pass = x.q.gate.enter(ctx, x.q.drain, crashes, changed)

		var next *entry
		var review bool
		err := x.q.amend(ctx, x.thread, x.claim, func(l *line) error {
			next, x.run = nil, nil
			review = !reviewed && l.uncertain()
			if review {
				return nil
			}
			next = x.takeTurn(l)
			return nil
		})
		switch {
		case err != nil:
			return err
		case review:
			if err := x.q.reviewPause(ctx, x.thread, x.claim); err != nil {
				return err
			}
			reviewed = true
		case next == nil:
			return nil
		case x.run != nil:
			if x.run.Live {
				x.q.feeds.open(x.feed)
			}
			return nil
		default:
			crashes = next.Crashes
		}
	}
}

// takeTurn returns the run whose turn it is, if any. It starts that run too, if
// the attempt's pass is good for it.
func (x *attempt) takeTurn(l *line) *entry {
	t := l.next()
	e := t.run
	if e == nil || x.q.leaves(e) {
		return nil
	}
	l.endDecided()
	if e.Executing {
		e.crashed()
	}
	runsGraph := !e.Cancel && e.CrashesAlone < maxCrashesAlone
	if runsGraph && !x.pass.admits(e.Crashes) {
		return e
	}
	if e.Role != roleResume && !e.Applied {
		l.unhold()
	}
	if t.abandon {
		e.setRole(roleAbandon)
	}
	if slices.ContainsFunc(l.entries, e.overtakes) {
		e.Overtook = true
	}
	// In a cluster the readers are nearly always in other processes.
	e.start(l.head, x.pass.isAlone(), !x.takeover)
	x.take(e, l.head.Status)
	x.decisionTime = l.decisionTime()
	return e
}

// take makes e, which has just been started, the attempt's run.
func (x *attempt) take(e *entry, status checkpoint.Status) {
	x.run = e
	x.status = status
	x.feed = newFeed(e)
	x.applied.Store(e.Applied)
}

// work runs the graph, if the run is still to do so, and stores how that ended.
func (x *attempt) work(ctx context.Context, cancel context.CancelCauseFunc, changed <-chan struct{}) (more bool, err error) {
	replaced, err := x.replaced(context.WithoutCancel(ctx))
	if err != nil {
		return false, err
	}
	var end graph.Event
	switch {
	case replaced:
		return x.finishReplaced(context.WithoutCancel(ctx))
	case x.run.Cancel:
		end.Err = errCancelled
	case x.run.CrashesAlone >= maxCrashesAlone:
		end.Err = fmt.Errorf("the run is crashing its process: it crashed %d times in a row and got no further, "+
			"and %d of those times no other run was executing", x.run.Crashes, x.run.CrashesAlone)
	default:
		x.offerReprieve(ctx)
		end = x.follow(ctx, cancel, changed)
	}

	if x.headStart != nil && !x.headStart.stored() {
		return false, x.headStart.result()
	}

	interrupted := end.Err != nil && (ctx.Err() != nil || cutShort(&end))
	ctx = context.WithoutCancel(ctx)
	failure := x.writeErr.Load()
	if failure != nil {
		_ = x.writeFinal(ctx) // The earlier failure is the one to report.
		return x.finishAfterFailedWrite(ctx, *failure)
	}
	return x.finishWithState(ctx, &end, interrupted)
}

// offerReprieve settles whether saving will clear a suspect in this attempt.
func (x *attempt) offerReprieve(ctx context.Context) {
	if x.run.Crashes == 0 {
		return
	}
	// If the state cannot be read, the graph will report that.
	snap, err := x.q.archive().State(ctx, graph.Options{Thread: x.thread})
	if err == nil {
		x.began = snap.Checkpoint
	}
	x.reprievable.Store(x.run.mayBeReprieved(x.began))
}

// cutShort reports whether a drain or the storage's outage ended the graph. A
// node that returns either error, from some other run or database, has simply failed.
func cutShort(end *graph.Event) bool {
	failure, byNode := errors.AsType[*graph.NodeError](end.Err)
	if byNode && end.State != nil {
		// After ErrChanged the graph still has answers to withdraw.
		withdrawing := errors.Is(failure, graph.ErrChanged) && !errors.Is(failure, checkpoint.ErrUnavailable)
		return withdrawing && errors.Is(end.Err, checkpoint.ErrUnavailable)
	}
	return isAny(end.Err, graph.ErrDrained, checkpoint.ErrUnavailable)
}

// replaced reports whether a direct call of the graph has started other work on
// the thread since the run was suspended. Resuming would then continue that work.
func (x *attempt) replaced(ctx context.Context) (bool, error) {
	if !x.run.Applied || x.run.Checkpoint == 0 {
		return false, nil
	}
	for snap, err := range x.q.archive().History(ctx, graph.Options{Thread: x.thread}) {
		switch {
		case errors.Is(err, checkpoint.ErrUnavailable):
			return false, err
		case err != nil || snap.Checkpoint <= x.run.Checkpoint:
			return false, nil // The graph reports damage when it loads the thread.
		case snap.Source == graph.SourceInput || snap.Source == graph.SourceFork:
			return true, nil
		}
	}
	return false, nil
}

// disown says that an attempt which could not finish did not crash. If this
// cannot be stored either, the run is only suspected a little sooner.
func (x *attempt) disown(ctx context.Context, failure error) {
	ctx, cancel := context.WithTimeout(ctx, recheck)
	defer cancel()
	// The claim may be lost, but a new holder starts a new attempt.
	_ = x.q.amend(ctx, x.thread, nil, func(l *line) error {
		e, err := l.find(x.run.stored.ID)
		if err == nil && e.Outcome == "" && e.Executing && e.Attempt == x.run.Attempt && e.Created.Equal(x.run.Created) {
			e.skipEvents(x.feed.shown() - e.Events)
			e.suspend(nil)
			l.dropWithdrawn(failure)
		}
		return err
	})
}
