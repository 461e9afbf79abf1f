package page

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
	"github.com/deepgraph-go/deepgraph/state"
)

// This file has the routes that give a thread work, and take it away.

// A workRequest asks for a run. The page chooses the run's id, so that it can repeat the request.
type workRequest struct {
	Thread, Run string

	Graph   string // Graph is set to start a thread.
	Replace bool   // Replace drops the thread's unfinished work, instead of steering it.

	// Namespace and Checkpoint say where a fork begins.
	Namespace  string
	Checkpoint uint64

	// Text is a user's message. Values is an object by channel, and Context the run's, as JSON.
	Text, Values, Context string
}

// A planner completes the request to the queue for a thread that exists.
type planner func(context.Context, *reading, *workRequest, *queue.Request) error

// submits returns the handler that stores the run which plan makes.
func (s *server) submits(plan planner) web.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		var req workRequest
		if err := web.ReadJSON(w, r, &req); err != nil {
			return err
		}
		// A request that is repeated finds the run that it made before.
		_, err := s.threads.Run(r.Context(), req.Thread, req.Run)
		if errors.Is(err, checkpoint.ErrNotFound) {
			err = s.submit(r.Context(), &req, plan)
		}
		if err != nil {
			return err
		}
		return web.WriteJSON(w, struct{}{})
	}
}

func (s *server) submit(ctx context.Context, req *workRequest, plan planner) error {
	queued := queue.Request{Graph: req.Graph, ID: req.Run, Options: graph.Options{Thread: req.Thread}}
	var t *reading
	var err error
	if req.Graph == "" {
		queued.MustExist = true
		t, err = s.read(ctx, req.Thread)
		if err != nil {
			return err
		}
		queued.Graph, err = s.graphOf(ctx, t)
	}
	if err != nil {
		return err
	}
	if err := plan(ctx, t, req, &queued); err != nil {
		return err
	}
	_, err = s.threads.Submit(ctx, queued)
	return err
}

// graphOf returns the name of the graph that runs a thread, which this server has.
func (s *server) graphOf(ctx context.Context, t *reading) (string, error) {
	name, err := t.GraphName(ctx)
	switch {
	case err != nil:
		return "", err
	case name == "":
		return "", web.Invalid("the thread was not started through a server, and this one has several graphs: set graph_id in the thread's metadata")
	case s.threads.Graph(name) == nil:
		return "", web.Invalid("the thread belongs to the graph %q, which this server does not have", name)
	}
	return name, nil
}

var errNoThread = web.Invalid("only new input can start a thread")

// planInput gives new input to a thread, which is nil if the request starts one.
func (s *server) planInput(_ context.Context, t *reading, req *workRequest, queued *queue.Request) error {
	if t == nil && !slices.Contains(s.threads.GraphNames(), req.Graph) {
		return web.Invalid("this server has no graph %.64q", req.Graph)
	}
	switch {
	case t == nil:
		queued.Options.Metadata = map[string]string{threads.GraphKey: req.Graph}
	case req.Replace:
		queued.IfBusy = queue.Interrupt
		queued.Options.Abandon = true
	case t.Status == checkpoint.Running || t.Status == checkpoint.Paused:
		queued.IfBusy = queue.Steer
		queued.Options.Abandon = true // With Steer, that drops only work which fails or is cancelled.
	case t.Status != checkpoint.Done:
		queued.Options.Abandon = true
		queued.KeepLaterPause = true
	}
	return s.startRun(req, queued)
}

// startRun makes a request to the queue begin a new run, with the page's input.
func (s *server) startRun(req *workRequest, queued *queue.Request) error {
	updates, err := req.updates(s.threads.Graph(queued.Graph))
	if err != nil {
		return err
	}
	queued.Input = graph.With(updates...)
	if req.Context == "" {
		return nil
	}
	var runContext json.RawMessage
	err = web.Decode("the context", []byte(req.Context), &runContext)
	queued.Options.Context = graph.Context[json.RawMessage]().Of(runContext)
	return err
}

