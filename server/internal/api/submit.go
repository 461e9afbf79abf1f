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
	_ = json.Unmarshal(run.Data, &d) // a Go program's runs have data of its own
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
	order, err := s.plan(ctx, thread, stateless, &req)
	if err == nil {
		order.ID = runID
		run, err = s.threads.Submit(ctx, order)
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
	}
	return cmp.Or(
		unsupported("webhook", req.Webhook != ""), unsupported("after_seconds", req.AfterSeconds != 0), checkModes(req.StreamMode),
		oneOf("multitask_strategy", req.Strategy, "enqueue", "reject", "interrupt", "rollback"),
		oneOf("if_not_exists", req.IfNotExists, "reject", "create"),
		oneOf("on_disconnect", req.OnDisconnect, "continue", "cancel"),
		oneOf("on_completion", req.OnCompletion, "delete", "keep"),
	)
}

// plan returns a client's request as the queue takes it.
func (s *server) plan(ctx context.Context, thread string, stateless bool, req *wire.RunRequest) (order queue.Request, err error) {
	order.Graph, err = s.graphName(req.AssistantID)
	if err != nil {
		return order, err
	}
	order.IfBusy = queue.Strategy(req.Strategy)
	order.KeepLaterPause = true
	order.MustExist, order.Temporary = !stateless && req.IfNotExists != "create", stateless && req.OnCompletion != "keep"
	order.Data, err = json.Marshal(runData{req.Metadata, req.StreamMode, req.StreamSubgraphs})
	if err != nil {
		return order, err
	}
	var configured string
	_ = json.Unmarshal(req.Config.Configurable["checkpoint_id"], &configured) // if it is there
	at, err := locate(thread, req.Checkpoint, cmp.Or(req.CheckpointID, configured))
	if err != nil {
		return order, err
	}
	order.Input, err = s.inputOf(ctx, order.Graph, &at, req)
	if err != nil {
		return order, err
	}
	settings, err := contextOf(s.threads.Graph(order.Graph), req)
	if err != nil {
		return order, err
	}
	if at.Namespace == "" {
		order.Input = order.Input.With(settings...)
	}
	// An empty list becomes nil, so that it leaves the graph's own breakpoints.
	at.PauseBefore, at.PauseAfter = append(at.PauseBefore, req.InterruptBefore...), append(at.PauseAfter, req.InterruptAfter...)
	at.StepLimit = req.Config.RecursionLimit
	at.Metadata = map[string]string{threads.GraphKey: order.Graph, assistantKey: assistantID(order.Graph)}
	if order.Temporary {
		at.Metadata[temporaryKey] = "true"
	}
	order.Options = at
	for _, node := range slices.Concat(at.PauseBefore, at.PauseAfter) {
		if node != "*" {
			err = cmp.Or(err, checkNode(s.threads.Graph(order.Graph), node))
		}
	}
	return order, err
}

func checkNode(g *graph.Graph, node string) error {
	if !slices.Contains(g.Nodes(), node) {
		return web.Invalid("there is no node %.64q; there are %q", node, g.Nodes())
	}
	return nil
}

// inputOf returns how a run starts, and adjusts at to suit.
func (s *server) inputOf(ctx context.Context, name string, at *graph.Options, req *wire.RunRequest) (graph.Input, error) {
	c := cmp.Or(req.Command, &wire.Command{})
	if req.Input == nil || !wire.Absent(c.Resume) || !wire.Absent(c.Update) || !wire.Absent(c.Goto) {
		return s.continuation(ctx, name, at, c)
	}
	if at.Namespace != "" {
		return graph.Input{}, web.Invalid("input goes to the outermost graph, so leave checkpoint_ns empty")
	}
	if at.Checkpoint != 0 {
		t, err := s.threads.Get(ctx, at.Thread)
		if err != nil {
			return graph.Input{}, err
		}
		if _, err := t.StateAt(ctx, "", at.Checkpoint); err != nil {
			return graph.Input{}, err
		}
	}
	at.Abandon = true
	updates, err := updatesOf(s.threads.Graph(name), req.Input)
	return graph.With(updates...), err
}

// continuation is inputOf for a run that has no new input.
func (s *server) continuation(ctx context.Context, name string, at *graph.Options, c *wire.Command) (in graph.Input, err error) {
	g := s.threads.Graph(name)
	updates, badUpdate := decodeUpdates(g, "command.update", c.Update)
	targets, badGoto := decodeTargets(g, c.Goto)
	t, err := s.threads.Get(ctx, at.Thread)
	if err := cmp.Or(badUpdate, badGoto, err); err != nil {
		return in, err
	}
	owner, err := t.GraphName(ctx)
	if err != nil {
		return in, err
	}
	if owner != name && s.threads.Graph(owner) != nil {
		return in, web.Invalid("thread %q was last run by assistant %q, so %q cannot continue it", at.Thread, owner, name)
	}
	newest, err := t.State(ctx, at.Namespace)
	if err != nil {
		return in, err
	}
	past := at.Checkpoint != 0 && (newest == nil || newest.Checkpoint != at.Checkpoint)
	switch answering := !wire.Absent(c.Resume); {
	case answering && past:
		err = web.Refuse(http.StatusConflict, "the thread has moved on from that checkpoint, so its interrupts cannot be answered")
	case answering:
		var answers []graph.Answer
		answers, err = answersOf(t, newest, c.Resume)
		in = graph.Resume(answers...)
	case past:
		_, err = t.StateAt(ctx, at.Namespace, at.Checkpoint)
		return graph.Replay().With(updates...).And(targets...), err
	case newest == nil && len(t.Open) == 0:
		err = web.Invalid("thread %q has never run, so there is nothing to continue: give it input", at.Thread)
	default:
		in = graph.Resume()
	}
	at.Namespace, at.Checkpoint = "", 0
	return in.With(updates...).And(targets...), err
}

// decodeTargets reads a node's name, a {node, input} to send, or a list of those.
func decodeTargets(g *graph.Graph, raw json.RawMessage) (targets []graph.Target, err error) {
	var items []json.RawMessage
	_ = json.Unmarshal(wire.List(raw), &items) // which fails only if there is none
	for _, item := range items {
		var send struct {
			Node  string          `json:"node"`
			Input json.RawMessage `json:"input"`
			Args  json.RawMessage `json:"args"` // as JavaScript's Send has it
		}
		if json.Unmarshal(item, &send.Node) == nil {
			targets = append(targets, graph.Goto(send.Node))
		} else {
			if err := web.Decode("command.goto", item, &send); err != nil {
				return nil, err
			}
			if wire.Absent(send.Input) {
				send.Input = send.Args
			}
			args, err := decodeUpdates(g, "the input in command.goto", send.Input)
			if err != nil {
				return nil, err
			}
			targets = append(targets, graph.Send(send.Node, args...))
		}
		if err := checkNode(g, send.Node); err != nil && send.Node != graph.End {
			return nil, err
		}
	}
	return targets, nil
}
