package page

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// An event is a token, or a hint that the thread has changed.
type event struct {
	Seq       int         `json:"seq"`
	Attempt   int         `json:"attempt"`
	Kind      string      `json:"kind"`
	Namespace string      `json:"namespace,omitempty"`
	Task      string      `json:"task,omitempty"`
	Message   string      `json:"message,omitempty"`
	Delta     model.Delta `json:"delta,omitzero"`
}

// streamRun streams a run's events, one on each line.
func (s *server) streamRun(w http.ResponseWriter, r *http.Request) error {
	after, err := strconv.Atoi(cmp.Or(r.FormValue("after"), "0"))
	if err != nil {
		return web.Invalid("after must be the seq of an event")
	}
	run, err := s.threads.Run(r.Context(), r.FormValue("thread"), r.FormValue("run"))
	if err != nil {
		return err
	}
	ctx, done := s.mux.WhileOpen(r.Context())
	defer done()

	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	opts := queue.StreamOptions{After: after, Events: graph.EventToken | graph.EventTaskStart | graph.EventTaskEnd}
	for e, err := range s.threads.Stream(ctx, run, opts) {
		if err != nil && e.Kind != graph.EventEnd {
			break // The page connects again.
		}
		line, _ := json.Marshal(event{e.Seq, e.Attempt, e.Kind.String(), e.Namespace, e.TaskID, e.MessageID, e.Delta}) // It always encodes.
		if err := web.Write(w, append(line, '\n')); err != nil {
			break
		}
	}
	return nil
}
