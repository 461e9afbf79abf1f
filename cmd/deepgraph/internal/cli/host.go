package cli

import (
	"context"

	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/agentfile"
	"github.com/deepgraph-go/deepgraph/graph"
)

// A hosted agent is the file's, on --db, for a command that runs until it is stopped.
type hosted struct {
	agent *agentfile.Agent
	store *store
	graph *graph.Graph
}

func (a *app) host(ctx context.Context) (_ *hosted, err error) {
	var h hosted
	if h.agent, err = a.openAgent(ctx, agentfile.Run); err != nil {
		return nil, err
	}
	if h.store, err = a.openStore(toCreate); err != nil {
		h.agent.Close()
		return nil, err
	}
	if h.graph, err = h.agent.Graph(h.store.Saver); err != nil {
		h.close()
		return nil, err
	}
	return &h, nil
}

func (h *hosted) close() {
	h.store.close()
	h.agent.Close()
}
