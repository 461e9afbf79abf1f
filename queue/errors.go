package queue

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/cause"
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

// An Error is why a run or a task failed, read back from storage. [errors.Is]
// finds in it what it found in the original, including a program's own sentinel
// errors, which it knows by their type and text. [errors.As] finds only the Error.
type Error struct {
	// Kind names the error of package graph, model, checkpoint or context that
	// it is, in snake case, such as "step_limit" for [graph.ErrStepLimit]. It is
	// the most telling one if there are several, and empty if there is none.
	Kind string `json:"kind,omitempty"`

	// Message is the original's text, cut to 8 KiB.
	Message string `json:"message"`

	// causes holds the rest of the original's identity. It is a string, so that
	// Errors can be compared with ==.
	causes string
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

// Is reports whether the original error was or wrapped target.
func (e *Error) Is(target error) bool {
	return target != nil && slices.Contains(strings.Fields(e.causes), causeName(target))
}

// kinds lists the errors that are stored by name, so that their texts are free
// to change, and that others match through Is methods. The names are stored.
var kinds = []struct {
	name string
	err  error
}{
	{"paused", graph.ErrPaused},
	{"drained", graph.ErrDrained},
	{"unfinished", graph.ErrUnfinished},
	{"answer", graph.ErrAnswer},
	{"changed", graph.ErrChanged},
	{"answer_type", graph.ErrAnswerType},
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
	{"expired", graph.ErrExpired},
	{"no_inbox", graph.ErrNoInbox},
	{"not_found", checkpoint.ErrNotFound},
	{"corrupt", checkpoint.ErrCorrupt},
	{"newer_format", checkpoint.ErrNewerFormat},
	{"cancelled", context.Canceled},
	{"model_empty_reply", model.ErrEmptyReply},
	{"no_checkpointer", graph.ErrNoCheckpointer},
	{"storage_full", checkpoint.ErrFull},
	{"storage_read_only", checkpoint.ErrReadOnly},
	{"storage_unavailable", checkpoint.ErrUnavailable},
	{"claimed", checkpoint.ErrClaimed},
	{"fenced", checkpoint.ErrFenced},
	{"out_of_order", checkpoint.ErrOutOfOrder},
	{"exists", checkpoint.ErrExists},
	{"busy", ErrBusy},
	{"queue_full", ErrFull},
	{"answered", ErrAnswered},
	{"deadline_exceeded", context.DeadlineExceeded},
	{"file_not_found", fs.ErrNotExist},
	{"file_exists", fs.ErrExist},
	{"file_permission", fs.ErrPermission},
}

const maxMessage = 8 << 10

// A storedError is an error as runs and events keep it.
type storedError struct {
	Kind    string `json:"kind,omitempty"`
	Message string `json:"message"`

	// Causes lists the [causeName] of each error in the chain, with spaces between.
	Causes string `json:"causes,omitempty"`
}

// storeError returns the stored form of err, or nil.
func storeError(err error) *storedError {
	if err == nil {
		return nil
	}
	s := &storedError{Message: text.Truncate(fmt.Sprint(err), maxMessage)}
	// An error whose methods panic keeps only its message.
	_ = guard(func() error {
		var names []string
		for _, k := range kinds {
			if errors.Is(err, k.err) {
				names = append(names, k.name)
			}
		}
		if len(names) > 0 {
			s.Kind = names[0]
		}
		s.Causes = strings.Join(addCauses(names, err), " ")
		return nil
	})
	return s
}

// addCauses adds the names of the errors in err's chain.
func addCauses(names []string, err error) []string {
	for _, link := range cause.Chain(err) {
		found := []string{causeName(link)}
		if stored, ok := link.(*Error); ok { //nolint:errorlint // The chain is already unwrapped.
			found = strings.Fields(stored.causes)
		}
		for _, name := range found {
			if len(names) == cause.Max {
				return names
			}
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// causeName returns the name of an error in kinds, and a fingerprint of the type
// and text of any other.
func causeName(err error) string {
	for _, k := range kinds {
		if err == k.err { //nolint:errorlint // Only the sentinel itself has the name.
			return k.name
		}
	}
	return cause.Fingerprint(err)
}

// restore returns s as an [*Error], or a nil error if s is nil.
func (s *storedError) restore() error {
	if s == nil {
		return nil
	}
	return &Error{Kind: s.Kind, Message: s.Message, causes: s.Causes}
}

// guard calls f and returns a panic as an error. It goes around the program's
// code wherever a goroutine of the queue calls that: its saver, executor and marshalers.
func guard(f func() error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = &graph.PanicError{Value: v, Stack: debug.Stack()}
		}
	}()
	return f()
}

// isAny reports whether err is any of the targets.
func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// damaged reports whether err says that stored data cannot be read, now or later.
func damaged(err error) bool { return isAny(err, checkpoint.ErrCorrupt, checkpoint.ErrNewerFormat) }

// ignore returns err, unless it is the harmless one.
func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
