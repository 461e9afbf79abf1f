package queue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/backoff"
	"github.com/deepgraph-go/deepgraph/internal/cause"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
	"github.com/deepgraph-go/deepgraph/model"
)

var (
	errRollback = errors.New("the run is to be rolled back")
	errReplaced = fmt.Errorf("a direct call of the graph gave the thread other work while the run waited: %w", context.Canceled)
)

// finish stores how the attempt ended. A run that sleeps, that an outage stopped, or
// that was interrupted by anything but a request, gets no outcome and goes back to waiting.
func (x *attempt) finish(ctx context.Context, end *graph.Event, interrupted bool) (more bool, err error) {
	end.Kind = graph.EventEnd
	events, err := x.lastEvents(end)
	if err != nil {
		return false, err
	}
	final := x.final.Load()
	var sleep *storedWait
	if end.Err == nil && x.applied.Load() {
		sleep = sleepOf(end.State)
	}
	// A sleeper that this build cannot wake waits for one that can, as through an outage.
	refusedWake := x.wakeRefused(end.Err)
	mendable := refusedWake && x.deployMends(end.Err)
	unfinished := final == nil && (interrupted || sleep != nil || mendable && x.run.Slept || x.mayPass(end.Err))

	var suspended, releases bool
	var wait *storedWait
	conclude := func(l *line, e *entry) error {
		suspended = unfinished && !e.Cancel
		if final != nil {
			if err := l.write(e, *final); err != nil {
				return err
			}
			l.head.Status = final.Status
		}
		switch {
		case e.Rollback:
			return errRollback
		case !e.Executing: // An earlier try was applied.
		case suspended && sleep != nil:
			e.record(events.rest...)
			e.sleep(end.State, sleep)
		case suspended:
			e.record(events.rest...)
			e.postpone(end, interrupted)
		default:
			l.decide(e, end, unfinished, events)
			if refusedWake && !e.Cancel {
				l.endRefusedWake(e, mendable)
			}
		}
		wait = e.Wait
		more = l.next().run != nil || l.unreadable != nil
		releases = l.canRelease && !more && e.changed
		if releases {
			l.releases = true
			l.endDecided()
			l.hold()
		}
		return nil
	}
	err = x.persist(ctx, func() error { return x.amend(ctx, conclude) })
	if err == nil {
		x.released = releases
	}
	if x.released && final != nil && end.Err == nil {
		x.feed.finished(end, x.run.Attempt)
	}
	if err != nil && final != nil && permanent(err) {
		return x.finishApart(ctx, end)
	}
	if errors.Is(err, errRollback) {
		refusal := x.undo(ctx)
		if !errors.Is(refusal, checkpoint.ErrNotFound) && !damaged(refusal) {
			return x.finishRolledBack(ctx, refusal)
		}
		return x.finishNotRolledBack(ctx, end, events, refusal)
	}
	switch {
	case err == nil && mendable:
		x.q.log(slog.LevelWarn, "a thread is due, and this build cannot continue it", "thread", x.thread, "error", end.Err)
	case err != nil || !suspended || sleep != nil:
		return more, err
	case !interrupted && wait != nil:
		x.q.log(slog.LevelWarn, "a run met an outage, and will be tried again",
			"thread", x.thread, "run", x.run.stored.ID, "at", wait.Until, "error", end.Err)
	case interrupted && !x.pass.evicted(end.Err):
		return false, end.Err
	}
	return more, nil
}

// finishApart is finish for when the graph's final write cannot share the commit of
// the outcome. If that write is refused by itself too, the run fails with its error.
func (x *attempt) finishApart(ctx context.Context, end *graph.Event) (more bool, err error) {
	err = x.writeFinal(ctx)
	if err == nil {
		return x.finish(ctx, end, false)
	}
	return x.finishAfterFailedWrite(ctx, err)
}

