package background

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
	"github.com/deepgraph-go/deepgraph/internal/tasks"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// These are keys of the metadata of a local task's thread. They hold the id of the
// thread that started it, and the name of its subagent.
const (
	ParentKey   = inbox.ParentMetadata
	SubAgentKey = inbox.SubAgentMetadata
)

// Options say what a local task starts with. The zero Options give it only its description.
type Options struct {
	// Start returns what to write to a new task's state, ahead of its description. It
	// gets the context of the tool's call. A fork needs it, for its conversation.
	Start func(ctx context.Context, id string) []state.Update

	// Channels lists those that Start takes to a task, and that the caller brings back
	// with [Ended] and [State]. The agent may share no other with the subagent.
	Channels []state.Channel

	// Signals lists those that the subagent waits for, if it is not a graph.
	Signals []graph.AnySignal
}

// Local returns a subagent whose tasks run on the queue that runs their parent, with its
// principal and context and within its budget. The end of a task reaches the parent's
// next model call, or starts a run if the parent is idle.
func Local(s compiled.SubAgent, o Options) SubAgent {
	local := SubAgent{
		Name: s.Name, Description: s.FullDescription(), Formerly: s.FormerNames(), Graph: s.Graph(), Err: s.Err(),
		Runner: &localRunner{name: s.Name, start: o.Start}, Carried: append([]state.Channel{state.Messages}, o.Channels...),
	}
	switch {
	case local.Err != nil:
	case s.Mode == compiled.Fork && o.Start == nil:
		local.Err = fmt.Errorf("subagent %q is a fork, and needs Options.Start to give it a conversation", s.Name)
	case local.Graph == nil || s.IsTyped():
		local.Wrapped = s.Graph()
		local.Graph, local.Err = s.Compile(graph.Config{Signals: o.Signals}, o.Channels...)
	}
	return local
}

// Ended returns the id of the task whose end a message tells the model of, or "". That
// is a task's report, or the result of a call about that one task.
func Ended(m model.Message) string {
	id, isReport := tasks.Reported(m)
	if isReport {
		return id
	}
	if m.Role != model.RoleTool || !slices.Contains([]string{StartTool, checkTool, updateTool, cancelTool}, m.Name) {
		return ""
	}
	var report tasks.Report
	err := json.Unmarshal([]byte(m.Text()), &report)
	if err != nil || report.Status == tasks.Running || report.Status == tasks.Waiting {
		return ""
	}
	return report.ID
}

// State returns the newest state of a local task, or nil if it has none. Ctx must be
// that of a tool or a hook of the agent that started it.
func State(ctx context.Context, id string) (*graph.Snapshot, error) {
	host := tasks.HostOf(ctx)
	if host == nil {
		return nil, graph.ErrNoQueue
	}
	_, snap, err := host.Look(ctx, id)
	return snap, err
}

// FirstState is like [State] for the state that the task began with, which has what
// [Options.Start] gave it. It also returns nil if that has been pruned.
func FirstState(ctx context.Context, id string) (*graph.Snapshot, error) {
	host := tasks.HostOf(ctx)
	if host == nil {
		return nil, graph.ErrNoQueue
	}
	return host.FirstState(ctx, id)
}

// needQueue stops an agent that could not start its tasks before it calls its model.
func needQueue(ctx context.Context, call agent.ModelCall, next agent.ModelFunc) (model.Message, error) {
	if tasks.HostOf(ctx) == nil {
		return model.Message{}, graph.ErrNoQueue
	}
	return next(ctx, call)
}

// A localRunner runs a subagent's tasks on the queue that is running their parent.
type localRunner struct {
	name  string
	start func(context.Context, string) []state.Update
}

func (r *localRunner) Send(ctx context.Context, id, key string, messages []model.Message) error {
	host := tasks.HostOf(ctx)
	if host == nil {
		return graph.ErrNoQueue
	}
	call, _ := agent.CallFrom(ctx) // The tools have checked.
	order := tasks.Order{ID: id, Key: key, SubAgent: r.name, First: id == tasks.DeriveID(key), Brief: messages[0], Settings: call.Task.Settings()}
	messages = slices.Clone(messages)
	for i := range messages {
		messages[i].ID = tasks.OrderPrefix + messages[i].ID
	}

	fresh := order.First
	if !fresh {
		report, snap, err := host.Look(ctx, id)
		if err != nil {
			return err
		}
		fresh = snap == nil && report.Status != tasks.Running // It was cancelled before it began.
	}
	if fresh && r.start != nil {
		order.Input = graph.With(r.start(ctx, id)...)
	}
	order.Input = order.Input.With(state.Messages.Of(messages...))
	return host.Send(ctx, order)
}

func (r *localRunner) Check(ctx context.Context, id string) (tasks.Report, error) {
	host := tasks.HostOf(ctx)
	if host == nil {
		return tasks.Report{}, graph.ErrNoQueue
	}
	report, snap, err := host.Look(ctx, id)
	if err != nil || report.Status != tasks.Waiting {
		return report, err
	}
	for _, in := range snap.Interrupts {
		what := "an answer to " + string(in.Value)
		approval, ok := agent.ApprovalOf(in)
		if ok {
			what = "approval of " + approval.Tool + " " + string(approval.Args)
		}
		question, ok := agent.QuestionOf(in)
		if ok {
			what = "the user's answer to: " + question.Text
		}
		report.WaitsFor(what)
	}
	return report, nil
}

func (r *localRunner) Cancel(ctx context.Context, id string) (tasks.Report, error) {
	host := tasks.HostOf(ctx)
	if host == nil {
		return tasks.Report{}, graph.ErrNoQueue
	}
	if err := host.Cancel(ctx, id); err != nil {
		return tasks.Report{}, err
	}
	return r.Check(ctx, id)
}
