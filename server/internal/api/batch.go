package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

const maxBatch = 100

// createBatch checks all its runs before it stores any.
func (s *server) createBatch(w http.ResponseWriter, r *http.Request) error {
	var bodies []wire.Object
	if err := web.ReadJSON(w, r, &bodies); err != nil {
		return err
	}
	if len(bodies) == 0 || len(bodies) > maxBatch {
		return web.Invalid("a batch is a list of 1 to %d runs, and this has %d", maxBatch, len(bodies))
	}
	// A client that leaves must not leave half a batch.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), submitTimeout)
	defer cancel()
	planned := make([]queue.Request, len(bodies))
	for i, body := range bodies {
		var err error
		planned[i], err = s.planItem(ctx, body)
		if err != nil {
			return fmt.Errorf("run %d of the batch: %w; none was started", i+1, err)
		}
	}
	var runs []wire.Run
	for i, queued := range planned {
		run, err := s.threads.Submit(ctx, queued)
		if err != nil {
			return fmt.Errorf("run %d of the batch: %w; only those before it were started: %s", i+1, err, pathsOf(runs))
		}
		runs = append(runs, showRun(run))
	}
	return web.WriteJSON(w, runs)
}

func (s *server) planItem(ctx context.Context, body wire.Object) (queue.Request, error) {
	var req struct {
		wire.RunRequest
		Thread string `json:"thread_id"`
	}
	if err := web.Decode("its body", snakeKeys(body), &req); err != nil {
		return queue.Request{}, err
	}
	if err := checkRequest(req.Thread, &req.RunRequest); err != nil {
		return queue.Request{}, err
	}
	queued, err := s.prepare(ctx, req.Thread, &req.RunRequest)
	if err != nil {
		return queued, err
	}
	return queued, s.threads.CheckSubmit(ctx, queued)
}

func pathsOf(runs []wire.Run) []string {
	paths := make([]string, len(runs))
	for i, run := range runs {
		paths[i] = runPath(queue.Run{Thread: run.ThreadID, ID: run.RunID})
	}
	return paths
}

var capital = regexp.MustCompile(`[A-Z]`)

// snakeKeys encodes an object with keys like afterSeconds renamed to after_seconds. In a
// batch and in a command, the JavaScript client sends its options as it was given them.
func snakeKeys(fields wire.Object) json.RawMessage {
	renamed := wire.Object{}
	for key, value := range fields {
		snake := strings.ToLower(capital.ReplaceAllString(key, "_$0"))
		if !wire.Absent(value) && (snake == key || wire.Absent(fields[snake])) {
			renamed[snake] = value
		}
	}
	data, _ := json.Marshal(renamed) // It was decoded from JSON.
	return data
}
