package cli

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/agentfile"
	"github.com/deepgraph-go/deepgraph/graph"
)

// A hosted agent is the file's, on --db, for a command that runs until it is stopped.
type hosted struct {
	agent *agentfile.Agent
	store *store
	graph *graph.Graph
}

func (a *app) host(ctx context.Context) (*hosted, error) {
	opened, err := a.openAgent(ctx, agentfile.Run)
	if err != nil {
		return nil, err
	}
	s, err := a.openStore(toCreate)
	if err != nil {
		opened.Close()
		return nil, err
	}
	h := &hosted{agent: opened, store: s}
	h.graph, err = opened.Graph(s.Saver)
	if err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

// inBackground calls f in a goroutine, and sends its error. A panic becomes that
// error, so that the runs under way are still drained.
func inBackground(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() {
		defer func() {
			if value := recover(); value != nil {
				result <- fmt.Errorf("panic: %v\n%s", value, debug.Stack())
			}
		}()
		result <- f()
	}()
	return result
}

func (h *hosted) close() {
	h.store.close()
	h.agent.Close()
}
