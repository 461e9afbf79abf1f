package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/schema"
	"github.com/deepgraph-go/deepgraph/internal/typed"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// GraphTool returns a tool that runs g as a child of the calling task, so that it pauses
// and resumes as a subagent does. The call's arguments go to the channel in, and its result
// is what out holds at the end, as for [compiled.Typed]. If an In is not a JSON object, it
// is the one argument "input". A mistake is reported by [tool.Tool.Err].
func GraphTool[In, Out any](name, description string, g *graph.Graph, in state.ValueChannel[In], out compiled.Output[Out]) tool.Tool {
	fn := typed.Func[In, Out]{Graph: g, Input: in, Output: out}
	run := func(ctx context.Context, input In) (tool.Result, error) { return callGraph(ctx, fn, input) }
	t := tool.New(name, description, run)
	s, err := schema.ForModel[In]()
	if err == nil && !s.IsObject() {
		t = tool.New(name, description, func(ctx context.Context, args soleArgument[In]) (tool.Result, error) { return run(ctx, args.Input) })
	}
	t.Resumes = true
	t.Child = toolChild{graph: g, err: fn.Err()}
	return t
}

type soleArgument[T any] struct {
	Input T `json:"input"`
}

// A toolChild is the [tool.Tool.Child] of a graph's tool.
type toolChild struct {
	graph *graph.Graph
	err   error
}

func (c toolChild) Err() error { return c.err }

func callGraph[In, Out any](ctx context.Context, fn typed.Func[In, Out], in In) (tool.Result, error) {
	call, ok := CallFrom(ctx)
	if !ok {
		return tool.Result{}, errors.New("a graph's tool works only inside an agent")
	}
	labels := map[string]string{compiled.LabelAgent: fn.Graph.Name(), compiled.LabelCall: call.ID}
	report, err := fn.Call(ctx, in, graph.Options{Key: call.ID, Labels: labels})
	if err != nil || report.JSON == nil {
		return tool.Text(report.Text), err
	}
	res := tool.Text(string(report.JSON))
	res.Structured = true
	return res, nil
}

// graph returns the one that the tool runs, or nil.
func (t *boundTool) graph() *graph.Graph {
	child, _ := t.Child.(toolChild)
	return child.graph
}

// toolGraphs returns those that the agent's tools run.
func (a *agent) toolGraphs() (graphs []*graph.Graph) {
	for _, name := range a.names {
		if g := a.tools[name].graph(); g != nil {
			graphs = append(graphs, g)
		}
	}
	return graphs
}

// checkStillFits returns [graph.ErrChanged] if a call's graph is under way, and the tool
// no longer takes its arguments. An error result would throw that work away.
func (t *boundTool) checkStillFits(call ToolCall) error {
	if t.graph() == nil || !call.Task.HasChild(call.ID) {
		return nil
	}
	if err := t.Validate(call.Args); err != nil {
		return fmt.Errorf("%w: a call of tool %q is under way, and no longer fits it: restore the type of its input, or abandon the work: %w", graph.ErrChanged, t.Name, err)
	}
	return nil
}

// checkGraph returns why the tool's graph, if it has one, could not go on with a call.
func (t *boundTool) checkGraph(ctx context.Context, call ToolCall) error {
	if t.graph() == nil {
		return nil
	}
	if err := t.checkStillFits(call); err != nil {
		return err
	}
	return call.Task.CheckChild(ctx, call.ID, t.graph())
}
