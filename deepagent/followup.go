package deepagent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/tool"
)

// FollowUpTool is the name of the tool that [Config.FollowUp] brings.
const FollowUpTool = "follow_up"

// FollowUpArgs are the arguments of a call of [FollowUpTool]. They also decode as
// [TaskArgs], so one gate can serve both tools.
type FollowUpArgs struct {
	// TaskID is the id of the call of [TaskTool] that began the conversation.
	TaskID      string `json:"task_id" jsonschema:"description=The id that came with the subagent's result"`
	Description string `json:"description" jsonschema:"description=Your next message to the subagent"`
	SubAgent    string `json:"subagent_type" jsonschema:"description=The subagent that did that task"`
}

// FollowUpCall returns a call of [FollowUpTool], for a scripted model to make.
func FollowUpCall(taskID, subagent, description string) model.Call {
	args, _ := json.Marshal(FollowUpArgs{TaskID: taskID, Description: description, SubAgent: subagent}) // Strings always encode.
	return model.Call{Name: FollowUpTool, Args: string(args)}
}

const followUpDescription = `Send another message to a subagent that has reported or failed, and get back its next report. It remembers its task and all that it did, so use this for a question, a correction or a second try. For unrelated work, start a new task.

- It works for these subagents: %s.
- Send at most one message to a task in one reply.
- If you no longer have the task_id, send an empty one, and the error will list the tasks.`

// chooseFollowUps returns the subagents that [Config.FollowUp] names.
func (b *builder) chooseFollowUps(subagents []compiled.SubAgent) (chosen []string) {
	var names []string
	for _, s := range subagents {
		names = append(names, s.Name)
		listed := slices.Contains(b.FollowUp, s.Name)
		switch {
		case listed && s.IsTyped():
			b.errorf("FollowUp names %q, which is typed and so has no conversation to go on with", s.Name)
		case listed, slices.Contains(b.FollowUp, "*") && !s.IsTyped():
			chosen = append(chosen, s.Name)
		}
	}
	for _, name := range b.FollowUp {
		if len(names) == 0 || name != "*" && !slices.Contains(names, name) {
			b.errorf("FollowUp names %q, but the subagents are %q", name, names)
		}
	}
	return chosen
}

// earlier returns the conversation that a follow-up is for, or why there is none.
func (t *task) earlier(call agent.ToolCall, args FollowUpArgs) (conversation, error) {
	name := t.currentName(args.SubAgent)
	c, found := conversations.Get(call.Task, args.TaskID)
	var err error
	switch {
	case t.isSecond(call, args.TaskID) && found:
		return c, errors.New("an earlier call in this reply already follows up on that task, so this message was not sent: send it once that has reported")
	case !slices.Contains(t.followUps, name):
		err = fmt.Errorf("subagent %.64q takes no follow-ups; only %q do", name, t.followUps)
	case !found:
		err = fmt.Errorf("no task with the id %.64q has reported or failed. %s", args.TaskID, t.listConversations(call.Task))
	case t.currentName(c.SubAgent) != name:
		err = fmt.Errorf("task %q was done by subagent %q, not by %q", args.TaskID, t.currentName(c.SubAgent), name)
	}
	if err != nil && call.Task.HasProgress() {
		return c, fmt.Errorf("%w: a follow-up is under way, but %w: restore the agent, or abandon the work", graph.ErrChanged, err)
	}
	return c, err
}

// isSecond reports whether an earlier call of the same reply follows up on a task.
func (t *task) isSecond(call agent.ToolCall, taskID string) bool {
	return slices.ContainsFunc(call.Earlier(), func(other model.Call) bool {
		args, ok := t.argsOf(other)
		return ok && other.Name == FollowUpTool && args.TaskID == taskID
	})
}

// maxListed is how many tasks are named to a model that has lost an id.
const maxListed = 30

// listConversations names those that were used last.
func (t *task) listConversations(parent *graph.Task) string {
	type entry struct {
		line string
		at   int
	}
	var all []entry
	for id, c := range conversations.All(parent) {
		all = append(all, entry{fmt.Sprintf("\n- task_id %q, subagent_type %q: %q", id, t.currentName(c.SubAgent), c.Task), c.At})
	}
	if len(all) == 0 {
		return "There is none yet, so use " + TaskTool
	}
	slices.SortStableFunc(all, func(a, b entry) int { return b.at - a.at })
	var list strings.Builder
	for _, e := range all[:min(len(all), maxListed)] {
		list.WriteString(e.line)
	}
	return "These are the latest:" + list.String()
}

// followUp is the function of the tool.
func (t *task) followUp(ctx context.Context, args FollowUpArgs) (tool.Result, error) {
	call, s, err := t.begin(ctx, TaskArgs{Description: args.Description, SubAgent: args.SubAgent})
	if err != nil {
		return tool.Result{}, err
	}
	c, err := t.earlier(call, args)
	if err != nil {
		return tool.Result{}, err
	}
	req := requestFor(s, call)
	req.Messages, req.With, err = c.restore(call.Task, s.Graph())
	if err != nil {
		return tool.Result{}, err
	}
	req.Messages = append(req.Messages, model.User(args.Description))
	if s.Mode == compiled.Fork {
		ctx = context.WithValue(ctx, parentSystemKey{}, sentSystem.Get(call.Task))
	}
	return t.delegate(ctx, call, s, exchange{taskID: args.TaskID, before: c, request: req})
}

// An exchange is one message to a subagent, and what came of it.
type exchange struct {
	taskID  string
	before  conversation
	request compiled.Request
	result  compiled.Result
}

type exchangeKey struct{}

// noteExchange hands an exchange to the call's [task.remember].
func noteExchange(ctx context.Context, e exchange) {
	if last, ok := ctx.Value(exchangeKey{}).(*atomic.Pointer[exchange]); ok {
		last.Store(&e)
	}
}

// remember is a Tool hook that keeps a subagent's conversation. It is outside the caller's
// hooks, so that each of their tries starts from the same one, and only the last is kept.
func (t *task) remember(ctx context.Context, call agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
	last := new(atomic.Pointer[exchange])
	res, err := next(context.WithValue(ctx, exchangeKey{}, last), call)
	e := last.Load()
	if err != nil || e == nil {
		return res, err
	}
	conversations.Put(call.Task, e.taskID, e.keep(call))
	res.Result = res.WithNote(fmt.Sprintf("to go on with this subagent, call %s with the task_id %q.", FollowUpTool, e.taskID))
	return res, nil
}
