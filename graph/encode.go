package graph

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/program"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// A storedInput is the JSON form of an Input. Queued runs keep it.
type storedInput struct {
	Mode    inputMode          `json:"mode,omitempty"`
	Writes  []channel.Recorded `json:"writes,omitempty"`
	Answers []storedAnswer     `json:"answers,omitempty"`
	Targets []storedSend       `json:"targets,omitempty"`
	Version int                `json:"version,omitempty"`
}

type storedAnswer struct {
	ID    string          `json:"id"`
	Value json.RawMessage `json:"value"`
}

type storedSend struct {
	Node string             `json:"node"`
	Send bool               `json:"send,omitempty"`
	Args []channel.Recorded `json:"args,omitempty"`
}

// EncodeInput returns an input as JSON, for [Graph.DecodeInput] in another
// process or at another time. Its updates run now, and so may not read state.
func (g *Graph) EncodeInput(in Input) (_ json.RawMessage, err error) {
	defer catch(&err)
	stored := storedInput{Mode: in.mode, Version: g.config.Version}
	stored.Writes, err = g.record(in.edit.Updates)
	if err != nil {
		return nil, err
	}
	for _, a := range in.answers {
		if a.err != nil {
			return nil, fmt.Errorf("%w to interrupt %s: %w", ErrAnswer, a.ID, a.err)
		}
		stored.Answers = append(stored.Answers, storedAnswer{ID: a.ID, Value: a.Value})
	}
	for _, to := range in.edit.Targets {
		if g.program.Node(to.Node) == nil && to.Node != End {
			return nil, fmt.Errorf("graph %q has no node %.64q", g.Name(), to.Node)
		}
		args, err := g.record(to.Args)
		if err != nil {
			return nil, err
		}
		stored.Targets = append(stored.Targets, storedSend{Node: to.Node, Send: to.Send, Args: args})
	}
	return channel.Encode(stored)
}

func (g *Graph) record(updates []state.Update) ([]channel.Recorded, error) {
	return g.program.Schema.Record(func(w channel.Writer) { planner.Write(w, updates) })
}

// DecodeInput is the inverse of [Graph.EncodeInput]. If a channel that the
// input writes no longer fits, the error is [ErrChanged]. Any number of runs may
// use the result.
func (g *Graph) DecodeInput(data json.RawMessage) (Input, error) { return g.decodeInput(data, g) }

// decodeInput is DecodeInput for an input that was encoded for the graph outermost.
func (g *Graph) decodeInput(data json.RawMessage, outermost *Graph) (in Input, err error) {
	defer catch(&err)
	stored, err := channel.Decode[storedInput](data)
	if err != nil || stored.Mode > wake {
		return in, errors.New("the data is not an input that this version of EncodeInput made")
	}
	if err := outermost.checkNotNewer(stored.Version); err != nil {
		return Input{}, err
	}
	in.mode = stored.Mode
	in.edit.Updates, err = g.playback(stored.Writes)
	if err != nil {
		return Input{}, changed(err)
	}
	for _, a := range stored.Answers {
		in.answers = append(in.answers, Answer{ID: a.ID, Value: a.Value})
	}
	for _, to := range stored.Targets {
		if g.program.Node(to.Node) == nil && to.Node != End {
			return Input{}, fmt.Errorf("%w: the input goes to node %.64q, which graph %q no longer has", ErrChanged, to.Node, g.Name())
		}
		args, err := g.playback(to.Args)
		if err != nil {
			return Input{}, changed(err)
		}
		in.edit.Targets = append(in.edit.Targets, program.Target{Node: to.Node, Send: to.Send, Args: args})
	}
	return in, nil
}

// changed returns err as an [ErrChanged].
func changed(err error) error {
	if errors.Is(err, ErrChanged) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrChanged, err)
}

func (g *Graph) playback(writes []channel.Recorded) ([]state.Update, error) {
	play, err := g.program.Schema.Playback(writes)
	if err != nil || len(writes) == 0 {
		return nil, err
	}
	return []state.Update{func(w state.Writer) { play(w) }}, nil
}

// DecodeUpdate returns the update that writes a JSON value to the channel with
// the given name, for input that comes from outside the program. The value has
// the shape that [Values.JSON] gives: it sets a value, is folded into a
// reducer, or adds to a list, conversation or map. In a map, null deletes. A
// channel that is private, internal or read-only is refused.
func (g *Graph) DecodeUpdate(name string, value json.RawMessage) (_ state.Update, err error) {
	defer catch(&err)
	if !json.Valid(value) {
		return nil, fmt.Errorf("the value for channel %.64q is not JSON", name)
	}
	writes, err := g.program.Schema.Parse(name, value)
	if err != nil {
		return nil, err
	}
	if name == state.Messages.Name() && g.Declares(state.Messages) {
		messages, err := channel.Decode[[]model.Message](value)
		if err != nil {
			return nil, fmt.Errorf("channel %q holds messages: %w", name, err)
		}
		return state.Messages.Of(messages...), nil
	}
	play, err := g.program.Schema.Playback(writes)
	if err != nil {
		return nil, err
	}
	return func(w state.Writer) { play(w) }, nil
}
