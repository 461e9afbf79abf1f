//go:build e2e

package page

import (
	"context"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// triage maps the parts of its message. It gives refunds to an agent, and asks about anything else.
func (w *world) triage(saver checkpoint.Saver, billing *graph.Graph) (*graph.Graph, error) {
	jobs, done := state.List[string]("jobs"), state.List[bool]("done")
	b := graph.New("triage", state.Messages, jobs, done)
	b.Node("split", func(_ context.Context, t *graph.Task) error {
		jobs.Append(t, strings.Split(state.Messages.Get(t)[0].Text(), ",")...)
		return nil
	})
	graph.Map(b, "work", jobs, done, func(ctx context.Context, job string) (bool, error) {
		if strings.HasPrefix(job, "Refund") {
			_, err := billing.Invoke(ctx, agent.Ask(job), graph.Options{Private: []state.Channel{state.Messages}})
			return true, err
		}
		keep, err := graph.Question[string, bool]{Key: "keep"}.Ask(graph.TaskFrom(ctx), "Keep it?")
		if keep {
			w.record("kept " + job)
		}
		return keep, err
	})
	b.Edge(graph.Start, "split")
	b.Edge("split", "work")
	return b.Compile(graph.Config{Checkpointer: saver})
}
