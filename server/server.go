// Package server serves graphs over HTTP, to the official LangGraph clients and
// to a page at / where people answer approvals and work on threads.
//
// A [Server] keeps nothing itself. Threads, runs and events are in the storage
// of its [queue.Queue], so any number of servers may share a database, and a
// client may start a run on one and follow it on another.
package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server/internal/api"
	"github.com/deepgraph-go/deepgraph/server/internal/command"
	"github.com/deepgraph-go/deepgraph/server/internal/page"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// Config holds a server's settings. The zero Config serves this machine only.
type Config struct {
	// Token, if set, must come with each request, as a bearer token or in the
	// header X-Api-Key. Only /ok and the page's own files need none. Whoever
	// has it is an admin, unless Authenticate says otherwise.
	Token string

	// Tokens, if it is not nil, has a token for each person, which is sent as Token
	// is and may stand in for that. It cannot be used with Authenticate.
	Tokens map[string]Principal

	// Authenticate, if set, says who makes each request that would need the
	// token, once that has been checked. An error refuses the
	// request with 401, and its text is shown to the client.
	Authenticate func(*http.Request) (Principal, error)

	// Authorize, if set, is asked about each request that would need the token,
	// after Authenticate. An error refuses the request with 403, and
	// its text is shown to the client.
	Authorize func(*http.Request) error

	// Hosts lists the names that clients may call the server by, without ports,
	// besides localhost and IP addresses. It stops another site from pointing
	// its own name at the server. With tokens and no Hosts, any name will do.
	Hosts []string

	// Origins lists the other sites whose pages may call the server, each like
	// "https://app.example.com". They get CORS headers, and the rest 403.
	Origins []string

	// BlindApprovals lets an approve or edit that names no interrupt go to
	// whatever waits. A repeated or late click can then approve a call that
	// its sender never saw. By default such a request must show which pause it
	// is for, and is otherwise refused with 409.
	BlindApprovals bool

	// Logger is told of requests that fail through no fault of their own, of refused
	// origins, and of input that is ignored. The default is [slog.Default].
	Logger *slog.Logger
}

// Err returns the error that [New] would give for these settings. A program
// can call it before it makes its queue, which starts on unfinished runs.
func (c Config) Err() error {
	_, err := newGuard(c)
	return err
}

// A Principal is who makes a request.
type Principal struct {
	// Name owns the threads, schedules and items that they make, and is what
	// [graph.Task.Principal] returns in the runs of those. It is stored with their
	// decisions. It may be 256 bytes, and only an admin may have none.
	Name string

	// Role says what they may do. The default is [agent.RoleUser].
	Role agent.Role
}

// A Server is an [http.Handler] for the graphs of a queue.
type Server struct {
	guard   *guard
	mux     *web.Mux
	threads *threads.Service
}

// New returns a server for the graphs of q. Each is an assistant with its name.
func New(q *queue.Queue, c Config) (*Server, error) {
	if q == nil {
		return nil, errors.New("a server needs a queue: see queue.New")
	}
	g, err := newGuard(c)
	if err != nil {
		return nil, err
	}
	mux := web.NewMux(cmp.Or(c.Logger, slog.Default()))
	service := threads.New(q)
	api.Route(mux, service, api.Options{BlindApprovals: c.BlindApprovals})
	page.Route(mux, service)
	command.Route(mux, service)
	return &Server{guard: g, mux: mux, threads: service}, nil
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	admitted, err := s.guard.admit(w, r)
	switch {
	case err != nil:
		s.mux.Fail(w, r, err)
	case isPreflight(r):
		w.WriteHeader(http.StatusNoContent)
	default:
		s.mux.ServeHTTP(w, admitted)
	}
}

// Erase deletes all that the named principal owns: schedules, threads with their runs
// and background tasks, and items of the store. It cancels their runs and waits for
// those, so once [queue.Queue.Shutdown] has begun it refuses a thread that has any. After
// an error, call it again to delete the rest.
func (s *Server) Erase(ctx context.Context, principal string) error {
	return s.threads.Erase(ctx, principal)
}

// Close hangs up on every client that is streaming a run or waiting for one, now
// or later, and leaves their runs alone. Clients then rejoin, here or on another
// server. Call it before [http.Server.Shutdown], which would wait for them.
func (s *Server) Close() { s.mux.Close() }
