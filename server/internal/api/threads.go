package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/google/uuid"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// checkID refuses an id that could not be stored, or put in a path.
func checkID(what, name string) error {
	if name == "." || name == ".." || name == "/" {
		return web.Invalid("%s id %q cannot be part of a URL", what, name)
	}
	return threads.CheckID(what, name)
}

// namedThread returns the thread in a request's path.
func (s *server) namedThread(r *http.Request) (*threads.Thread, error) {
	return s.threads.Get(r.Context(), r.PathValue("thread"))
}

// threadStatuses gives the clients' word for each status.
var threadStatuses = map[checkpoint.Status]string{
	checkpoint.Done:    wire.ThreadIdle,
	checkpoint.Running: wire.ThreadBusy,
	checkpoint.Failed:  wire.ThreadError,
	checkpoint.Paused:  wire.ThreadInterrupted,
	checkpoint.Stopped: wire.ThreadInterrupted,
}

// outline returns all of a thread but its state.
func outline(t *threads.Thread) wire.Thread {
	return wire.Thread{
		ThreadID:   t.Head.ID,
		CreatedAt:  t.Head.Created,
		UpdatedAt:  t.Head.Updated,
		Metadata:   showMetadata(t.Head.Metadata),
		Status:     threadStatuses[t.Status],
		Values:     wire.Object{},
		Interrupts: map[string][]wire.Interrupt{},
	}
}

// showThread returns a thread with its newest state. With an error it still returns the outline.
func showThread(ctx context.Context, t *threads.Thread) (wire.Thread, error) {
	shown := outline(t)
	snap, err := t.State(ctx, "")
	if err != nil {
		return shown, err
	}
	state, err := showState(snap)
	if err != nil {
		return shown, err
	}
	shown.Values = state.Values
	for _, task := range state.Tasks {
		if len(task.Interrupts) > 0 {
			shown.Interrupts[task.ID] = task.Interrupts
		}
	}
	shown.Waits, err = t.Waits(ctx, snap)
	if err != nil {
		return shown, err
	}
	shown.Error, err = t.Problem(ctx, snap)
	return shown, err
}

func (s *server) writeThread(w http.ResponseWriter, r *http.Request, id string) error {
	t, err := s.threads.Get(r.Context(), id)
	if err != nil {
		return err
	}
	shown, err := showThread(r.Context(), t)
	if err != nil {
		return err
	}
	return web.WriteJSON(w, shown)
}

func (s *server) getThread(w http.ResponseWriter, r *http.Request) error {
	return s.writeThread(w, r, r.PathValue("thread"))
}

func (s *server) listDecisions(w http.ResponseWriter, r *http.Request) error {
	t, err := s.namedThread(r)
	if err != nil {
		return err
	}
	snap, err := t.State(r.Context(), "")
	if err != nil {
		return err
	}
	decisions, err := t.Decisions(r.Context(), snap)
	if err != nil {
		return err
	}
	return web.WriteJSON(w, decisions)
}

func (s *server) createThread(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Thread     string            `json:"thread_id"`
		Metadata   wire.Object       `json:"metadata"`
		IfExists   string            `json:"if_exists"`
		Supersteps []json.RawMessage `json:"supersteps"`
		TTL        json.RawMessage   `json:"ttl"`
	}
	if err := web.ReadJSON(w, r, &req); err != nil {
		return err
	}
	id := cmp.Or(req.Thread, uuid.NewString())
	err := cmp.Or(
		checkID("thread", id),
		oneOf("if_exists", req.IfExists, "raise", "do_nothing"),
		unsupported("supersteps", len(req.Supersteps) > 0),
		unsupported("ttl", !wire.Absent(req.TTL)),
	)
	if err != nil {
		return err
	}
	err = s.threads.Create(r.Context(), id, storeMetadata(req.Metadata))
	expected := errors.Is(err, checkpoint.ErrExists) && req.IfExists == "do_nothing"
	if err != nil && !expected {
		return err
	}
	return s.writeThread(w, r, id)
}

func (s *server) patchThread(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Metadata wire.Object     `json:"metadata"`
		TTL      json.RawMessage `json:"ttl"`
	}
	if err := web.ReadJSON(w, r, &req); err != nil {
		return err
	}
	if err := unsupported("ttl", !wire.Absent(req.TTL)); err != nil {
		return err
	}
	change := storeMetadata(req.Metadata)
	if strings.HasPrefix(change[checkpoint.OwnerKey], jsonMark) {
		return web.Invalid("the metadata %q must be a principal's name", checkpoint.OwnerKey)
	}
	id := r.PathValue("thread")
	if err := s.threads.MergeMetadata(r.Context(), id, change); err != nil {
		return err
	}
	if r.Header.Get("Prefer") == "return=minimal" {
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	return s.writeThread(w, r, id)
}

func (s *server) deleteThread(w http.ResponseWriter, r *http.Request) error {
	t, err := s.namedThread(r)
	if err != nil {
		return err
	}
	if err := s.untilClose(r, t.Delete); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
