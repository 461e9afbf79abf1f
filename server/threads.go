package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/id"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
)

// checkID refuses an id that could not be stored, or put in a path.
func checkID(what, name string) error {
	if err := id.Check(what, name); err != nil {
		return invalid("%w", err)
	}
	if name == "." || name == ".." || name == "/" {
		return invalid("%s id %q cannot be part of a URL", what, name)
	}
	return nil
}

func checkRunIDs(thread, run string) error {
	return cmp.Or(checkID("thread", thread), checkID("run", run))
}

func noThread(thread string) error {
	return fmt.Errorf("thread %q: %w", thread, checkpoint.ErrNotFound)
}

// threadHead returns the head of a thread that a client has named.
func (s *Server) threadHead(ctx context.Context, thread string) (checkpoint.Thread, error) {
	if err := checkID("thread", thread); err != nil {
		return checkpoint.Thread{}, err
	}
	head, err := s.saver.Thread(ctx, thread)
	if errors.Is(err, checkpoint.ErrNotFound) {
		err = noThread(thread)
	}
	return head, err
}

// threadGraph returns the graph that a thread belongs to, or nil if that is
// not known or not served here.
func (s *Server) threadGraph(head checkpoint.Thread) *graph.Graph {
	return s.graphs[s.orOnlyGraph(head.Metadata[graphKey])]
}

// orOnlyGraph gives a thread that names no graph to the only one, if there is just one.
func (s *Server) orOnlyGraph(name string) string {
	if name == "" && len(s.graphs) == 1 {
		return s.graphNames()[0]
	}
	return name
}

