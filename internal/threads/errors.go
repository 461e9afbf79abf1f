package threads

import (
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/internal/id"
)

// These are the ways in which the service refuses a request. Nothing has then changed.
var (
	// ErrInvalid means that the request is mistaken.
	ErrInvalid = errors.New("invalid request")

	// ErrStale means that an answer is, or may be, about something other than
	// what now waits.
	ErrStale = errors.New("stale answer")

	// ErrForbidden means that the principal's role does not allow the request.
	ErrForbidden = errors.New("forbidden")
)

// ErrShutdown means that a request needs runs to end, which the queue no longer sees to.
var ErrShutdown = errors.New("the queue has been shut down")

// A refusal is an error of one of the first three kinds. Its text is only the cause's.
type refusal struct{ kind, cause error }

func (r *refusal) Error() string   { return r.cause.Error() }
func (r *refusal) Unwrap() []error { return []error{r.kind, r.cause} }

func invalid(format string, args ...any) error {
	return &refusal{ErrInvalid, fmt.Errorf(format, args...)}
}

func stale(format string, args ...any) error {
	return &refusal{ErrStale, fmt.Errorf(format, args...)}
}

func forbidden(format string, args ...any) error {
	return &refusal{ErrForbidden, fmt.Errorf(format, args...)}
}

// CheckID refuses an id that could not be stored. What is "thread" or "run".
func CheckID(what, name string) error {
	if err := id.Check(what, name); err != nil {
		return invalid("%w", err)
	}
	return nil
}
