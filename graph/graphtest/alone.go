package graphtest

import (
	"context"
	"slices"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/id"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// Options are what a node or a tool finds around it.
type Options struct {
	// State is written before it runs.
	State []state.Update

	// Channels lists those that it uses, apart from any that State writes.
	Channels []state.Channel

	// Signals lists those that it waits for.
	Signals []graph.AnySignal

	// Principal and Context are as in [graph.Options].
	Principal string
	Context   graph.ContextValue

	// Checkpointer holds its thread and the store. The default is a new [checkpoint.Memory].
	Checkpointer checkpoint.Saver
}

// Node runs a node's function until it returns. It may go to any node, and none of those runs.
func Node(t testing.TB, fn func(context.Context, *graph.Task) error, opts Options) *Run {
	t.Helper()
	const name = "node"
	b := graph.New("test", opts.channels()...)
	b.Node(name, fn)
	b.Edge(graph.Start, name)
	g, err := b.Compile(graph.Config{Checkpointer: opts.saver(), Signals: opts.Signals})
	if err != nil {
		t.Fatal(err)
	}
	return opts.run(t, g, name)
}

// toolsNode is the node of an agent that runs its calls.
const toolsNode = "tools"

// Tool has an agent call a tool once, with args as JSON. As for any agent, an error of the
// tool's own is an error result.
func Tool(t testing.TB, tested tool.Tool, args string, opts Options) *Run {
	t.Helper()
	request := model.User("Call the tool.")
	script := modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		if req.Messages[len(req.Messages)-1].Role == model.RoleUser {
			return model.Assistant("", model.Call{ID: id.New(), Name: tested.Name, Args: args}), nil
		}
		return model.Assistant("Done."), nil
	})
	g, err := agent.New(agent.Config{
		Model:        script,
		Tools:        []tool.Tool{tested},
		Channels:     opts.channels(),
		Signals:      opts.Signals,
		Checkpointer: opts.saver(),
	})
	if err != nil {
		t.Fatal(err)
	}
	return opts.run(t, g, toolsNode, state.Messages.Of(request))
}

func (o *Options) channels() []state.Channel {
	all := slices.Clone(o.Channels)
	for _, update := range o.State {
		if update == nil {
			continue
		}
		for _, c := range channel.Written(func(w channel.Writer) { update(w) }) {
			all = append(all, c)
		}
	}
	return all
}

func (o *Options) saver() checkpoint.Saver {
	if o.Checkpointer == nil {
		return new(checkpoint.Memory)
	}
	return o.Checkpointer
}

// run starts g, of which only the named node is under test. More is written after the state.
func (o *Options) run(t testing.TB, g *graph.Graph, node string, more ...state.Update) *Run {
	t.Helper()
	r := &Run{t: t, graph: g, alone: node, Writes: new(channel.Frozen)}
	in := graph.With(slices.Concat(o.State, more)...)
	r.start(in, graph.Options{Thread: id.New(), Principal: o.Principal, Context: o.Context})
	return r
}

// finishAlone notes what the node under test has done.
func (r *Run) finishAlone(writes *graph.Changes, targets *targetList) {
	r.Writes = writes
	targets.mu.Lock()
	r.Targets = targets.all
	targets.mu.Unlock()
	if r.alone != toolsNode {
		return
	}
	for _, m := range state.Messages.Get(writes) {
		if m.Role == model.RoleTool {
			r.Result = m
		}
	}
}
