package graph

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// This file has the two state machines.
//
// A task is changed only by [task.moveTo]:
//
//	pending ──▶ running ──▶ done ──▶ failed   the step cannot commit its writes
//	              │ ├─────▶ paused            until a later call brings an answer, a signal or its time
//	              │ └─────▶ failed ──▶ running   a retry, the error handler or a resume
//	              │           ├────▶ paused    a retry's long wait
//	              ▼           ▼
//	           pending     pending            cancelled or drained, or the storage failed
//
// A run's status is the thread's. It is running from the first write of a call.
// [statusOf] gives the status that the call ends with. A checkpoint at which the
// run will rest (the last, a breakpoint, an edit) is stored together with that
// status, so a kill cannot part the two; see the recorder's addCommit.

// A taskStatus says how a task of the current step stands.
type taskStatus uint8

const (
	pending taskStatus = iota
	running
	paused
	failed
	done
)

// nextStatuses lists where a task may go from each status.
var nextStatuses = [...][]taskStatus{
	pending: {running},
	running: {done, failed, paused, pending},
	paused:  nil,
	failed:  {running, pending, paused},
	done:    {failed},
}

// storedStatuses gives the status under which a task that has ended is saved.
var storedStatuses = [...]record.Status{pending: record.Pending, paused: record.Paused, failed: record.Failed, done: record.Done}

// A task is one target of the current step, across its attempts. Each attempt
// hands its node a new [Task].
type task struct {
	status taskStatus
	err    error // err is why the task failed or stopped.

	// outcome is that of the latest attempt. It counts only if the task is done.
	outcome planner.Outcome

	memo *memo // memo is nil until an attempt has something to remember.

	// stored is set in place of the memo for a task that was restored as waiting. It
	// cannot run in this call, and a step may have thousands.
	stored *record.TaskState
}

// reset makes k a new task. It keeps the memory of the outcome.
func (k *task) reset() {
	k.status = pending
	k.err = nil
	k.memo = nil
	k.stored = nil
}

// restoredTask returns a task as it was saved. One that paused is pending again
// unless it is still waiting.
func restoredTask(saved *record.TaskState, outcome *planner.Outcome, waiting bool) task {
	if waiting {
		return task{status: paused, stored: saved}
	}
	k := task{memo: restoreMemo(saved)}
	switch {
	case outcome != nil:
		k.status = done
		k.outcome = *outcome
	case saved.Status == record.Failed:
		k.status = failed
		k.err = errors.New(saved.Error)
	}
	return k
}

// moveTo changes the task's status, for the reason err.
func (k *task) moveTo(status taskStatus, err error) {
	if !slices.Contains(nextStatuses[k.status], status) {
		panic(fmt.Sprintf("deepgraph: a task cannot go from status %d to %d", k.status, status))
	}
	k.status = status
	k.err = err
}

// runnable reports whether the step should run the task.
func (k *task) runnable() bool { return k.status == pending || k.status == failed }

// result returns the task's outcome if it is done, and otherwise nil.
func (k *task) result() *planner.Outcome {
	if k.status != done {
		return nil
	}
	return &k.outcome
}

// statusOf returns the status of a run whose loop has returned err.
func statusOf(ctx context.Context, err error) checkpoint.Status {
	switch {
	case err == nil:
		return checkpoint.Done
	case isExactly(err, ErrPaused):
		return checkpoint.Paused
	case isExactly(err, ErrDrained), ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return checkpoint.Stopped
	}
	return checkpoint.Failed
}
