package web

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/queue"
)

// A refusal is an error that has its own status.
type refusal struct {
	status int
	error
}

func (r *refusal) Unwrap() error { return r.error }

// Refuse returns an error that is answered with the given status.
func Refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Errorf(format, args...)}
}

// Invalid returns an error for a client's mistake.
func Invalid(format string, args ...any) error {
	return Refuse(http.StatusUnprocessableEntity, format, args...)
}

// IsRefusal reports whether an error comes from [Refuse] or [Invalid].
func IsRefusal(err error) bool {
	_, ok := errors.AsType[*refusal](err)
	return ok
}

// A rewording is an error that the client is told in other words than the log is.
type rewording struct {
	error
	words string
}

func (r *rewording) Unwrap() error { return r.error }

// Reword returns an error that is logged as err and has its status, but is answered with words.
func Reword(err error, words string) error { return &rewording{err, words} }

// detailOf returns what a client is told of an error.
func detailOf(err error) string {
	if r, ok := errors.AsType[*rewording](err); ok {
		return r.words
	}
	return err.Error()
}

// statuses gives the status of other packages' errors. The first that matches counts.
var statuses = []struct {
	err    error
	status int
}{
	{threads.ErrForbidden, http.StatusForbidden},
	{threads.ErrStale, http.StatusConflict},
	{threads.ErrInvalid, http.StatusUnprocessableEntity},
	{threads.ErrShutdown, http.StatusServiceUnavailable},
	{queue.ErrBusy, http.StatusConflict},
	{queue.ErrFull, http.StatusTooManyRequests},
	{graph.ErrInboxFull, http.StatusTooManyRequests},
	{graph.ErrSignal, http.StatusUnprocessableEntity},
	{graph.ErrNoInbox, http.StatusUnprocessableEntity},
	{checkpoint.ErrNotFound, http.StatusNotFound},
	{checkpoint.ErrClaimed, http.StatusConflict},
	{checkpoint.ErrFenced, http.StatusConflict},
	{checkpoint.ErrExists, http.StatusConflict},
	{checkpoint.ErrVersion, http.StatusConflict},
	{checkpoint.ErrUnavailable, http.StatusServiceUnavailable},
	{checkpoint.ErrFull, http.StatusInsufficientStorage},
	{graph.ErrAnswer, http.StatusUnprocessableEntity},
	{graph.ErrLimit, http.StatusUnprocessableEntity},
	{graph.ErrConflict, http.StatusConflict},
	{graph.ErrChanged, http.StatusConflict},
}

// StatusOf returns the status that an error is answered with.
func StatusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	for _, s := range statuses {
		if errors.Is(err, s.err) {
			return s.status
		}
	}
	return http.StatusInternalServerError
}