// planFork runs on from a checkpoint, on a new branch. From one that ends a run, it begins another.
func (s *server) planFork(ctx context.Context, t *reading, req *workRequest, queued *queue.Request) error {
	if t == nil {
		return errNoThread
	}
	from, err := t.committed(ctx, req.Namespace, req.Checkpoint)
	if err != nil {
		return err
	}
	queued.IfBusy = queue.Interrupt
	queued.Options.Namespace, queued.Options.Checkpoint = req.Namespace, req.Checkpoint
	if req.Namespace != "" && (len(from.Tasks) == 0 || req.Text != "" || req.Values != "") {
		return web.Invalid("a fork inside a child run takes no input, and needs a checkpoint that has work left")
	}
	if len(from.Tasks) == 0 {
		queued.Options.Abandon = true
		return s.startRun(req, queued)
	}
	if req.Context != "" {
		return web.Invalid("a run that has begun keeps its context")
	}
	updates, err := req.updates(s.threads.Graph(queued.Graph))
	queued.Input = graph.Replay().With(updates...)
	return err
}

// planResume continues work that has failed, was cancelled or is at a breakpoint.
func planResume(ctx context.Context, t *reading, _ *workRequest, queued *queue.Request) error {
	if t == nil {
		return errNoThread
	}
	snap, err := t.state(ctx, "")
	if err == nil && snap.Checkpoint == 0 {
		return web.Invalid("the thread has never run, so there is nothing to continue")
	}
	queued.Input = graph.Resume()
	return err
}

// updates returns the writes that the request asks for. The graph refuses those that a client may not make.
func (req *workRequest) updates(g *graph.Graph) ([]state.Update, error) {
	var values map[string]json.RawMessage
	if req.Values != "" {
		if err := web.Decode("the input", []byte(req.Values), &values); err != nil {
			return nil, err
		}
	}
	var updates []state.Update
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if name == state.Messages.Name() && g.Declares(state.Messages) {
			return nil, web.Invalid("write a message in its own box, and leave %s out of the values", name)
		}
		update, err := decodeUpdate(g, name, values[name])
		if err != nil {
			return nil, err
		}
		updates = append(updates, update)
	}
	if strings.TrimSpace(req.Text) == "" {
		return updates, nil
	}
	if !g.Declares(state.Messages) {
		return nil, web.Invalid("this graph has no conversation, so it takes no message")
	}
	return append(updates, state.Messages.Of(model.User(req.Text))), nil
}

// cancel stops one of a thread's runs, or all but those that are delayed. What they saved stays.
func (s *server) cancel(w http.ResponseWriter, r *http.Request) error {
	var req struct{ Thread, Run string }
	if err := web.ReadJSON(w, r, &req); err != nil {
		return err
	}
	t, err := s.read(r.Context(), req.Thread)
	if err != nil {
		return err
	}
	runs := slices.DeleteFunc(t.Open, func(run queue.Run) bool {
		if req.Run != "" {
			return run.ID != req.Run
		}
		return isDelayed(run)
	})
	if err := s.threads.Stop(r.Context(), runs, threads.StopOptions{}); err != nil {
		return err
	}
	return web.WriteJSON(w, struct{}{})
}

func isDelayed(run queue.Run) bool { return run.Waiting != nil && run.Waiting.Reason == queue.ForStart }

func (s *server) sendSignal(w http.ResponseWriter, r *http.Request) error {
	var req struct{ Thread, Signal, ID, JSON string }
	if err := web.ReadJSON(w, r, &req); err != nil {
		return err
	}
	d := graph.Delivery{Signal: req.Signal, ID: req.ID}
	if err := web.Decode("the value", []byte(req.JSON), &d.Value); err != nil {
		return err
	}
	t, err := s.read(r.Context(), req.Thread)
	if err != nil {
		return err
	}
	if err := t.Signal(r.Context(), d); err != nil {
		return err
	}
	return web.WriteJSON(w, struct{}{})
}
