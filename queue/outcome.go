package queue

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

var errRollback = errors.New("the run is to be rolled back")

// finish stores the run's outcome. A run that was interrupted by anything but
// a request has none, and goes back to waiting.
func (x *attempt) finish(ctx context.Context, end *graph.Event, interrupted bool) (more bool, err error) {
	end.Kind = graph.EventEnd
	if len(x.unsaved) > 0 || end.State != nil {
		x.unsaved = append(x.unsaved, storeEvent(end, x.run.Attempt))
	}
	data, err := json.Marshal(x.unsaved)
	if err != nil {
		return false, err
	}
	waits := false
	err = x.amend(ctx, func(e *entry, agenda checkpoint.Agenda, a *checkpoint.Amendment) error {
		if e.Rollback {
			return errRollback
		}
		e.record(data, len(x.unsaved), a)
		if waits = interrupted && !e.Cancel; waits {
			e.Executing = false
			e.put(a)
			return nil
		}
		e.decide(end, interrupted)
		if e.Applied && agenda.Head.Status == checkpoint.Running {
			a.Batch.Status = threadStatus[e.Outcome] // which a dead process could not store
		}
		more = e.conclude(agenda, a)
		return nil
	})
	switch {
	case errors.Is(err, errRollback):
		return x.rollback(ctx)
	case err == nil && waits:
		return false, end.Err
	}
	return more, err
}

// decide sets the outcome of a run that ended as given.
func (e *entry) decide(end *graph.Event, interrupted bool) {
	if end.State != nil {
		e.Checkpoint = end.State.Checkpoint
	}
	switch {
	case interrupted || e.Cancel && errors.Is(end.Err, context.Canceled):
		e.Outcome, e.Error = Cancelled, keep(errCancelled)
	case end.Err != nil:
		e.Outcome, e.Error = Failed, keep(end.Err)
	case end.State.Status == checkpoint.Paused:
		e.Outcome = Paused
	default:
		e.Outcome = Done
	}
}

// conclude adds the run's outcome to an amendment, and reports whether more
// runs wait. If none does, the run stays open until the claim is released.
func (e *entry) conclude(agenda checkpoint.Agenda, a *checkpoint.Amendment) (more bool) {
	if more = len(agenda.Open) > 1; more {
		e.end(a)
	} else {
		e.put(a)
	}
	return more
}

// rollback can be repeated, so a crash between its two writes does no harm.
func (x *attempt) rollback(ctx context.Context) (more bool, err error) {
	if x.applied() {
		before := checkpoint.Thread{ID: x.thread, Seq: x.run.SeqBefore, Status: x.run.StatusBefore}
		if err := (graph.Archive{Saver: x.q.saver}).Rollback(ctx, before, x.claim); err != nil {
			return false, err
		}
	}
	err = x.amend(ctx, func(e *entry, agenda checkpoint.Agenda, a *checkpoint.Amendment) error {
		e.Outcome = Cancelled
		more = e.conclude(agenda, a)
		return nil
	})
	return more, err
}
