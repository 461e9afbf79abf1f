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
	"github.com/deepgraph-go/deepgraph/model"
)

var (
	errRollback = errors.New("the run is to be rolled back")
	errReplaced = fmt.Errorf("a direct call of the graph gave the thread other work while the run waited: %w", context.Canceled)
)

// finish stores how the attempt ended. A run that an outage stopped, or that was
// interrupted by anything but a request, gets no outcome and goes back to waiting.
func (x *attempt) finish(ctx context.Context, end *graph.Event, interrupted bool) (more bool, err error) {
	end.Kind = graph.EventEnd
	rest, err := encodeEvents(x.unsaved)
	if err != nil {
		x.unsaved, end.Err, interrupted = nil, err, false
	}
	// A run that never began has no events, not even the last.
	var all, last eventBatch
	if len(x.unsaved) > 0 || end.State != nil {
		stored := storeEvent(end, x.run.Attempt)
		all, err = encodeEvents(append(x.unsaved, stored))
		if err != nil {
			return false, err
		}
		last, _ = encodeEvents([]storedEvent{stored}) // It has just been encoded with the rest.
	}

	unfinished := interrupted || x.mayPass(end.Err)
	var suspended bool
	var wait *storedWait
	conclude := func(l *line, e *entry) error {
		suspended = unfinished && !e.Cancel
		switch {
		case e.Rollback:
			return errRollback
		case !e.Executing: // An earlier try was applied.
		case suspended:
			e.record(rest)
			e.postpone(end, interrupted)
		default:
			e.record(all)
			l.decide(e, end, unfinished, last)
		}
		wait = e.Wait
		more = l.next().run != nil || l.unreadable != nil
		return nil
	}
	write := func() error { return x.persist(ctx, func() error { return x.amend(ctx, conclude) }) }

	err = write()
	if errors.Is(err, errRollback) {
		refusal := x.undo(ctx)
		if !errors.Is(refusal, checkpoint.ErrNotFound) && !damaged(refusal) {
			return x.finishRolledBack(ctx, refusal)
		}
		return x.finishNotRolledBack(ctx, end, all, last, refusal)
	}
	switch {
	case err != nil || !suspended:
		return more, err
	case !interrupted && wait != nil:
		x.q.log(slog.LevelWarn, "a run met an outage, and will be tried again",
			"thread", x.thread, "run", x.run.stored.ID, "at", wait.Until, "error", end.Err)
	case interrupted && !x.pass.evicted(end.Err):
		return false, end.Err
	}
	return more, nil
}

// maxGraphTries bounds the search for a worker that has a run's graph. The tries
// take about a quarter of an hour, which lets a deploy reach the workers.
const maxGraphTries = 10

// mayPass reports whether the run should be tried again later after err.
func (x *attempt) mayPass(err error) bool {
	_, hasGraph := x.q.config.Graphs[x.run.Graph]
	if !hasGraph && errors.Is(err, checkpoint.ErrNotFound) {
		return x.takeover && x.run.Outages < maxGraphTries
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
	e.Outages++
	delay := outageRetry.Delay(e.Outages)
	for _, cause := range chain(end.Err) {
		if failure, ok := cause.(*model.Error); ok { //nolint:errorlint // Each of several providers may have asked.
			delay = max(delay, min(failure.RetryAfter, maxRetryAfter))
		}
	}
	e.suspend(&storedWait{Reason: ForOutage, Until: now().Add(delay), Error: storeError(end.Err)})
}

// decide gives an outcome to a run whose graph ended as given. If the work is
// unfinished, that is because the run was cancelled.
func (l *line) decide(e *entry, end *graph.Event, unfinished bool, last eventBatch) {
	switch {
	case unfinished || e.Cancel && errors.Is(end.Err, context.Canceled):
		e.decide(Cancelled, storeError(errCancelled))
	case end.Err != nil:
		e.decide(Failed, storeError(end.Err))
	case end.State.Status == checkpoint.Paused:
		e.decide(Paused, nil)
	default:
		e.decide(Done, nil)
	}
	if end.State != nil {
		e.Checkpoint = end.State.Checkpoint
	}
	if !e.Applied {
		return
	}
	if l.head.Status == checkpoint.Running { // A dead process could not change it.
		l.batch.Status = threadStatus[e.Outcome]
	}
	// The runs whose work this one took over end with it.
	for _, earlier := range l.unfinished() {
		if earlier.Applied && !earlier.Rollback {
			earlier.Checkpoint = e.Checkpoint
			earlier.record(last)
			earlier.decide(e.Outcome, e.Error)
		}
	}
}

// undo removes what the run has saved. It can be repeated, so a crash before
// the run itself is removed does no harm.
func (x *attempt) undo(ctx context.Context) error {
	if !x.applied.Load() {
		return nil
	}
	before := checkpoint.Thread{ID: x.thread, Seq: x.run.SeqBefore, Status: x.run.StatusBefore}
	return x.q.archive().Rollback(ctx, before, x.claim)
}

// finishRolledBack removes a run, unless undoing its work has failed.
func (x *attempt) finishRolledBack(ctx context.Context, undoErr error) (more bool, err error) {
	if undoErr != nil {
		return false, undoErr
	}
	return true, x.amend(ctx, func(_ *line, e *entry) error {
		e.decide(Cancelled, nil)
		return nil
	})
}

// finishNotRolledBack cancels a run whose work can never be undone.
func (x *attempt) finishNotRolledBack(ctx context.Context, end *graph.Event, all, last eventBatch, refusal error) (more bool, err error) {
	// The refusal is not wrapped, since ErrNotFound would say that the run is gone.
	why := fmt.Errorf("%w, but could not be rolled back: %s", errCancelled, refusal.Error())
	return true, x.amend(ctx, func(l *line, e *entry) error {
		e.Rollback = false
		e.record(all)
		l.decide(e, end, true, last)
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
