// Package web is the HTTP plumbing that the API and the page share: routing,
// errors as statuses, and JSON with limits on size and time.
package web

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/deepgraph-go/deepgraph/internal/wire"
)

// ErrClosed is why a context from [Mux.WhileOpen] ends when the server closes.
var ErrClosed = Refuse(http.StatusServiceUnavailable, "the server is shutting down")

// A Handler serves a request. It returns an error only if it has written nothing.
type Handler func(http.ResponseWriter, *http.Request) error

// A Mux routes requests to handlers, and answers with their errors.
type Mux struct {
	// Logger is told of requests that fail through no fault of their own.
	Logger *slog.Logger

	// Patterns lists the routes that have been added.
	Patterns []string

	routes http.ServeMux
	open   context.Context // This context ends at Close.
	close  context.CancelFunc
}

// NewMux returns a mux with no routes.
func NewMux(logger *slog.Logger) *Mux {
	m := &Mux{Logger: logger}
	m.open, m.close = context.WithCancel(context.Background())
	return m
}

// Handle adds a route, whose pattern is as for [http.ServeMux].
func (m *Mux) Handle(pattern string, handler Handler) {
	m.Patterns = append(m.Patterns, pattern)
	m.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := handler(w, r); err != nil {
			m.Fail(w, r, err)
		}
	})
}

// ServeHTTP implements [http.Handler].
func (m *Mux) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.routes.ServeHTTP(w, r) }

// Fail answers with an error.
func (m *Mux) Fail(w http.ResponseWriter, r *http.Request, err error) {
	status := StatusOf(err)
	if status >= http.StatusInternalServerError {
		m.logFailure(r, err)
	}
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	_ = writeStatus(w, status, wire.Problem{Detail: detailOf(err)}) // A string always encodes.
}

func (m *Mux) logFailure(r *http.Request, err error) {
	if r.Context().Err() == nil {
		m.Logger.Error("a request failed", "route", r.Pattern, "error", err)
	}
}

// Close ends every context from WhileOpen, now or later.
func (m *Mux) Close() { m.close() }

// Closed reports whether Close has been called.
func (m *Mux) Closed() bool { return m.open.Err() != nil }

// WhileOpen returns a context that also ends at Close, for a response that waits on a run.
func (m *Mux) WhileOpen(ctx context.Context) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(m.open, func() { cancel(ErrClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
