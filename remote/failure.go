package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
)

// This file tells the failures that will pass, or that an operator can mend, from
// those of the remote work itself. The first kind stops the caller's run until it
// is resumed; see [graph.Task.Resumable]. A model that was told of one instead
// would have the work done again.

// A resumableError is an error that also matches the sentinel of its kind. The
// sentinel's own text is left out, since that speaks of a model.
type resumableError struct {
	error
	kind error
}

func (e resumableError) Unwrap() []error { return []error{e.error, e.kind} }

// A statusError is a response with an error status.
type statusError struct {
	status int

	// detail is the server's reason. A proxy's page has none.
	detail string
}

func (e *statusError) Error() string {
	status := fmt.Sprint(e.status, " ", http.StatusText(e.status))
	if e.detail == "" {
		return status
	}
	return status + ": " + e.detail
}

// refused returns the status that a request was refused with, or 0 if it failed
// in a way that says nothing of whether the server has it or has acted on it.
func refused(err error) int {
	e, ok := errors.AsType[*statusError](err)
	switch {
	case !ok, e.status >= http.StatusInternalServerError:
		return 0
	case e.status == http.StatusTooManyRequests, e.status == http.StatusRequestTimeout:
		return 0
	case e.status == http.StatusNotFound && e.detail == "": // A proxy has no route to the server.
		return 0
	}
	return e.status
}

// classify gives the error of a request its kind.
func classify(err error) error {
	status := refused(err)
	switch {
	case status == 0:
		return resumableError{err, model.ErrUnavailable}
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return resumableError{err, model.ErrAuth}
	case status < http.StatusBadRequest: // The server has moved.
		return resumableError{err, graph.ErrChanged}
	}
	return err
}

// resumableKinds has those kinds of a served run's failure that are no fault of
// its work. The keys are the Kinds of a queue.Error.
var resumableKinds = map[string]error{
	"model_unavailable": model.ErrUnavailable,
	"model_rate_limit":  model.ErrRateLimit,
	"model_auth":        model.ErrAuth,
	"changed":           graph.ErrChanged,
}

// failure returns the error of a thread whose run has failed.
func (t thread) failure(ctx context.Context, s standing) error {
	failed := fmt.Errorf("remote thread %s failed: %s", t.id, text.Truncate(s.run.Error, maxDetail))
	if s.run.Status != wire.RunError {
		return withCalls(failed, s.result.Messages)
	}
	// Only the run's result has the kind of its error.
	var result struct {
		Failure wire.Failure `json:"__error__"`
	}
	err := t.do(ctx, http.MethodGet, t.runPath(s.run.RunID)+"/join", nil, &result)
	if err != nil && refused(err) != http.StatusNotFound {
		return err
	}
	kind, found := resumableKinds[result.Failure.Error]
	if found {
		return resumableError{failed, kind}
	}
	return withCalls(failed, s.result.Messages)
}

// These limit the list of a failed thread's calls.
const (
	maxListedCalls = 50
	maxListedArgs  = 300
)

// withCalls adds a conversation's latest calls to the error that has ended it.
// The caller cannot tell which of a served graph's tools are safe to repeat.
func withCalls(err error, messages []model.Message) error {
	var lines []string
	for _, m := range messages {
		for _, call := range m.Calls() {
			lines = append(lines, "\n- "+text.Truncate(call.Name+" "+call.Args, maxListedArgs))
		}
	}
	if len(lines) == 0 {
		return err
	}
	earlier := len(lines) - maxListedCalls
	if earlier > 0 {
		lines = append([]string{fmt.Sprintf("\n- %d earlier calls", earlier)}, lines[earlier:]...)
	}
	return fmt.Errorf("%w\n\nIt had asked for these calls, which may have taken effect:%s", err, strings.Join(lines, ""))
}
