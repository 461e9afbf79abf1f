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

	// Assistant is set for a saved one, and Branches if the run goes on from a given checkpoint.
	Assistant string `json:"assistant_id,omitempty"`
	Branches  bool   `json:"branches,omitempty"`

	// Sent has the request's input or command, if that is small.
	Sent wire.Object `json:"sent,omitempty"`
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
	run, err = s.start(r.Context(), r.PathValue("thread"), &req)
	if err != nil {
		return run, false, err
	}
	location := runPath(run)
	if r.PathValue("thread") == "" {
		location = "/runs/" + url.PathEscape(run.ID)
	}
	w.Header().Set("Content-Location", location)
	return run, req.OnDisconnect == "cancel", nil
}

// start stores a run on a thread, or with "" on one of its own.
func (s *server) start(ctx context.Context, thread string, req *wire.RunRequest) (queue.Run, error) {
	if err := checkRequest(thread, req); err != nil {
		return queue.Run{}, err
	}
	// If the client leaves now, we must still learn whether there is a run to cancel.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), submitTimeout)
	defer cancel()
	var run queue.Run
	queued, err := s.prepare(ctx, thread, req)
	if err == nil {
		run, err = s.threads.Submit(ctx, queued)
	}
	if err == nil {
		return run, nil
	}
	// The request may be a repeat, whose answers are stale because they were taken.
	earlier, missing := s.threads.Run(ctx, cmp.Or(thread, temporaryThread(req.RunID)), req.RunID)
	if missing != nil {
		return run, err
	}
	return earlier, nil
}

// checkRequest is checkRun with the ids. It gives the run one if it has none.
func checkRequest(thread string, req *wire.RunRequest) error {
	req.RunID = cmp.Or(req.RunID, uuid.NewString())
	return cmp.Or(checkID("thread", cmp.Or(thread, temporaryThread(req.RunID))), checkID("run", req.RunID), checkRun(req))
}

// prepare is plan for a run that is submitted now, and whose request has been checked.
func (s *server) prepare(ctx context.Context, thread string, req *wire.RunRequest) (queue.Request, error) {
	stateless := thread == ""
	if stateless {
		thread = temporaryThread(req.RunID)
	}
	if err := s.adoptParentsResume(ctx, thread, req); err != nil {
		return queue.Request{}, err
	}
	queued, err := s.plan(ctx, thread, stateless, req)
	if err != nil {
		return queued, err
	}
	queued.ID = req.RunID
	queued.Data = withSent(queued.Data, req)
	return queued, nil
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
	assistant, err := s.assistantFor(ctx, thread, req)
	if err != nil {
		return queue.Request{}, err
	}
	req = assistant.under(req)
	name, err := s.threads.GraphOn(ctx, thread, assistant.Graph)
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
	queued.Options, err = s.optionsOf(thread, name, req)
	if err != nil {
		return queued, err
	}
	queued.Options.Metadata[threads.GraphKey] = assistant.Graph
	queued.Options.Metadata[assistantKey] = assistant.ID
	if queued.Temporary {
		queued.Options.Metadata[temporaryKey] = "true"
	}
	values := s.newDecoder(s.threads.Graph(name), queued.Options)
	if isStart(req) {
		err = s.planStart(ctx, &queued, values, req)
	} else {
		err = s.planContinuation(ctx, &queued, values, req)
	}
	if err != nil {
		return queued, err
	}
	data := runData{Metadata: req.Metadata, Modes: req.StreamMode, Subgraphs: req.StreamSubgraphs, Branches: queued.Options.Checkpoint != 0}
	if assistant.ID != assistantID(assistant.Graph) {
		data.Assistant = assistant.ID
	}
	queued.Data, err = json.Marshal(data)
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
