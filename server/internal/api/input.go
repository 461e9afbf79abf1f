package api

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// maxLogged bounds the bytes of a request that a log line repeats.
const maxLogged = 512

// planStart completes the queue's request for a run that has new input.
func (s *server) planStart(ctx context.Context, queued *queue.Request, values *decoder, req *wire.RunRequest) error {
	at := &queued.Options
	if at.Namespace != "" {
		return web.Invalid("input goes to the outermost graph, so leave checkpoint_ns empty")
	}
	if at.Checkpoint != 0 && queued.IfBusy == queue.Steer {
		return web.Invalid("a run that steers adds to the thread as it is, so it cannot have a checkpoint")
	}
	if at.Checkpoint != 0 {
		t, err := s.threads.Get(ctx, at.Thread)
		if err != nil {
			return err
		}
		if _, err := t.StateAt(ctx, "", at.Checkpoint); err != nil {
			return err
		}
	}
	updates, ignored, err := values.input(ctx, req.Input)
	if err != nil {
		return err
	}
	if len(ignored) > 0 {
		s.mux.Logger.Warn("a run's input has keys that are not channels of its graph, and they are ignored",
			"graph", queued.Graph, "thread", at.Thread, "keys", text.Truncate(text.Some(ignored), maxLogged))
	}
	queued.Input = graph.With(updates...)
	at.Abandon = true
	at.Context, err = contextOf(req)
	return err
}

// contextOf returns a request's context laid over its configurable, or the zero value if it has neither.
func contextOf(req *wire.RunRequest) (graph.ContextValue, error) {
	fields := wire.Object{}
	maps.Copy(fields, req.Config.Configurable)
	for _, address := range []string{"thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map"} {
		delete(fields, address)
	}
	maps.DeleteFunc(fields, func(key string, _ json.RawMessage) bool { return strings.HasPrefix(key, parentPrefix) })
	maps.Copy(fields, req.Context)
	if len(fields) == 0 && req.Context == nil {
		return graph.ContextValue{}, nil
	}
	raw, err := json.Marshal(fields)
	return graph.Context[json.RawMessage]().Of(raw), err
}

// planContinuation completes a request to the queue that resumes or replays a run. Front ends
// send their context with every request, but a run that has begun keeps the one that it has.
func (s *server) planContinuation(ctx context.Context, queued *queue.Request, values *decoder, req *wire.RunRequest) error {
	c := cmp.Or(req.Command, &wire.Command{})
	updates, err := values.decode(ctx, "command.update", c.Update)
	if err != nil {
		return err
	}
	targets, err := values.targets(ctx, c.Goto)
	if err != nil {
		return err
	}
	at := &queued.Options
	t, err := s.threads.Get(ctx, at.Thread)
	if err != nil {
		return err
	}
	owner, err := t.GraphName(ctx)
	if err != nil {
		return err
	}
	if owner != queued.Graph && s.threads.Graph(owner) != nil {
		return web.Invalid("thread %q was last run by assistant %q, so %q cannot continue it", at.Thread, owner, queued.Graph)
	}
	if t.Head.Metadata[assistantKey] != "" && t.Head.Metadata[threads.GraphKey] == at.Metadata[threads.GraphKey] {
		delete(at.Metadata, assistantKey) // The thread stays with the assistant whose run this continues.
	}
	newest, err := t.State(ctx, at.Namespace)
	if err != nil {
		return err
	}

	answering := !wire.Absent(c.Resume)
	past := at.Checkpoint != 0 && (newest == nil || newest.Checkpoint != at.Checkpoint)
	var answers []graph.Answer
	from := newest
	switch {
	case answering && past:
		return web.Refuse(http.StatusConflict, "the thread has moved on from that checkpoint, so its interrupts cannot be answered")
	case answering:
		answers, err = s.answersOf(ctx, t, newest, c.Resume, at.Checkpoint != 0)
	case at.Checkpoint == graph.Origin:
		return web.Invalid("that checkpoint is the empty state before the thread's first, so there is nothing to continue: give it input")
	case past:
		from, err = t.StateAt(ctx, at.Namespace, at.Checkpoint)
	case newest == nil && len(t.Open) == 0:
		return web.Invalid("thread %q has never run, so there is nothing to continue: give it input", at.Thread)
	}
	if err != nil {
		return err
	}
	if !answering && at.Namespace == "" && beginsRun(from, targets) {
		at.Context, err = contextOf(req)
	}
	if past {
		queued.Input = graph.Replay().With(updates...).And(targets...)
		return err
	}
	queued.Input = graph.Resume(answers...).With(updates...).And(targets...)
	at.Namespace, at.Checkpoint = "", 0
	return err
}

// beginsRun reports whether going on from a state, which may be nil, is the start
// of a run: the state is finished and gets targets, or its work comes from an edit
// and belongs to no one yet.
func beginsRun(from *graph.Snapshot, targets []graph.Target) bool {
	switch {
	case from == nil:
		return false
	case len(from.Tasks) == 0:
		return len(targets) > 0
	}
	return from.Source == graph.SourceUpdate && from.Run.Principal == "" && from.Run.Context == nil
}
