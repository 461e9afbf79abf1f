package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
)

var runStatuses = map[queue.Status]string{
	queue.Pending: wire.RunPending, queue.Running: wire.RunRunning, queue.Done: wire.RunSuccess,
	queue.Paused: wire.RunSuccess, queue.Failed: wire.RunError, queue.Cancelled: wire.RunInterrupted,
}

func showRun(run queue.Run) wire.Run {
	data := dataOf(run)
	modes, _ := json.Marshal(data.Modes) // strings always encode
	shown := wire.Run{
		RunID: run.ID, ThreadID: run.Thread, AssistantID: assistantID(run.Graph), CreatedAt: run.Created, UpdatedAt: run.Updated,
		Status: runStatuses[run.Status], Paused: run.Status == queue.Paused, Metadata: data.Metadata, Strategy: string(run.IfBusy),
		Kwargs: wire.Object{"stream_mode": modes, "subgraphs": strconv.AppendBool(nil, data.Subgraphs)},
	}
	if shown.Metadata == nil {
		shown.Metadata = wire.Object{}
	}
	if run.Status == queue.Failed {
		shown.Error = run.Err.Error()
	}
	return shown
}

func runPath(run queue.Run) string {
	return "/threads/" + url.PathEscape(run.Thread) + "/runs/" + url.PathEscape(run.ID)
}

// namedRun returns the run in a request's path.
func (s *Server) namedRun(r *http.Request) (queue.Run, error) {
	id := r.PathValue("run")
	return s.findRun(r.Context(), cmp.Or(r.PathValue("thread"), temporaryThread(id)), id)
}

func (s *Server) findRun(ctx context.Context, thread, id string) (queue.Run, error) {
	if err := checkRunIDs(thread, id); err != nil {
		return queue.Run{}, err
	}
	run, err := s.queue.Run(ctx, thread, id)
	if errors.Is(err, checkpoint.ErrNotFound) {
		err = fmt.Errorf("thread %q: run %q: %w", thread, id, checkpoint.ErrNotFound)
	}
	return run, err
}

func (s *Server) createRun(w http.ResponseWriter, r *http.Request) error {
	run, _, err := s.submit(w, r)
	if err != nil {
		return err
	}
	return writeJSON(w, showRun(run))
}

func (s *Server) getRun(w http.ResponseWriter, r *http.Request) error {
	run, err := s.namedRun(r)
	if err != nil {
		return err
	}
	return writeJSON(w, showRun(run))
}

func (s *Server) listRuns(w http.ResponseWriter, r *http.Request) error {
	status := r.URL.Query().Get("status")
	part, badWindow := queryWindow(r)
	head, err := s.threadHead(r.Context(), r.PathValue("thread"))
	badStatus := oneOf("status", status, wire.RunPending, wire.RunRunning, wire.RunSuccess, wire.RunError, wire.RunInterrupted, "timeout")
	if err := cmp.Or(err, badWindow, badStatus); err != nil {
		return err
	}
	runs := []wire.Run{}
	for run, err := range s.queue.Runs(r.Context(), queue.Query{Thread: head.ID}) {
		if err != nil {
			return err
		}
		if status != "" && status != runStatuses[run.Status] || part.skip() {
			continue
		}
		if runs = append(runs, showRun(run)); len(runs) == part.Limit {
			break
		}
	}
	return writeJSON(w, runs)
}

func (s *Server) deleteRun(w http.ResponseWriter, r *http.Request) error {
	run, err := s.namedRun(r)
	if err != nil {
		return err
	}
	if err := s.queue.Delete(r.Context(), run.Thread, run.ID); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *Server) cancelRun(w http.ResponseWriter, r *http.Request) error {
	run, err := s.namedRun(r)
	if err != nil {
		return err
	}
	return s.cancel(w, r, []queue.Run{run})
}

func (s *Server) cancelRuns(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Thread string   `json:"thread_id"`
		Runs   []string `json:"run_ids"`
		Status string   `json:"status"`
	}
	if err := readJSON(w, r, &req); err != nil {
		return err
	}
	if err := oneOf("status", req.Status, wire.RunPending, wire.RunRunning, "all"); err != nil {
		return err
	}
	if req.Thread == "" && (req.Status == "" || len(req.Runs) > 0) {
		return invalid("say which runs to cancel: a thread_id, with or without run_ids, or a status")
	}
	if req.Thread != "" {
		if _, err := s.threadHead(r.Context(), req.Thread); err != nil {
			return err
		}
	}
	for _, id := range req.Runs {
		if _, err := s.findRun(r.Context(), req.Thread, id); err != nil {
			return err
		}
	}
	open, err := s.openRuns(r.Context(), req.Thread)
	if err != nil {
		return err
	}
	return s.cancel(w, r, slices.DeleteFunc(open, func(run queue.Run) bool {
		otherStatus := req.Status != "" && req.Status != "all" && req.Status != runStatuses[run.Status]
		return otherStatus || req.Runs != nil && !slices.Contains(req.Runs, run.ID)
	}))
}

// cancel stops runs in the way that a request's query says.
func (s *Server) cancel(w http.ResponseWriter, r *http.Request, runs []queue.Run) error {
	action, stop := r.URL.Query().Get("action"), s.queue.Cancel
	wait, err := queryBool(r, "wait")
	if err := cmp.Or(err, oneOf("action", action, "interrupt", "rollback")); err != nil {
		return err
	}
	if action == "rollback" {
		stop = s.queue.Rollback
	}
	if err := s.stopRuns(r.Context(), runs, stop, wait); err != nil {
		return err
	}
	if wait {
		w.WriteHeader(http.StatusNoContent)
	} else {
		w.WriteHeader(http.StatusAccepted)
	}
	return nil
}

// stopRuns takes them newest first, so that none starts because another has stopped.
func (s *Server) stopRuns(ctx context.Context, runs []queue.Run, stop func(ctx context.Context, thread, id string) error, wait bool) error {
	for _, run := range runs {
		if err := stop(ctx, run.Thread, run.ID); err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
			return err
		}
	}
	if !wait {
		return nil
	}
	ctx, done := s.whileOpen(ctx)
	defer done()
	for _, run := range runs {
		_, err := s.queue.Wait(ctx, run.Thread, run.ID)
		if _, ended := errors.AsType[*queue.Error](err); err != nil && !ended && !errors.Is(err, checkpoint.ErrNotFound) {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	return nil
}
