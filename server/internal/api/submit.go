package api

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// runData is what the server stores with a run.
type runData struct {
	Metadata  wire.Object `json:"metadata,omitempty"`
	Modes     []string    `json:"stream_mode,omitempty"`
	Subgraphs bool        `json:"stream_subgraphs,omitempty"`
}

func dataOf(run queue.Run) (d runData) {
	_ = json.Unmarshal(run.Data, &d) // A Go program's runs have data of its own.
	if len(d.Modes) == 0 {
		d.Modes = []string{modeValues}
	}
	return d
}

// temporaryThread names the thread of a run that was given none. Being derived,
// it is found again from the run's id, and is none that a client has made.
func temporaryThread(run string) string { return assistantID("runs/" + run) }

const submitTimeout = time.Minute

// submit stores the run that a request asks for, and reports whether it should
// be cancelled if the client leaves.
func (s *server) submit(w http.ResponseWriter, r *http.Request) (run queue.Run, tied bool, err error) {
	var req wire.RunRequest
	if err := web.ReadJSON(w, r, &req); err != nil {
		return run, false, err
	}
	runID, thread := cmp.Or(req.RunID, uuid.NewString()), r.PathValue("thread")
	stateless := thread == ""
	if stateless {
		thread = temporaryThread(runID)
	}
	if err := cmp.Or(checkID("thread", thread), checkID("run", runID), checkRun(&req)); err != nil {
		return run, false, err
	}

	// If the client leaves now, we must still learn whether there is a run to cancel.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), submitTimeout)
	defer cancel()
	queued, err := s.plan(ctx, thread, stateless, &req)
	if err == nil {
		queued.ID = runID
		run, err = s.threads.Submit(ctx, queued)
	}
	if err != nil {
		// The request may be a repeat, whose answers are stale because they were taken.
		earlier, missing := s.threads.Run(ctx, thread, runID)
		if missing != nil {
			return run, false, err
		}
		run = earlier
	}
	location := runPath(run)
	if stateless {
		location = "/runs/" + url.PathEscape(run.ID)
	}
	w.Header().Set("Content-Location", location)
	return run, req.OnDisconnect == "cancel", nil
}

// checkRun refuses what is wrong with a request whatever its thread holds.
func checkRun(req *wire.RunRequest) error {
	switch {
	case req.AssistantID == "":
		return web.Invalid("a run needs an assistant_id: the name of a graph")
	case req.Config.RecursionLimit < 0:
		return web.Invalid("recursion_limit cannot be negative")
	case req.Webhook != "":
		return web.Invalid("webhook is not supported: only the server's operator chooses where notices go, with serve --notify or queue.Config.Notify")
	}
	return cmp.Or(
		checkTiming(req), checkModes(req.StreamMode),
		oneOf("multitask_strategy", req.Strategy, "enqueue", "reject", "interrupt", "rollback", "steer"),
		oneOf("if_not_exists", req.IfNotExists, "reject", "create"),
		oneOf("on_disconnect", req.OnDisconnect, "continue", "cancel"),
		oneOf("on_completion", req.OnCompletion, "delete", "keep"),
	)
}

// plan returns a client's request as the queue takes it. It sets only the options
// that the client has, since a run that is continued keeps the rest of its own.
func (s *server) plan(ctx context.Context, thread string, stateless bool, req *wire.RunRequest) (queue.Request, error) {
	assistant, err := s.graphName(req.AssistantID)
	if err != nil {
		return queue.Request{}, err
	}
	name, err := s.threads.GraphOn(ctx, thread, assistant)
	if err != nil {
		return queue.Request{}, err
	}
	queued := queue.Request{
		Graph:          name,
		IfBusy:         queue.Strategy(req.Strategy),
		Delay:          delayOf(req),
		KeepLaterPause: true,
		MustExist:      !stateless && req.IfNotExists != "create",
		Temporary:      stateless && req.OnCompletion != "keep",
	}
	queued.Data, err = json.Marshal(runData{req.Metadata, req.StreamMode, req.StreamSubgraphs})
	if err != nil {
		return queued, err
	}
	queued.Options, err = s.optionsOf(thread, name, req)
	if err != nil {
		return queued, err
	}
	queued.Options.Metadata[threads.GraphKey] = assistant
	queued.Options.Metadata[assistantKey] = assistantID(assistant)
	if queued.Temporary {
		queued.Options.Metadata[temporaryKey] = "true"
	}
	values := s.newDecoder(s.threads.Graph(name), queued.Options)
	if isStart(req) {
		err = s.planStart(ctx, &queued, values, req)
	} else {
		err = s.planContinuation(ctx, &queued, values, req)
	}
	return queued, err
}

// isStart reports whether a request has input, and no command to take its place.
func isStart(req *wire.RunRequest) bool {
	command := cmp.Or(req.Command, &wire.Command{})
	return req.Input != nil && wire.Absent(command.Resume) && wire.Absent(command.Update) && wire.Absent(command.Goto)
}

// optionsOf returns the point in the thread that a request addresses, and its limits.
func (s *server) optionsOf(thread, name string, req *wire.RunRequest) (graph.Options, error) {
	var configured string
	_ = json.Unmarshal(req.Config.Configurable["checkpoint_id"], &configured) // The key is optional.
	opts, err := locate(thread, req.Checkpoint, cmp.Or(req.CheckpointID, configured))
	if err != nil {
		return opts, err
	}
	// An empty list becomes nil, so that it leaves the breakpoints as they are.
	opts.PauseBefore = append(opts.PauseBefore, req.InterruptBefore...)
	opts.PauseAfter = append(opts.PauseAfter, req.InterruptAfter...)
	opts.StepLimit = req.Config.RecursionLimit
	opts.Metadata = map[string]string{}
	for _, node := range slices.Concat(opts.PauseBefore, opts.PauseAfter) {
		err := checkNode(s.threads.Graph(name), node)
		if err != nil && node != "*" {
			return opts, err
		}
	}
	return opts, nil
}

func checkNode(g *graph.Graph, node string) error {
	if !slices.Contains(g.Nodes(), node) {
		return web.Invalid("there is no node %.64q; there are %q", node, g.Nodes())
	}
	return nil
}