// finishAfterFailedWrite fails the run if another attempt would meet the same error.
func (x *attempt) finishAfterFailedWrite(ctx context.Context, failure error) (more bool, err error) {
	if !permanent(failure) {
		return false, failure
	}
	// The graph's own snapshot may show work that was never stored.
	return x.finishWithState(ctx, &graph.Event{Err: failure}, false)
}

// finishWithState is finish for an end that may lack its state, though the run has
// got somewhere. If that cannot be read either, the run's own error is reported.
func (x *attempt) finishWithState(ctx context.Context, end *graph.Event, interrupted bool) (more bool, err error) {
	if end.State == nil && x.applied.Load() {
		end.State, err = x.q.archive().State(ctx, graph.Options{Thread: x.thread})
		if errors.Is(err, checkpoint.ErrUnavailable) {
			return false, err
		}
	}
	return x.finish(ctx, end, interrupted)
}

// lastEvents are what is left to store as an attempt ends: the rest of its feed,
// and the last event, which only a run with an outcome gets.
type lastEvents struct{ rest, last []eventBatch }

func (x *attempt) lastEvents(end *graph.Event) (events lastEvents, err error) {
	unsaved := x.feed.all()
	events.rest, err = encodeEvents(unsaved)
	if err != nil {
		events.rest = blankEvents(len(unsaved))
		end.Err = err
	}
	// A run that never began has no events, not even the last.
	if len(unsaved) == 0 && end.State == nil {
		return events, nil
	}
	events.last, err = encodeEvents([]*storedEvent{storeEvent(end, x.run.Attempt)})
	return events, err
}

// maxGraphTries bounds the search for a worker that has a run's graph, in a build that is new enough. The tries
// take about a quarter of an hour, which lets a deploy reach the workers.
const maxGraphTries = 10

// mayPass reports whether the run should be tried again later after err.
func (x *attempt) mayPass(err error) bool {
	_, hasGraph := x.q.graphs[x.run.Graph]
	if !hasGraph && errors.Is(err, checkpoint.ErrNotFound) {
		return x.takeover && x.run.Outages < maxGraphTries
	}
	if _, byNode := errors.AsType[*graph.NodeError](err); errors.Is(err, graph.ErrNewerBuild) && !byNode {
		return x.takeover && x.run.Outages < maxGraphTries // The call was refused, so it has changed nothing.
	}
	// Changed code may have withdrawn the run's answers, which someone must hear of.
	return graph.IsOutage(err) && !errors.Is(err, graph.ErrChanged)
}

// outageRetry spaces a run's attempts during an outage.
var outageRetry = backoff.Policy{Initial: 2 * time.Second, Max: 5 * time.Minute, Jitter: 0.25}

// maxRetryAfter bounds the wait that a provider can ask for.
const maxRetryAfter = 24 * time.Hour

// postpone suspends a run whose graph ended as given. After an outage it sets the
// time of the next attempt, which is further off for each that got no further.
func (e *entry) postpone(end *graph.Event, interrupted bool) {
	if end.State != nil {
		calls := end.State.ThreadUsage.Total().Calls
		if end.State.Checkpoint != e.Checkpoint || calls != e.ModelCalls {
			e.Outages = 0
		}
		e.Checkpoint = end.State.Checkpoint
		e.ModelCalls = calls
	}
	if interrupted {
		e.suspend(nil)
		return
	}
	e.noticeInterrupts(end.State)
	e.Outages++
	delay := outageRetry.Delay(e.Outages)
	for _, link := range cause.Chain(end.Err) {
		if failure, ok := link.(*model.Error); ok { //nolint:errorlint // Each of several providers may have asked.
			delay = max(delay, min(failure.RetryAfter, maxRetryAfter))
		}
	}
	e.suspend(&storedWait{Reason: ForOutage, Until: now().Add(delay), Error: storeError(end.Err)})
}

