package deepagent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// TaskTool is the name of the tool that delegates.
const TaskTool = "task"

// TaskArgs are the arguments of a call of [TaskTool].
type TaskArgs struct {
	Description string `json:"description" jsonschema:"description=The whole task for the subagent"`
	SubAgent    string `json:"subagent_type" jsonschema:"description=The name of one of the listed subagents"`
}

// TaskCall returns a call of [TaskTool], for a scripted model to make.
func TaskCall(subagent, description string) model.Call {
	args, _ := json.Marshal(TaskArgs{Description: description, SubAgent: subagent}) // strings always encode
	return model.Call{Name: TaskTool, Args: string(args)}
}

// listPlaceholder stands for the subagents in the task tool's description.
const listPlaceholder = "{available_agents}"

const taskDescription = `Hand a task to a subagent, and get back its report.

The subagents:
` + listPlaceholder + `

- A subagent knows only what you write in "description". Brief it in full: the goal, the facts and file paths it needs, and what its report should contain. %s
- Tasks that do not depend on each other run in parallel if you send them together in one reply.
- The user does not see the report. Pass on what matters in your own answer.`

// task is the tool that delegates.
type task struct {
	subagents []compiled.SubAgent

	// readyMade names the compiled subagents, which the agent's gates do not reach.
	readyMade []string

	// followUps names those that can be sent another message.
	followUps []string

	// template replaces the tool's description, if it is set.
	template string
}

// middleware returns the task tool. A fork gets one that only refuses, which keeps its
// requests' prefix the same as its parent's and so keeps the provider's cache of it.
func (t *task) middleware(fork bool) agent.Middleware {
	if fork {
		return agent.Middleware{Name: subagentsName, Tools: t.tools(refuse[TaskArgs], refuse[FollowUpArgs], true)}
	}
	readOnly := len(t.readyMade) == 0 // A declared subagent's own calls are gated instead.
	m := agent.Middleware{Name: subagentsName, Tools: t.tools(t.run, t.followUp, readOnly), Guard: t.guard, Check: t.check}
	switch {
	case len(t.followUps) > 0:
		m.Channels = []state.Channel{keptMessages, conversations}
		m.Tool = func(ctx context.Context, call agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
			return t.remember(ctx, t.renamed(call), next)
		}
	case t.hasFormerNames():
		m.Tool = func(ctx context.Context, call agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
			return next(ctx, t.renamed(call))
		}
	}
	for _, s := range t.subagents {
		if g := s.Graph(); g != nil {
			m.Graphs = append(m.Graphs, g)
		}
	}
	return m
}

// A handler is the function of a tool.
type handler[Args any] = func(context.Context, Args) (tool.Result, error)

func refuse[Args any](context.Context, Args) (tool.Result, error) {
	return tool.Errorf("You are the delegate, and cannot delegate again. Do the task yourself."), nil
}

// tools returns the task tool, and the one that follows up if any subagent allows that.
func (t *task) tools(run handler[TaskArgs], followUp handler[FollowUpArgs], readOnly bool) []tool.Tool {
	tools := []tool.Tool{tool.New(TaskTool, t.describe(), run)}
	if len(t.followUps) > 0 {
		tools = append(tools, tool.New(FollowUpTool, fmt.Sprintf(followUpDescription, strings.Join(t.followUps, ", ")), followUp))
	}
	for i := range tools {
		tools[i].Resumes = true
		tools[i].ReadOnly = readOnly
	}
	return tools
}

// owns reports whether a tool is one of those. T may be nil.
func (t *task) owns(name string) bool {
	return t != nil && (name == TaskTool || name == FollowUpTool && len(t.followUps) > 0)
}

func (t *task) describe() string {
	template := t.template
	lines := make([]string, len(t.subagents))
	for i, s := range t.subagents {
		lines[i] = "- " + s.Name + ": " + s.FullDescription()
		if s.Mode == compiled.Fork {
			lines[i] += " (This one also sees the conversation so far, so you need not repeat it.)"
		}
	}
	switch {
	case template == "" && len(t.followUps) > 0:
		template = fmt.Sprintf(taskDescription, "To go on with one that has reported or failed, see "+FollowUpTool+".")
	case template == "":
		template = fmt.Sprintf(taskDescription, "You cannot follow up.")
	case !strings.Contains(template, listPlaceholder):
		template += "\n\n" + listPlaceholder
	}
	return strings.ReplaceAll(template, listPlaceholder, strings.Join(lines, "\n"))
}

// callsReadyMade reports whether a call with valid arguments is for a compiled subagent.
func (t *task) callsReadyMade(_ context.Context, call agent.ToolCall) bool {
	var args TaskArgs
	_ = json.Unmarshal([]byte(call.Args), &args)
	return slices.Contains(t.readyMade, t.currentName(args.SubAgent))
}

