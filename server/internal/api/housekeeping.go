package api

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"

	"github.com/google/uuid"

	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

func (s *server) copyThread(w http.ResponseWriter, r *http.Request) error {
	t, err := s.namedThread(r)
	if err != nil {
		return err
	}
	metadata := maps.Clone(t.Head.Metadata)
	delete(metadata, temporaryKey)
	delete(metadata, threads.ScheduleKey)
	id := uuid.NewString()
	if err := t.Copy(r.Context(), id, metadata); err != nil {
		return err
	}
	return s.writeThread(w, r, id)
}

func (s *server) pruneThreads(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Threads  []string `json:"thread_ids"`
		Strategy string   `json:"strategy"`
	}
	if err := web.ReadJSON(w, r, &req); err != nil {
		return err
	}
	if req.Threads == nil || len(req.Threads) > maxLimit {
		return web.Invalid("thread_ids must list the threads to prune, and may have %d", maxLimit)
	}
	if err := oneOf("strategy", req.Strategy, "delete", "keep_latest"); err != nil {
		return err
	}
	prune := s.threads.PruneAll
	if cmp.Or(req.Strategy, "delete") == "delete" {
		prune = s.threads.DeleteAll
	}
	pruned := 0
	err := s.untilClose(r, func(ctx context.Context) (err error) {
		pruned, err = prune(ctx, req.Threads)
		return err
	})
	if err != nil && pruned > 0 {
		return fmt.Errorf("%d threads were pruned, and then: %w", pruned, err)
	}
	if err != nil {
		return err
	}
	return web.WriteJSON(w, map[string]int{"pruned_count": pruned})
}