// decide gives an outcome to a run whose graph ended as given. If the work is
// unfinished, that is because the run was cancelled.
func (l *line) decide(e *entry, end *graph.Event, unfinished bool, events lastEvents) {
	e.record(events.rest...)
	e.record(events.last...)
	switch {
	case unfinished || e.Cancel && errors.Is(end.Err, context.Canceled):
		e.decide(Cancelled, storeError(errCancelled))
	case end.Err != nil:
		e.decide(Failed, storeError(end.Err))
		e.GaveBack = gaveBack(end)
	case end.State.Status == checkpoint.Paused:
		e.decide(Paused, nil)
		e.Quiet = sleepOf(end.State) != nil
	default:
		e.decide(Done, nil)
	}
	if end.State != nil {
		e.Checkpoint = end.State.Checkpoint
		e.PartWay = partWay(end.State)
	}
	if !e.Applied {
		return
	}
	if l.head.Status == checkpoint.Running { // A dead process could not change it.
		l.batch.Status = threadStatus[e.Outcome]
	}
	if e.Outcome == Cancelled && sleepOf(end.State) != nil {
		l.batch.Status = checkpoint.Stopped
		inbox.Drop(&l.batch, inbox.WakeKey)
	}
	// The runs whose work this one took over end with it, as do those that joined any of them.
	for _, other := range l.unfinished() {
		if other.Rollback || !other.Applied && other.Joined == "" {
			continue
		}
		other.Checkpoint = e.Checkpoint
		other.PartWay = e.PartWay
		other.GaveBack = e.GaveBack
		if other.Applied {
			other.record(events.last...)
		}
		other.decide(e.Outcome, e.Error)
	}
}

// gaveBack reports whether a graph that failed as given has only given an answer back.
func gaveBack(end *graph.Event) bool {
	asks := end.State != nil && end.State.Status == checkpoint.Paused && len(end.State.Interrupts) > 0
	return asks && isAny(end.Err, graph.ErrAnswerType, graph.ErrChanged)
}

// leftPaused reports whether a run has ended with its work paused. One that gave an
// answer back has failed only so that whoever answered hears why.
func (e *entry) leftPaused() bool { return e.Outcome == Paused || e.Outcome == Failed && e.GaveBack }

// undo removes what the run has saved. It can be repeated, so a crash before
// the run itself is removed does no harm.
func (x *attempt) undo(ctx context.Context) error {
	if !x.applied.Load() {
		return nil
	}
	before := checkpoint.Thread{ID: x.thread, Seq: x.run.SeqBefore, Status: x.run.StatusBefore}
	defer x.q.Nudge() // The thread may have waited for a time or a signal before.
	return x.q.archive().Rollback(ctx, before, x.claim)
}

// finishRolledBack removes a run, unless undoing its work has failed.
func (x *attempt) finishRolledBack(ctx context.Context, undoErr error) (more bool, err error) {
	if undoErr != nil {
		return false, undoErr
	}
	return true, x.amend(ctx, func(l *line, e *entry) error {
		e.decide(Cancelled, nil)
		for _, other := range l.unfinished() {
			if other.Joined == e.stored.ID {
				other.stop(true)
			}
		}
		return nil
	})
}

// finishNotRolledBack cancels a run whose work can never be undone.
func (x *attempt) finishNotRolledBack(ctx context.Context, end *graph.Event, events lastEvents, refusal error) (more bool, err error) {
	// The refusal is not wrapped, since ErrNotFound would say that the run is gone.
	why := fmt.Errorf("%w, but could not be rolled back: %s", errCancelled, refusal.Error())
	return true, x.amend(ctx, func(l *line, e *entry) error {
		e.Rollback = false
		l.decide(e, end, true, events)
		e.decide(Cancelled, storeError(why))
		return nil
	})
}

// finishReplaced cancels a run whose thread has moved on to other work. That
// work is not the run's to roll back.
func (x *attempt) finishReplaced(ctx context.Context) (more bool, err error) {
	return true, x.amend(ctx, func(_ *line, e *entry) error {
		e.Rollback = false
		e.decide(Cancelled, storeError(errReplaced))
		return nil
	})
}
