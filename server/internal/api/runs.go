package api

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

var runStatuses = map[queue.Status]string{
	queue.Pending: wire.RunPending, queue.Running: wire.RunRunning, queue.Done: wire.RunSuccess,
	queue.Paused: wire.RunSuccess, queue.Failed: wire.RunError, queue.Cancelled: wire.RunInterrupted,
}

func showRun(run queue.Run) wire.Run {
	data := dataOf(run)
	modes, _ := json.Marshal(data.Modes) // Strings always encode.
	shown := wire.Run{
		RunID: run.ID, ThreadID: run.Thread, AssistantID: assistantOf(run), CreatedAt: run.Created, UpdatedAt: run.Updated,
		Status: runStatuses[run.Status], Paused: run.Status == queue.Paused, Metadata: data.Metadata, Strategy: string(run.IfBusy),
		Steering: steeringOf(run), Joined: run.Joined,
		Kwargs: wire.Object{"stream_mode": modes, "subgraphs": strconv.AppendBool(nil, data.Subgraphs)},
	}
	maps.Copy(shown.Kwargs, data.Sent)
	if shown.Metadata == nil {
		shown.Metadata = wire.Object{}
	}
	if wait := run.Waiting; wait != nil {
		shown.Waiting = &wire.Wait{Reason: string(wait.Reason), Message: threads.Delay(run), Until: wait.Until}
	}
	if run.Status == queue.Failed {
		shown.Error = run.Err.Error()
	}
	return shown
}

func assistantOf(run queue.Run) string { return cmp.Or(dataOf(run).Assistant, assistantID(run.Graph)) }

func runPath(run queue.Run) string {
	return "/threads/" + url.PathEscape(run.Thread) + "/runs/" + url.PathEscape(run.ID)
}

// namedRun returns the run in a request's path.
func (s *server) namedRun(r *http.Request) (queue.Run, error) {
	id := r.PathValue("run")
	return s.threads.Run(r.Context(), cmp.Or(r.PathValue("thread"), temporaryThread(id)), id)
}

func (s *server) createRun(w http.ResponseWriter, r *http.Request) error {
	run, _, err := s.submit(w, r)
	if err != nil {
		return err
	}
	return web.WriteJSON(w, showRun(run))
}

func (s *server) getRun(w http.ResponseWriter, r *http.Request) error {
	run, err := s.namedRun(r)
	if err != nil {
		return err
	}
	shown, err := s.showRunInFull(r.Context(), run)
	if err != nil {
		return err
	}
	return web.WriteJSON(w, shown)
}

func (s *server) listRuns(w http.ResponseWriter, r *http.Request) error {
	status := r.URL.Query().Get("status")
	part, badWindow := queryWindow(r)
	t, err := s.namedThread(r)
	badStatus := oneOf("status", status, wire.RunPending, wire.RunRunning, wire.RunSuccess, wire.RunError, wire.RunInterrupted, "timeout")
	if err := cmp.Or(err, badWindow, badStatus); err != nil {
		return err
	}
	runs := []wire.Run{}
	for run, err := range t.Runs(r.Context()) {
		if err != nil {
			return err
		}
		if status != "" && status != runStatuses[run.Status] {
			continue
		}
		if part.Offset > 0 {
			part.Offset--
			continue
		}
		shown, err := s.showRunInFull(r.Context(), run)
		if err != nil {
			return err
		}
		runs = append(runs, shown)
		if len(runs) == part.Limit {
			break
		}
	}
	return web.WriteJSON(w, runs)
}

func (s *server) deleteRun(w http.ResponseWriter, r *http.Request) error {
	run, err := s.namedRun(r)
	if err != nil {
		return err
	}
	if err := s.threads.DeleteRun(r.Context(), run); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *server) cancelRun(w http.ResponseWriter, r *http.Request) error {
	run, err := s.namedRun(r)
	if err != nil {
		return err
	}
	return s.cancel(w, r, []queue.Run{run})
}

func (s *server) cancelRuns(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Thread string   `json:"thread_id"`
		Runs   []string `json:"run_ids"`
		Status string   `json:"status"`
	}
	if err := web.ReadJSON(w, r, &req); err != nil {
		return err
	}
	if err := oneOf("status", req.Status, wire.RunPending, wire.RunRunning, "all"); err != nil {
		return err
	}
	if req.Thread == "" && (req.Status == "" || len(req.Runs) > 0) {
		return web.Invalid("say which runs to cancel: a thread_id, with or without run_ids, or a status")
	}
	if req.Thread != "" {
		if _, err := s.threads.Get(r.Context(), req.Thread); err != nil {
			return err
		}
	}
	for _, id := range req.Runs {
		if _, err := s.threads.Run(r.Context(), req.Thread, id); err != nil {
			return err
		}
	}
	open, err := s.threads.OpenRuns(r.Context(), req.Thread)
	if err != nil {
		return err
	}
	return s.cancel(w, r, slices.DeleteFunc(open, func(run queue.Run) bool {
		otherStatus := req.Status != "" && req.Status != "all" && req.Status != runStatuses[run.Status]
		return otherStatus || req.Runs != nil && !slices.Contains(req.Runs, run.ID)
	}))
}

// cancel stops runs in the way that a request's query says.
func (s *server) cancel(w http.ResponseWriter, r *http.Request, runs []queue.Run) error {
	action := r.URL.Query().Get("action")
	wait, err := queryBool(r, "wait")
	if err := cmp.Or(err, oneOf("action", action, "interrupt", "rollback")); err != nil {
		return err
	}
	opts := threads.StopOptions{Rollback: action == "rollback", Wait: wait}
	stop := func(ctx context.Context) error { return s.threads.Stop(ctx, runs, opts) }
	if wait {
		err = s.untilClose(r, stop)
	} else {
		err = stop(r.Context())
	}
	if err != nil {
		return err
	}
	if wait {
		w.WriteHeader(http.StatusNoContent)
	} else {
		w.WriteHeader(http.StatusAccepted)
	}
	return nil
}

// untilClose calls a function that waits for runs, and ends its wait if the server closes.
func (s *server) untilClose(r *http.Request, wait func(context.Context) error) error {
	ctx, done := s.mux.WhileOpen(r.Context())
	defer done()
	if err := wait(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}
