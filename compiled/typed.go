package compiled

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/schema"
	"github.com/deepgraph-go/deepgraph/internal/typed"
	"github.com/deepgraph-go/deepgraph/state"
)

// An Output is the channel of a graph's result: a value, a reducer or a list.
type Output[T any] interface {
	state.Channel
	Get(state.Reader) T
}

// Typed is like [Graph] for a graph that has no use for messages. The task goes to the
// channel in, and the report is what out holds at the end. Neither is shared with the parent.
//
// If an In is a string, it is the task's text. Otherwise the task is JSON, whose schema is
// derived as for a tool's arguments and shown to the parent's model. A string is reported as
// text, and anything else as JSON. A run that does not write out has failed, unless that is a list.
func Typed[In, Out any](g *graph.Graph, in state.ValueChannel[In], out Output[Out]) Runnable {
	r := &typedGraph[In, Out]{fn: typed.Func[In, Out]{Graph: g, Input: in, Output: out}}
	r.err = r.fn.Err()
	if r.err != nil {
		return r
	}
	r.schema, _ = schema.ForModel[In]() // Err has checked.
	var root struct{ Type string }
	err := json.Unmarshal(r.schema.JSON(), &root)
	r.takesText = err == nil && root.Type == "string"
	return r
}

// A typedRunnable is a typedGraph of any types.
type typedRunnable interface {
	Err() error
	child() *graph.Graph
	instructions() string
	checkTask(task string) error
}

type typedGraph[In, Out any] struct {
	fn        typed.Func[In, Out]
	schema    *schema.Schema
	takesText bool // takesText is set if an In is a string in JSON.
	err       error
}

func (r *typedGraph[In, Out]) Err() error { return r.err }

func (r *typedGraph[In, Out]) child() *graph.Graph { return r.fn.Graph }

// instructions tells a model how to write a task, unless any text will do.
func (r *typedGraph[In, Out]) instructions() string {
	switch {
	case r.err != nil || reflect.TypeFor[In]() == reflect.TypeFor[string]():
		return ""
	case r.takesText:
		return fmt.Sprintf(`For this one, "description" must be only a text that fits this schema: %s`, r.schema.JSON())
	}
	return fmt.Sprintf(`For this one, "description" must be a string that holds only JSON, which fits this schema: %s`, r.schema.JSON())
}

func (r *typedGraph[In, Out]) checkTask(task string) error {
	_, err := r.parse(task)
	return err
}

// parse reads a task, whose JSON may be in a code fence.
func (r *typedGraph[In, Out]) parse(task string) (in In, err error) {
	if r.err != nil {
		return in, r.err
	}
	data := []byte(task)
	body, fenced := strings.CutPrefix(strings.TrimSpace(task), "```")
	switch {
	case r.takesText:
		data, _ = json.Marshal(task) // A string always encodes.
	case fenced:
		data = []byte(strings.TrimSuffix(strings.TrimPrefix(body, "json"), "```"))
	}
	in, err = schema.Decode[In](r.schema, data)
	if err != nil {
		return in, fmt.Errorf("the description does not fit the subagent's input, so nothing ran: %w\n%s", err, r.instructions())
	}
	return in, nil
}

func (r *typedGraph[In, Out]) Delegate(ctx context.Context, req Request) (Result, error) {
	in, err := r.parse(req.Task())
	if err != nil {
		return Result{}, err
	}
	report, err := r.fn.Call(ctx, in, req.options())
	if report.Text != "" {
		return Text(report.Text), err
	}
	return Result{Response: report.JSON}, err
}

// IsTyped reports whether [Typed] made the subagent's runnable, which then has no conversation.
func (s SubAgent) IsTyped() bool {
	_, ok := s.Runnable.(typedRunnable)
	return ok
}

// FullDescription returns one line for a model: Description, and the form of a typed subagent's task.
func (s SubAgent) FullDescription() string {
	line := strings.Join(strings.Fields(s.Description), " ")
	if r, ok := s.Runnable.(typedRunnable); ok {
		return strings.TrimSpace(line + " " + r.instructions())
	}
	return line
}

// CheckTask returns why a typed subagent would refuse a task, in words for a model.
func (s SubAgent) CheckTask(task string) error {
	if r, ok := s.Runnable.(typedRunnable); ok {
		return r.checkTask(task)
	}
	return nil
}
