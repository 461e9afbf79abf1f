package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
)

const (
	maxBody = 32 << 20

	// A client that takes no more than a piece in this time is dropped.
	stallTimeout = 30 * time.Second
	piece        = 64 << 10
)

var errTooLarge = refuse(http.StatusRequestEntityTooLarge, "a request's body may be 32 MiB")

// handle adapts a function that returns an error, if any, before it writes.
func (s *Server) handle(fn func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := fn(w, r); err != nil {
			s.fail(w, r, err)
		}
	})
}

// A refusal is an error that has its own status.
type refusal struct {
	status int
	error
}

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Errorf(format, args...)}
}

func invalid(format string, args ...any) error {
	return refuse(http.StatusUnprocessableEntity, format, args...)
}

// Of an error that is several, the first counts.
var statuses = []struct {
	err    error
	status int
}{
	{queue.ErrAnswered, http.StatusConflict},
	{queue.ErrBusy, http.StatusConflict},
	{queue.ErrFull, http.StatusTooManyRequests},
	{checkpoint.ErrNotFound, http.StatusNotFound},
	{checkpoint.ErrClaimed, http.StatusConflict},
	{checkpoint.ErrFenced, http.StatusConflict},
	{checkpoint.ErrExists, http.StatusConflict},
	{checkpoint.ErrUnavailable, http.StatusServiceUnavailable},
	{checkpoint.ErrFull, http.StatusInsufficientStorage},
	{graph.ErrAnswer, http.StatusUnprocessableEntity},
	{graph.ErrLimit, http.StatusUnprocessableEntity},
	{graph.ErrConflict, http.StatusConflict},
	{graph.ErrChanged, http.StatusConflict},
}

func statusOf(err error) int {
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

// fail answers with an error.
func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	status := statusOf(err)
	if status >= http.StatusInternalServerError {
		s.logFailure(r, err)
	}
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	_ = writeStatus(w, status, wire.Problem{Detail: err.Error()}) // a string always encodes
}

func (s *Server) logFailure(r *http.Request, err error) {
	if r.Context().Err() == nil {
		s.config.Logger.Error("a request failed", "route", r.Pattern, "error", err)
	}
}

// writeJSON answers with v. It fails only if v cannot be encoded.
func writeJSON(w http.ResponseWriter, v any) error { return writeStatus(w, http.StatusOK, v) }

func writeStatus(w http.ResponseWriter, status int, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Length", strconv.Itoa(len(data)+1))
	w.WriteHeader(status)
	_ = write(w, append(data, '\n')) // the client has gone, and cannot be told
	return nil
}

// maxBuffered is how much of a list is encoded before any is sent.
const maxBuffered = 1 << 20

// writeList answers with a list whose items each hold a whole state, and so may
// not fit in memory together. Once some has been sent, an error can only hang up.
func writeList[T any](s *Server, w http.ResponseWriter, r *http.Request, items iter.Seq2[T, error]) error {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	unsent, separator, begun := []byte("["), "", false
	for item, err := range items {
		var data []byte
		if err == nil {
			data, err = json.Marshal(item)
		}
		if err != nil && !begun {
			return err
		} else if err != nil {
			s.logFailure(r, err)
			panic(http.ErrAbortHandler)
		}
		if unsent, separator = append(append(unsent, separator...), data...), ","; len(unsent) > maxBuffered {
			if write(w, unsent) != nil {
				panic(http.ErrAbortHandler)
			}
			unsent, begun = unsent[:0], true
		}
	}
	_ = write(w, append(unsent, "]\n"...)) // the client has gone, and cannot be told
	return nil
}

// write fails if the client stops reading. It flushes, since a deadline that
// was left set would cut off the next write however much later that came.
func write(w http.ResponseWriter, data []byte) error {
	// Not every ResponseWriter has deadlines or can flush.
	rc := http.NewResponseController(w)
	defer func() { _ = rc.SetWriteDeadline(time.Time{}) }()
	for part := range slices.Chunk(data, piece) {
		_ = rc.SetWriteDeadline(time.Now().Add(stallTimeout))
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	if err := rc.Flush(); !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	return nil
}

// readJSON decodes a request's body, which may be empty, into v.
func readJSON(w http.ResponseWriter, r *http.Request, v any) error {
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return errTooLarge
	} else if err != nil {
		return refuse(http.StatusBadRequest, "the body did not arrive whole: %w", err)
	}
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF")))
	if len(data) == 0 {
		return nil
	}
	if !utf8.Valid(data) {
		return invalid("the body must be JSON in UTF-8")
	}
	return decode("the body", data, v)
}

// decode is [json.Unmarshal] with errors for whoever wrote the JSON.
func decode(what string, data []byte, v any) error {
	err := json.Unmarshal(data, v)
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if e.Field != "" {
			what += ": " + e.Field
		}
		return invalid("%s must be %s, and is a JSON %s", what, kindName(e.Type), e.Value)
	} else if err != nil {
		return invalid("%s is not valid: %w", what, err)
	}
	return nil
}

func kindName(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		return "an object"
	case reflect.Slice:
		return "a list"
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int64:
		return "a whole number"
	}
	return "a number"
}
