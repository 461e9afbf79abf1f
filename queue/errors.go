package queue

import (
	"context"
	"errors"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/model"
)

var (
	// ErrBusy means that the thread has a run that has yet to end.
	ErrBusy = errors.New("the thread is busy")

	// ErrFull means that too many runs are waiting. See [Config.Limit].
	ErrFull = errors.New("the run queue is full")

	// ErrAnswered means that a queued run already answers the interrupt. It
	// comes together with [graph.ErrAnswer].
	ErrAnswered = errors.New("someone else has just answered it")
)

// An Error is why a run or a task failed, as it is kept. It unwraps to the
// error of package graph, model, checkpoint or context that the original did.
type Error struct {
	// Kind names that error in snake case, such as "step_limit" for
	// [graph.ErrStepLimit]. It is empty for any other.
	Kind    string `json:"kind,omitempty"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the error that Kind names, or nil.
func (e *Error) Unwrap() error {
	for _, k := range kinds {
		if k.name == e.Kind {
			return k.err
		}
	}
	return nil
}

// The names are stored. Of an error that is several, the first counts.
var kinds = []struct {
	name string
	err  error
}{
	{"paused", graph.ErrPaused},
	{"drained", graph.ErrDrained},
	{"unfinished", graph.ErrUnfinished},
	{"answer", graph.ErrAnswer},
	{"changed", graph.ErrChanged},
	{"step_limit", graph.ErrStepLimit},
	{"budget", graph.ErrBudget},
	{"timeout", graph.ErrTimeout},
	{"conflict", graph.ErrConflict},
	{"limit", graph.ErrLimit},
	{"model_auth", model.ErrAuth},
	{"model_rate_limit", model.ErrRateLimit},
	{"model_overflow", model.ErrOverflow},
	{"model_refusal", model.ErrRefusal},
	{"model_unavailable", model.ErrUnavailable},
	{"model_bad_request", model.ErrBadRequest},
	{"not_found", checkpoint.ErrNotFound},
	{"corrupt", checkpoint.ErrCorrupt},
	{"newer_format", checkpoint.ErrNewerFormat},
	{"cancelled", context.Canceled},
}

const maxMessage = 8 << 10

func keep(err error) *Error {
	if err == nil {
		return nil
	}
	e := &Error{Message: text.Truncate(err.Error(), maxMessage)}
	for _, k := range kinds {
		if errors.Is(err, k.err) {
			e.Kind = k.name
			break
		}
	}
	return e
}

// orNil returns e as an error that is nil if e is.
func (e *Error) orNil() error {
	if e == nil {
		return nil
	}
	return e
}
