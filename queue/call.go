package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// A call is a request's input and options, as the first record of its run's
// log keeps them. A field of [graph.Options] that is to reach a queued run must
// be here, in newCall and in options.
type call struct {
	Input       json.RawMessage   `json:"input"`
	Namespace   string            `json:"namespace,omitempty"`
	Checkpoint  uint64            `json:"checkpoint,omitempty"`
	Abandon     bool              `json:"abandon,omitempty"`
	Name        string            `json:"name,omitempty"`
	StepLimit   int               `json:"step_limit,omitempty"`
	Concurrency int               `json:"concurrency,omitempty"`
	Tokens      int64             `json:"token_budget,omitempty"`
	Calls       int64             `json:"call_budget,omitempty"`
	Cost        float64           `json:"cost_budget,omitempty"`
	PauseBefore []string          `json:"pause_before,omitzero"`
	PauseAfter  []string          `json:"pause_after,omitzero"`
	Labels      map[string]string `json:"labels,omitempty"`
	Events      graph.EventKind   `json:"events,omitempty"`
	KeepUsage   bool              `json:"keep_usage,omitempty"`

	Principal string             `json:"principal,omitempty"`
	Context   graph.ContextValue `json:"context,omitzero"`
}

func newCall(input json.RawMessage, o *graph.Options) *call {
	return &call{
		Input:       input,
		Namespace:   o.Namespace,
		Checkpoint:  o.Checkpoint,
		Abandon:     o.Abandon,
		Name:        o.Name,
		StepLimit:   o.StepLimit,
		Concurrency: o.Concurrency,
		Tokens:      o.Budget.Tokens,
		Calls:       o.Budget.Calls,
		Cost:        o.Budget.Cost,
		PauseBefore: o.PauseBefore,
		PauseAfter:  o.PauseAfter,
		Labels:      o.Labels,
		Events:      o.Events,
		KeepUsage:   o.KeepUsage,
		Principal:   o.Principal,
		Context:     o.Context,
	}
}

func (c *call) options() graph.Options {
	return graph.Options{
		Namespace:   c.Namespace,
		Checkpoint:  c.Checkpoint,
		Abandon:     c.Abandon,
		Name:        c.Name,
		StepLimit:   c.StepLimit,
		Concurrency: c.Concurrency,
		Budget:      graph.Budget{Tokens: c.Tokens, Calls: c.Calls, Cost: c.Cost},
		PauseBefore: c.PauseBefore,
		PauseAfter:  c.PauseAfter,
		Labels:      c.Labels,
		Events:      c.Events,
		KeepUsage:   c.KeepUsage,
		Principal:   c.Principal,
		Context:     c.Context,
	}
}

// These are the modes of an input that [graph.Graph.EncodeInput] has encoded.
const (
	modeNew = iota
	modeResume
	modeReplay
	modeWake
)

func (c *call) mode() int {
	var input struct {
		Mode int `json:"mode"`
	}
	_ = json.Unmarshal(c.Input, &input) // Damage is reported when the graph decodes the input.
	return input.Mode
}

// onlyAdds reports whether the call is new input that does nothing but set and add.
func (c *call) onlyAdds() bool {
	var input struct {
		Writes  []channel.Recorded `json:"writes"`
		Targets []json.RawMessage  `json:"targets"`
	}
	_ = json.Unmarshal(c.Input, &input) // The graph has just encoded it.
	removes := slices.ContainsFunc(input.Writes, func(w channel.Recorded) bool { return w.Verb == channel.Delete || w.Verb == channel.Clear })
	return c.mode() == modeNew && c.Checkpoint == 0 && len(input.Targets) == 0 && !removes
}

func (c *call) role() role {
	mode := c.mode()
	switch {
	case mode == modeResume || mode == modeWake:
		return roleResume
	case mode == modeReplay || c.Checkpoint != 0:
		return roleFork
	case c.Abandon:
		return roleAbandon
	}
	return roleInput
}

// encode returns the call as its record keeps it.
func (c *call) encode() ([]byte, error) {
	data, err := json.Marshal(c)
	if failure, ok := errors.AsType[*json.MarshalerError](err); ok {
		return nil, failure.Err // The context says what is wrong with it.
	}
	if err != nil {
		return nil, fmt.Errorf("the run's options cannot be stored: %w", err)
	}
	return data, nil
}

// readCall returns the call that a run was submitted with.
func (q *Queue) readCall(ctx context.Context, e *entry) (*call, error) {
	var data []byte
	for rec, err := range q.saver.Read(ctx, e.stored.Thread, e.log(), 1) {
		if err != nil {
			return nil, err
		}
		data = rec.Data
	}
	var c call
	err := json.Unmarshal(data, &c)
	if err != nil || c.Input == nil {
		return nil, e.wrap(fmt.Errorf("its request cannot be read: %w", checkpoint.ErrCorrupt))
	}
	return &c, nil
}
