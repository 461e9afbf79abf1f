// Package typed runs a graph as a function from one channel to another. Package compiled
// makes a subagent of that, and package agent a tool.
package typed

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/schema"
	"github.com/deepgraph-go/deepgraph/state"
)

// An Output is a channel that can be read whole.
type Output[T any] interface {
	state.Channel
	Get(state.Reader) T
}

// A Func is a graph with its input and its output.
type Func[In, Out any] struct {
	Graph  *graph.Graph
	Input  state.ValueChannel[In]
	Output Output[Out]
}

// Err returns everything that keeps the graph from being called.
func (f Func[In, Out]) Err() error {
	if f.Graph == nil {
		return errors.New("the graph is nil")
	}
	errs := []error{f.checkDeclared("input", f.Input), f.checkDeclared("output", f.Output)}
	if _, err := schema.ForModel[In](); err != nil {
		errs = append(errs, fmt.Errorf("a model could not write its input: %w", err))
	}
	if err := schema.CheckEncoded(reflect.TypeFor[Out]()); err != nil {
		errs = append(errs, fmt.Errorf("its output, a %s: %w", reflect.TypeFor[Out](), err))
	}
	return errors.Join(errs...)
}

func (f Func[In, Out]) checkDeclared(role string, c state.Channel) error {
	switch {
	case c == nil || channel.DefOf(c) == nil:
		return fmt.Errorf("the %s channel was not made with a constructor of package state", role)
	case !f.Graph.Declares(c):
		return fmt.Errorf("graph %q does not declare the %s channel %q, a %s: pass it to graph.New", f.Graph.Name(), role, c.Name(), channel.DefOf(c))
	}
	return nil
}

// A Report is an output as a model reads it. Only one of its fields is set.
type Report struct {
	Text string
	JSON json.RawMessage
}

// Call runs the graph as a child of ctx's task. The two share neither the input, the
// output nor the conversation.
func (f Func[In, Out]) Call(ctx context.Context, in In, opts graph.Options) (Report, error) {
	opts.Private = []state.Channel{f.Output, state.Messages}
	snap, err := f.Graph.Invoke(ctx, graph.With(f.Input.Of(in)), opts)
	if err != nil {
		return Report{}, err
	}
	def := channel.DefOf(f.Output)
	if def.Kind == channel.List && reflect.ValueOf(f.Output.Get(snap)).Len() == 0 {
		return Report{JSON: json.RawMessage("[]")}, nil // To find nothing is a result.
	}
	if channel.Read(snap, channel.NewHandle(def)) == nil {
		return Report{}, fmt.Errorf("graph %q finished without writing its output, the channel %q", f.Graph.Name(), def.Name)
	}
	return reportOf(f.Output.Get(snap))
}

// reportOf gives a string as text unless it is blank, and anything else as JSON.
func reportOf[T any](out T) (Report, error) {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(&out); err != nil {
		return Report{}, fmt.Errorf("the graph finished, but its output cannot be written as JSON: %w", err)
	}
	var text string
	err := json.Unmarshal(b.Bytes(), &text)
	if err == nil && strings.TrimSpace(text) != "" {
		return Report{Text: text}, nil
	}
	return Report{JSON: bytes.TrimSpace(b.Bytes())}, nil
}