func (t *task) hasFork() bool {
	return slices.ContainsFunc(t.subagents, func(s compiled.SubAgent) bool { return s.Mode == compiled.Fork })
}

// find returns the named subagent. If the calling task has already made progress
// with it, a deploy must have removed it.
func (t *task) find(caller *graph.Task, name string) (*compiled.SubAgent, error) {
	name = t.currentName(name)
	for i := range t.subagents {
		if t.subagents[i].Name == name {
			return &t.subagents[i], nil
		}
	}
	if caller.HasProgress() {
		return nil, fmt.Errorf("%w: subagent %.64q has unfinished work, and the agent no longer has it: restore it, list it in another's Formerly, or abandon the work", graph.ErrChanged, name)
	}
	var names []string
	for _, s := range t.subagents {
		names = append(names, s.Name)
	}
	return nil, fmt.Errorf("there is no subagent named %.64q: use one of %q", name, names)
}

// guard refuses a call that cannot run before anyone is asked to approve it, and before
// an approval is used up.
func (t *task) guard(_ context.Context, call agent.ToolCall) (*agent.Review, error) {
	args, ok := t.argsOf(call.Call)
	if !ok {
		return nil, nil
	}
	_, err := t.addressee(call, args)
	return nil, err
}

// addressee returns the subagent that a call is for, or why that would not take it.
func (t *task) addressee(call agent.ToolCall, args FollowUpArgs) (*compiled.SubAgent, error) {
	s, err := t.find(call.Task, args.SubAgent)
	if err != nil {
		return nil, err
	}
	if call.Name == FollowUpTool {
		_, err := t.earlier(call, args)
		return s, err
	}
	err = s.CheckTask(args.Description)
	if err != nil && call.Task.HasProgress() {
		return nil, fmt.Errorf("%w: subagent %q has unfinished work, and no longer takes its task: restore the type of its input, or abandon the work", graph.ErrChanged, s.Name)
	}
	return s, err
}

// begin returns the call that a tool is running for, and its subagent.
func (t *task) begin(ctx context.Context, args TaskArgs) (agent.ToolCall, *compiled.SubAgent, error) {
	call, ok := agent.CallFrom(ctx)
	if !ok {
		return call, nil, errors.New("the task tool works only inside its agent")
	}
	s, err := t.find(call.Task, args.SubAgent)
	if err == nil && strings.TrimSpace(args.Description) == "" {
		err = errors.New("the description is empty: say what the subagent should do")
	}
	return call, s, err
}

func (t *task) run(ctx context.Context, args TaskArgs) (tool.Result, error) {
	call, s, err := t.begin(ctx, args)
	if err != nil {
		return tool.Result{}, err
	}
	req := requestFor(s, call)
	if s.Mode == compiled.Fork {
		ctx, req.Messages = fork(ctx, call, args.Description)
	} else {
		req.Messages = []model.Message{model.User(args.Description)}
	}
	return t.delegate(ctx, call, s, exchange{taskID: call.ID, before: newConversation(args.Description), request: req})
}

// requestFor returns a call's request, without its messages.
func requestFor(s *compiled.SubAgent, call agent.ToolCall) compiled.Request {
	return compiled.Request{Name: s.Name, CallID: call.ID, Key: call.Key(), Formerly: s.FormerNames()}
}

// delegate has a subagent answer an exchange's request, and returns what the model is told.
func (t *task) delegate(ctx context.Context, call agent.ToolCall, s *compiled.SubAgent, e exchange) (_ tool.Result, err error) {
	if slices.Contains(t.followUps, s.Name) {
		defer func() { noteExchange(ctx, e) }() // A function may panic.
	}
	e.result, err = delegateTo(ctx, call.Task, s, e.request)
	if err != nil {
		return tool.Result{}, failure(s.Name, e.result, err)
	}
	return report(s.Name, e.result), nil
}

// delegateTo gives a subagent that is no graph the labels and the span that a
// graph's run has.
func delegateTo(ctx context.Context, t *graph.Task, s *compiled.SubAgent, req compiled.Request) (res compiled.Result, err error) {
	if s.Graph() != nil {
		return s.Runnable.Delegate(ctx, req)
	}
	undo := t.AddLabels(map[string]string{compiled.LabelAgent: s.Name, compiled.LabelCall: req.CallID})
	defer undo()
	if t.Traced() {
		var end func(graph.Outcome)
		ctx, end = t.Trace(ctx, graph.Span{Kind: graph.SpanRun, Name: s.Name})
		defer func() {
			if v := recover(); v != nil {
				err = &graph.PanicError{Value: v, Stack: debug.Stack()}
			}
			end(graph.Outcome{Err: err})
		}()
	}
	return s.Runnable.Delegate(ctx, req)
}
