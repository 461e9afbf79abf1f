package tool

import (
	"errors"

	"github.com/deepgraph-go/deepgraph/model"
)

// ErrNotRun says that a call provably had no effect, because what the tool needs
// is out of reach for now. A tool's function returns an error that wraps it.
//
// It is an outage, like [model.ErrUnavailable], so an agent's run stops. A resume
// makes the call again, under the approval that it had and with no question of doubt.
//
// It speaks for one tool only. If a function passes on the ErrNotRun of another
// tool's [Tool.Run], that is still an outage but no longer ErrNotRun, since the
// function may have done something first.
var ErrNotRun error = notRunError{}

type notRunError struct{}

func (notRunError) Error() string { return "the call did not run" }
func (notRunError) Unwrap() error { return model.ErrUnavailable }

// confineNotRun returns the error of a tool's function, such that it is
// [ErrNotRun] only if that function itself has said so.
func confineNotRun(err error) error {
	if !errors.Is(err, ErrNotRun) {
		return err
	}
	if _, passedOn := errors.AsType[*ownError](err); passedOn {
		return &passedOnError{err}
	}
	return &ownError{err}
}

// An ownError is an [ErrNotRun] that has left the tool which it is about.
type ownError struct{ error }

func (e *ownError) Unwrap() error { return e.error }

// A passedOnError is everything that its cause is, except for [ErrNotRun].
type passedOnError struct{ error }

func (e *passedOnError) As(target any) bool { return errors.As(e.error, target) }

func (e *passedOnError) Is(target error) bool {
	return !errors.Is(target, ErrNotRun) && errors.Is(e.error, target)
}
