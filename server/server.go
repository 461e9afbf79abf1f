// Package server serves graphs over HTTP, to the official LangGraph clients and
// to a page at / where people answer approvals.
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
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// Config holds a server's settings. The zero Config serves this machine only.
type Config struct {
	// Token, if set, must come with each request, as a bearer token or in the
	// header X-Api-Key. Only /ok and the page's own files need none.
	Token string

	// Authorize, if set, is asked about each request that would need the token,
	// once that has been checked. An error refuses the request with 403, and
	// its text is shown to the client.
	Authorize func(*http.Request) error

	// Hosts lists the names that clients may call the server by, without ports,
	// besides localhost and IP addresses. It stops another site from pointing
	// its own name at the server. With a Token and no Hosts, any name will do.
	Hosts []string

	// Origins lists the other sites whose pages may call the server, each like
	// "https://app.example.com". They get CORS headers, and the rest 403.
	Origins []string

	// Logger is told of requests that fail through no fault of their own. The
	// default is [slog.Default].
	Logger *slog.Logger
}

// A Server is an [http.Handler] for the graphs of a queue.
type Server struct {
	config  Config
	queue   *queue.Queue
	saver   checkpoint.RunSaver
	archive graph.Archive
	graphs  map[string]*graph.Graph
	mux     *http.ServeMux
	started time.Time

	open  context.Context // ends at Close
	close context.CancelFunc
}

// New returns a server for the graphs of q. Each is an assistant with its name.
func New(q *queue.Queue, c Config) (*Server, error) {
	if q == nil {
		return nil, errors.New("a server needs a queue: see queue.New")
	}
	if err := c.normalize(); err != nil {
		return nil, err
	}
	c.Logger = cmp.Or(c.Logger, slog.Default())
	s := &Server{
		config: c, queue: q, saver: q.Checkpointer(), archive: graph.Archive{Saver: q.Checkpointer()},
		graphs: q.Graphs(), mux: http.NewServeMux(), started: time.Now().UTC(),
	}
	s.open, s.close = context.WithCancel(context.Background())
	s.routeAPI(s.mux)
	s.routePage(s.mux)
	return s, nil
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := s.guard(w, r); err != nil {
		s.fail(w, r, err)
	} else if isPreflight(r) {
		w.WriteHeader(http.StatusNoContent)
	} else {
		s.mux.ServeHTTP(w, r)
	}
}

// Close hangs up on every client that is streaming a run or waiting for one, now
// or later, and leaves their runs alone. Clients then rejoin, here or on another
// server. Call it before [http.Server.Shutdown], which would wait for them.
func (s *Server) Close() { s.close() }
