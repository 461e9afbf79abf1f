package deepagent

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

// This file has the former names of subagents, and checks unfinished tasks against today's.

// checkFormerNames notes each former name that more than one subagent would answer to.
func (b *builder) checkFormerNames(t *task) {
	for i, s := range t.subagents {
		for _, former := range s.FormerNames() {
			for j, other := range t.subagents {
				if other.Name == former || j < i && slices.Contains(other.FormerNames(), former) {
					b.errorf("subagent %q was formerly %q, and subagent %q has that name too: remove one of the two", s.Name, former, other.Name)
				}
			}
		}
	}
}

// currentName returns today's name for a subagent, which stays as it is if there is none.
func (t *task) currentName(name string) string {
	for i := range t.subagents {
		if slices.Contains(t.subagents[i].FormerNames(), name) {
			return t.subagents[i].Name
		}
	}
	return name
}

func (t *task) hasFormerNames() bool {
	return slices.ContainsFunc(t.subagents, func(s compiled.SubAgent) bool { return len(s.FormerNames()) > 0 })
}

// renamed gives a call today's name for its subagent, so that a former name is no way past
// a gate or a guard that looks at the arguments.
func (t *task) renamed(call agent.ToolCall) agent.ToolCall {
	args, ok := t.argsOf(call.Call)
	name := t.currentName(args.SubAgent)
	switch {
	case !ok || name == args.SubAgent:
	case call.Name == FollowUpTool:
		call.Args = FollowUpCall(args.TaskID, name, args.Description).Args
	default:
		call.Args = TaskCall(name, args.Description).Args
	}
	return call
}

// check returns why an unfinished call's subagent could not go on with it.
func (t *task) check(ctx context.Context, call agent.ToolCall) error {
	args, ok := t.argsOf(call.Call)
	if !ok {
		return nil
	}
	s, err := t.addressee(call, args)
	switch {
	case errors.Is(err, graph.ErrChanged):
		return err
	case s == nil || s.Graph() == nil:
		return nil
	}
	return call.Task.CheckChild(ctx, call.ID, s.Graph())
}

// argsOf reads a task or a follow-up that names a subagent. The tool's schema says what
// is wrong with any other arguments.
func (t *task) argsOf(call model.Call) (FollowUpArgs, bool) {
	if !t.owns(call.Name) {
		return FollowUpArgs{}, false
	}
	var args FollowUpArgs
	err := json.Unmarshal([]byte(call.Args), &args)
	return args, err == nil && args.SubAgent != ""
}
