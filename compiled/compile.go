package compiled

import (
	"cmp"
	"context"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// Compile returns the subagent as a graph of its own, which takes a task in [state.Messages]
// and reports as [Graph] describes. It is for what needs such a graph, as an MCP server
// does. Channels are those that the graph shares with the runnable.
func (s SubAgent) Compile(config graph.Config, channels ...state.Channel) (*graph.Graph, error) {
	if err := s.Err(); err != nil {
		return nil, err
	}
	var opts graph.NodeOptions
	if s.Graph() != nil {
		opts.Calls = []*graph.Graph{s.Graph()}
	}
	const node = "delegate"
	b := graph.New(s.Name, append([]state.Channel{state.Messages, Response}, channels...)...)
	b.Node(node, s.delegate, opts)
	b.Edge(graph.Start, node)
	return b.Compile(config)
}

func (s SubAgent) delegate(ctx context.Context, t *graph.Task) error {
	res, err := s.Runnable.Delegate(ctx, Request{
		Name:     s.Name,
		CallID:   cmp.Or(t.Label(LabelCall), t.Thread()),
		Key:      t.ID(),
		Messages: state.Messages.Get(t),
		Formerly: s.FormerNames(),
	})
	if err != nil {
		return err
	}
	state.Messages.Add(t, res.Messages...)
	Response.Set(t, res.Response)
	return nil
}