// openRuns returns the runs that have yet to end, of one thread or with "" of all.
func (s *Server) openRuns(ctx context.Context, thread string) (runs []queue.Run, err error) {
	for run, err := range s.queue.Runs(ctx, queue.Query{Thread: thread, Open: true}) {
		if err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	return runs, nil
}

var threadStatuses = map[checkpoint.Status]string{
	checkpoint.Done: wire.ThreadIdle, checkpoint.Running: wire.ThreadBusy, checkpoint.Failed: wire.ThreadError,
	checkpoint.Paused: wire.ThreadInterrupted, checkpoint.Stopped: wire.ThreadInterrupted,
}

// status returns the status of a thread that has no open run. A process that
// ran it without the queue may have died, and then left it Running but unclaimed.
// That is stored, so that later readers need no claim, which could be in a run's way.
func (s *Server) status(ctx context.Context, head checkpoint.Thread) checkpoint.Status {
	if head.Status != checkpoint.Running {
		return head.Status
	}
	claim, err := s.saver.Claim(ctx, head.ID, checkpoint.Token{})
	if err != nil {
		return head.Status
	}
	defer func() { _ = claim.Release(ctx) }() // failing that, it goes with its connection
	status := head.Status
	err = s.saver.Amend(ctx, head.ID, claim, func(agenda checkpoint.Agenda) (a checkpoint.Amendment, _ error) {
		if status = cmp.Or(agenda.Head.Status, checkpoint.Done); status == checkpoint.Running && len(agenda.Open) == 0 {
			status = checkpoint.Stopped
			a.Batch = checkpoint.Batch{Status: status, Time: agenda.Head.Updated}
		}
		return a, nil
	})
	if err != nil {
		return head.Status
	}
	return status
}

// outline returns all of a thread but its state. Whether it is busy must be
// read before its head, or a run could end between and show an old status.
func (s *Server) outline(ctx context.Context, head checkpoint.Thread, busy bool) wire.Thread {
	t := wire.Thread{
		ThreadID: head.ID, CreatedAt: head.Created, UpdatedAt: head.Updated, Metadata: showMetadata(head.Metadata),
		Status: wire.ThreadBusy, Values: wire.Object{}, Interrupts: map[string][]wire.Interrupt{},
	}
	if !busy {
		t.Status = threadStatuses[s.status(ctx, head)]
	}
	return t
}

// addState completes an outline.
func (s *Server) addState(ctx context.Context, t *wire.Thread, head checkpoint.Thread) error {
	snap, err := s.newest(ctx, head, "")
	if snap == nil {
		return err
	}
	shown, err := showState(snap)
	if err != nil {
		return err
	}
	t.Values = shown.Values
	for _, task := range shown.Tasks {
		if len(task.Interrupts) > 0 {
			t.Interrupts[task.ID] = task.Interrupts
		}
	}
	return nil
}

func (s *Server) writeThread(w http.ResponseWriter, r *http.Request, thread string) error {
	if err := checkID("thread", thread); err != nil {
		return err
	}
	open, err := s.openRuns(r.Context(), thread)
	if err != nil {
		return err
	}
	head, err := s.threadHead(r.Context(), thread)
	if err != nil {
		return err
	}
	t := s.outline(r.Context(), head, len(open) > 0)
	if err := s.addState(r.Context(), &t, head); err != nil {
		return err
	}
	return writeJSON(w, t)
}

func (s *Server) getThread(w http.ResponseWriter, r *http.Request) error {
	return s.writeThread(w, r, r.PathValue("thread"))
}

func (s *Server) createThread(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Thread     string            `json:"thread_id"`
		Metadata   wire.Object       `json:"metadata"`
		IfExists   string            `json:"if_exists"`
		Supersteps []json.RawMessage `json:"supersteps"`
		TTL        json.RawMessage   `json:"ttl"`
	}
	if err := readJSON(w, r, &req); err != nil {
		return err
	}
	thread, metadata := cmp.Or(req.Thread, uuid.NewString()), storeMetadata(req.Metadata)
	err := cmp.Or(
		checkID("thread", thread), checkMetadata(nil, metadata), oneOf("if_exists", req.IfExists, "raise", "do_nothing"),
		unsupported("supersteps", len(req.Supersteps) > 0), unsupported("ttl", !wire.Absent(req.TTL)),
	)
	if err != nil {
		return err
	}
	err = s.saver.Amend(r.Context(), thread, nil, func(agenda checkpoint.Agenda) (a checkpoint.Amendment, err error) {
		if !agenda.Exists() {
			a.Batch = checkpoint.Batch{Metadata: metadata, Time: time.Now()}
		} else if req.IfExists != "do_nothing" {
			err = fmt.Errorf("thread %q %w", thread, checkpoint.ErrExists)
		}
		return a, err
	})
	if err != nil {
		return err
	}
	return s.writeThread(w, r, thread)
}

func (s *Server) patchThread(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Metadata wire.Object     `json:"metadata"`
		TTL      json.RawMessage `json:"ttl"`
	}
	if err := readJSON(w, r, &req); err != nil {
		return err
	}
	thread, metadata := r.PathValue("thread"), storeMetadata(req.Metadata)
	if err := cmp.Or(checkID("thread", thread), unsupported("ttl", !wire.Absent(req.TTL))); err != nil {
		return err
	}
	err := s.saver.Amend(r.Context(), thread, nil, func(agenda checkpoint.Agenda) (a checkpoint.Amendment, err error) {
		if !agenda.Exists() {
			return a, noThread(thread)
		}
		a.Batch.Metadata = metadata
		return a, checkMetadata(agenda.Head.Metadata, metadata)
	})
	if err != nil {
		return err
	}
	if r.Header.Get("Prefer") == "return=minimal" {
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	return s.writeThread(w, r, thread)
}

func (s *Server) deleteThread(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	head, err := s.threadHead(ctx, r.PathValue("thread"))
	if err != nil {
		return err
	}
	open, err := s.openRuns(ctx, head.ID)
	if err != nil {
		return err
	}
	if err := s.stopRuns(ctx, open, s.queue.Cancel, true); err != nil {
		return err
	}
	if err := s.archive.Delete(ctx, head.ID); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
