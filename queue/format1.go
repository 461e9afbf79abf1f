package queue

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// contextChannel is the channel in which format 1 kept a run's context.
const contextChannel = "run_context"

// adoptContext makes what a call of format 1 writes to that channel its context.
// The write is dropped if the graph no longer takes it.
func (x *attempt) adoptContext(ctx context.Context, g *graph.Graph, c *call) error {
	value, rest := splitContext(c.Input)
	if value == nil {
		return nil
	}
	_, err := g.DecodeInput(c.Input)
	if errors.Is(err, graph.ErrChanged) {
		c.Input = rest
	}
	if c.mode() != modeNew {
		// The run that this call continues keeps the context that it has.
		snap, err := x.q.archive().State(ctx, graph.Options{Thread: x.thread, Checkpoint: c.Checkpoint})
		if err == nil && snap.Run.Context != nil {
			return nil
		}
		if err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
			return err
		}
	}
	c.Context = graph.Context[json.RawMessage]().Of(value)
	return nil
}

// splitContext returns the value that an encoded input gives contextChannel, or
// nil, and the input without that. Damage is left for the graph to report.
func splitContext(input json.RawMessage) (value, rest json.RawMessage) {
	var fields map[string]json.RawMessage
	var writes []channel.Recorded
	err := json.Unmarshal(input, &fields)
	if err == nil {
		err = json.Unmarshal(fields["writes"], &writes)
	}
	if err != nil {
		return nil, input
	}
	isContext := func(w channel.Recorded) bool { return w.Channel == contextChannel }
	for _, w := range writes {
		if isContext(w) {
			value = w.Value
		}
	}
	// All of this has just been decoded, so it encodes.
	fields["writes"], _ = json.Marshal(slices.DeleteFunc(writes, isContext))
	rest, _ = json.Marshal(fields)
	return value, rest
}
