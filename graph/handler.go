package graph

import (
	"context"
	"errors"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
	"github.com/deepgraph-go/deepgraph/model"
)

// This file runs [NodeOptions.OnError], and keeps the failure that it handles.

// resumableCauses are the causes that a saved failure keeps, with their stored names.
var resumableCauses = []struct {
	name string
	err  error
}{
	{"unavailable", model.ErrUnavailable},
	{"rate_limit", model.ErrRateLimit},
	{"auth", model.ErrAuth},
	{"budget", ErrBudget},
}

// handleFailure saves a task's failure, and then runs its node's error handler.
func (r *run) handleFailure(ctx context.Context, i int) {
	k := &r.tasks[i]
	if k.memo == nil {
		k.memo = new(memo)
	}
	k.memo.failure = k.err
	note := record.Note{Kind: record.Failure, Data: []byte(recorder.ErrorText(k.err))}
	for _, cause := range resumableCauses {
		if errors.Is(k.err, cause.err) && r.resumable(k.err) {
			note.Key = cause.name
			break
		}
	}
	r.log.SaveNote(i, note)
	if r.session.thread.Sync() == nil {
		r.handle(ctx, i)
	}
}

// handle runs the error handler of task i. If that fails to handle a failure
// which a resume can get past, the failure is dropped, so that the node runs
// again. A handler that is itself held up, as by an outage, keeps its place.
func (r *run) handle(ctx context.Context, i int) {
	k := &r.tasks[i]
	failure := k.memo.failure
	r.attempt(ctx, i, 1, true)
	if k.status != failed || !r.resumable(failure) {
		return
	}
	heldUp := r.resumable(k.err) && !errors.Is(k.err, failure)
	if !heldUp {
		k.memo.failure = nil
		r.log.SaveNote(i, record.Note{Kind: record.FailureDropped})
	}
}

// A restoredFailure is a resumable error that was saved for a handler.
type restoredFailure struct {
	text  string
	cause error
}

func (e *restoredFailure) Error() string { return e.text }
func (e *restoredFailure) Unwrap() error { return e.cause }

// restoreFailure returns the error in a Failure note.
func restoreFailure(n *record.Note) error {
	for _, cause := range resumableCauses {
		if cause.name == n.Key {
			return &restoredFailure{text: string(n.Data), cause: cause.err}
		}
	}
	return errors.New(string(n.Data))
}
