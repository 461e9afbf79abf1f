package model

import (
	"errors"
	"fmt"
	"time"
)

// The kinds of [Error]. Test for them with [errors.Is].
var (
	ErrAuth        = errors.New("not authorised")
	ErrRateLimit   = errors.New("rate limited")
	ErrOverflow    = errors.New("the request exceeds the context window")
	ErrRefusal     = errors.New("the model refused")
	ErrUnavailable = errors.New("the model is unavailable")
	ErrBadRequest  = errors.New("the request was rejected")

	// ErrEmptyReply says that the model ended its turn with neither text nor
	// a call. An agent asks again.
	ErrEmptyReply = errors.New("the model gave an empty reply")
)

// An Error is a failure reported by a provider, or a failure to reach one.
type Error struct {
	Kind       error         // one of the Err variables
	Model      string        // "provider:name"
	Status     int           // the HTTP status, or 0
	Message    string        // the cause, never holding a key
	RetryAfter time.Duration // how long the provider asked us to wait, or 0
}

func (e *Error) Error() string {
	s := fmt.Sprintf("%s: %v", e.Model, e.Kind)
	if e.Status != 0 {
		s += fmt.Sprintf(" (HTTP %d)", e.Status)
	}
	if e.Message != "" {
		s += ": " + e.Message
	}
	return s
}

// Unwrap returns the error's kind.
func (e *Error) Unwrap() error { return e.Kind }
