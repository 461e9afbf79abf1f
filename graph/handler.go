package graph

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
	"github.com/deepgraph-go/deepgraph/internal/cause"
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
	note := record.Note{Kind: record.Failure, Data: []byte(recorder.ErrorText(k.err)), Digest: fingerprints(k.err)}
	for _, known := range resumableCauses {
		if errors.Is(k.err, known.err) && r.resumable(k.err) {
			note.Key = known.name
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

// fingerprints returns those of the errors in err's chain, with spaces between.
func fingerprints(err error) []byte {
	defer catch(new(error)) // An error whose methods panic keeps only its text.
	chain := cause.Chain(err)
	var all []string
	for _, link := range chain[:min(len(chain), cause.Max)] {
		all = append(all, cause.Fingerprint(link))
	}
	return []byte(strings.Join(all, " "))
}

// A savedFailure is an error that was saved for a handler.
type savedFailure struct{ text, fingerprints string }

func (e *savedFailure) Error() string { return e.text }

// Is reports whether the original error was or wrapped target.
func (e *savedFailure) Is(target error) bool {
	return slices.Contains(strings.Fields(e.fingerprints), cause.Fingerprint(target))
}

// A restoredFailure is such an error that a resume can get past.
type restoredFailure struct {
	*savedFailure
	cause error
}

func (e *restoredFailure) Unwrap() error { return e.cause }

// restoreFailure returns the error in a Failure note.
func restoreFailure(n *record.Note) error {
	saved := &savedFailure{text: string(n.Data), fingerprints: string(n.Digest)}
	for _, known := range resumableCauses {
		if known.name == n.Key {
			return &restoredFailure{savedFailure: saved, cause: known.err}
		}
	}
	return saved
}
