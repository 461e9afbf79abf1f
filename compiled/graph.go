package compiled

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// Response is the channel of a graph's structured response. A graph that
// declares and sets it reports that JSON instead of text. Null means none.
var Response = state.Value[json.RawMessage]("structured_response").Private()

// Labels on the events of an agent and of everything that runs inside it.
const (
	LabelAgent = "lc_agent_name"            // the innermost agent or subagent
	LabelCall  = "lc_subagent_tool_call_id" // the innermost call that delegated
)

// Graph returns a runnable that runs g as a child of the calling task, so that
// g's checkpoints, pauses and events are the parent's. G must declare
// [state.Messages], which starts as the request's messages and stays its own.
// It shares any other channel that both graphs declare.
func Graph(g *graph.Graph) Runnable { return graphRunnable{g} }

type graphRunnable struct{ graph *graph.Graph }

func (r graphRunnable) check() error {
	switch {
	case r.graph == nil:
		return errors.New("the graph is nil")
	case !r.graph.Declares(state.Messages):
		return fmt.Errorf("graph %q has no messages channel to take the task and report in: pass state.Messages to graph.New, or use compiled.Typed", r.graph.Name())
	}
	return nil
}

func (r graphRunnable) Delegate(ctx context.Context, req Request) (Result, error) {
	if err := r.check(); err != nil {
		return Result{}, err
	}
	// The ids must be the same when the call is entered again, or the first
	// entry's input would look like the graph's own.
	input, given := slices.Clone(req.Messages), make(map[string]bool, len(req.Messages))
	for i := range input {
		if input[i].ID == "" {
			input[i].ID = req.Key + "-" + strconv.Itoa(i)
		}
		given[input[i].ID] = true
	}
	snap, err := r.graph.Invoke(ctx, graph.With(state.Messages.Of(input...)).With(req.With...), req.options())
	if snap == nil {
		return Result{}, err
	}
	res := Result{Messages: slices.DeleteFunc(slices.Clone(state.Messages.Get(snap)), func(m model.Message) bool { return given[m.ID] })}
	res.State = snap
	if err == nil && r.graph.Declares(Response) && string(Response.Get(snap)) != "null" {
		res.Response = Response.Get(snap)
	}
	return res, err
}

// options returns those of the child run that does the task.
func (r Request) options() graph.Options {
	opts := graph.Options{Key: r.CallID, Name: r.Name, Formerly: r.Formerly}
	if r.Name != "" {
		opts.Labels = map[string]string{LabelAgent: r.Name, LabelCall: r.CallID}
	}
	return opts
}
