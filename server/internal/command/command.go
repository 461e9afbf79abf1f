// Package command serves the routes that the deepgraph command calls when it is given
// --server. They pass on what the thread service returns, as it is.
package command

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strconv"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

type server struct {
	mux     *web.Mux
	threads *threads.Service
}

// Route adds the command's routes to a mux.
func Route(mux *web.Mux, service *threads.Service) {
	s := &server{mux, service}
	mux.Handle("GET /backup", s.backup)
	mux.Handle("GET /command/threads", s.list)
	mux.Handle("GET /command/find", s.find)
	mux.Handle("GET /command/show", s.show)
	mux.Handle("GET /command/transcript", s.transcript)
	mux.Handle("GET /command/history", s.history)
	mux.Handle("POST /command/resume", s.resume)
	mux.Handle("GET /command/outcome", s.outcome)
}

// reply answers with v, unless there is an error. It escapes nothing, so that the JSON
// which a thread holds arrives as it is stored.
func reply[T any](w http.ResponseWriter, v T, err error) error {
	if err != nil {
		return err
	}
	var body bytes.Buffer
	e := json.NewEncoder(&body)
	e.SetEscapeHTML(false)
	if err := e.Encode(v); err != nil {
		return err
	}
	setHeaders(w, "application/json", int64(body.Len()))
	_ = web.Write(w, body.Bytes()) // The client has gone, and cannot be told.
	return nil
}

func setHeaders(w http.ResponseWriter, contentType string, size int64) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
}

// number returns a parameter of the query, which is 0 if it is left out.
func number(r *http.Request, name string) (uint64, error) {
	n, err := strconv.ParseUint(cmp.Or(r.FormValue(name), "0"), 10, 64)
	if err != nil {
		return 0, web.Invalid("%s must be a whole number", name)
	}
	return n, nil
}

func (s *server) list(w http.ResponseWriter, r *http.Request) error {
	list, err := s.threads.Summaries(r.Context(), checkpoint.Status(r.FormValue("status")))
	return reply(w, list, err)
}

// find answers with the id of the thread that a prefix means.
func (s *server) find(w http.ResponseWriter, r *http.Request) error {
	id, err := s.threads.Find(r.Context(), r.FormValue("thread"))
	return reply(w, id, err)
}

func (s *server) show(w http.ResponseWriter, r *http.Request) error {
	at, err := number(r, "checkpoint")
	if err != nil {
		return err
	}
	view, err := s.threads.View(r.Context(), r.FormValue("thread"), at)
	return reply(w, view, err)
}

func (s *server) transcript(w http.ResponseWriter, r *http.Request) error {
	conversation, err := s.threads.Transcript(r.Context(), r.FormValue("thread"), r.URL.Query()["call"])
	return reply(w, conversation, err)
}

func (s *server) history(w http.ResponseWriter, r *http.Request) error {
	limit, err := number(r, "limit")
	if err != nil {
		return err
	}
	history, err := s.threads.History(r.Context(), r.FormValue("thread"), limit)
	return reply(w, history, err)
}

// resume answers with the id of the run.
func (s *server) resume(w http.ResponseWriter, r *http.Request) error {
	var req threads.Resumption
	if err := web.ReadJSON(w, r, &req); err != nil {
		return err
	}
	run, err := s.threads.Resume(r.Context(), req)
	return reply(w, run.ID, err)
}

func (s *server) outcome(w http.ResponseWriter, r *http.Request) error {
	ctx, done := s.mux.WhileOpen(r.Context())
	defer done()
	outcome, err := s.threads.Outcome(ctx, r.FormValue("thread"), r.FormValue("run"))
	if err != nil && s.mux.Closed() {
		return web.ErrClosed
	}
	return reply(w, outcome, err)
}

func (s *server) backup(w http.ResponseWriter, r *http.Request) error {
	return s.threads.Backup(r.Context(), func(f *os.File) error {
		info, err := f.Stat()
		if err != nil {
			return err
		}
		setHeaders(w, "application/octet-stream", info.Size())
		if _, err := io.Copy(timedWriter{w}, f); err != nil {
			panic(http.ErrAbortHandler)
		}
		return nil
	})
}

// A timedWriter drops a client that stops reading.
type timedWriter struct{ w http.ResponseWriter }

func (t timedWriter) Write(p []byte) (int, error) {
	if err := web.Write(t.w, p); err != nil {
		return 0, err
	}
	return len(p), nil
}
