// Package background has the five tools with which an agent gives tasks to subagents and
// goes on meanwhile. Each task is a thread of its own: on the agent's queue for a
// subagent made by [Local], or on a server for one of remote.Async.
//
// A deep agent needs only its Config.Background.
package background

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/internal/tasks"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// Tasks holds the background tasks that an agent has started, by id. A task's
// id is that of its thread, which alone knows how it stands. After a rollback or a
// fork, the tools also know the local tasks of the thread's other branches.
var Tasks = state.Map[Task]("async_tasks").Private().ReadOnly()

// A Task is an entry of [Tasks].
type Task struct {
	SubAgent string    `json:"agent_name"`
	Created  time.Time `json:"created_at"`

	// Messages are those it has been sent: its description, then any updates.
	Messages []model.Message `json:"messages"`

	// Cancelled is set by cancel_async_task, and cleared by update_async_task.
	Cancelled bool `json:"cancelled,omitempty"`
}

// description returns what the task was first asked to do. An entry that
// something else has written may have no message.
func (t Task) description() string {
	if len(t.Messages) == 0 {
		return ""
	}
	return t.Messages[0].Text()
}

// Name is that of the middleware.
const Name = "async_subagents"

// StartTool is the name of the tool that starts a task.
const StartTool = "start_async_task"

const (
	checkTool  = "check_async_task"
	updateTool = "update_async_task"
	cancelTool = "cancel_async_task"
	listTool   = "list_async_tasks"
)

// A SubAgent is one that can be given background tasks. Get one from [Local], or from the
// Background of the middleware that remote.Async returns.
type SubAgent = tasks.SubAgent

const startDescription = `Start a task in the background, and get its id at once.

The subagents:
%s

- A subagent knows only what you write in "description". Brief it in full.
- Go on with other work, or tell the user that it has started and end your turn. Do not check it again and again.
- %s`

// New returns middleware with the tools start_async_task, check_async_task,
// update_async_task, cancel_async_task and list_async_tasks. Calling one again after a
// crash or an outage starts nothing twice.
func New(subagents ...SubAgent) agent.Middleware {
	a := &tools{subagents: subagents}
	var lines []string
	var errs []error
	var hook func(context.Context, agent.ModelCall, agent.ModelFunc) (model.Message, error)
	var rename func(context.Context, agent.ToolCall, agent.ToolFunc) (agent.ToolResult, error)
	for i, s := range subagents {
		repeated := slices.ContainsFunc(subagents[:i], func(other SubAgent) bool { return other.Name == s.Name })
		switch {
		case s.Name == "":
			errs = append(errs, fmt.Errorf("async subagent %d has no Name", i+1))
		case repeated:
			errs = append(errs, fmt.Errorf("two async subagents are named %q", s.Name))
		case s.Description == "":
			errs = append(errs, fmt.Errorf("async subagent %q has no Description", s.Name))
		}
		errs = append(errs, s.Err)
		if s.Graph != nil {
			hook = needQueue
		}
		if len(s.Formerly) > 0 {
			rename = a.rename
		}
		lines = append(lines, "- "+s.Name+": "+strings.Join(strings.Fields(s.Description), " "))
	}
	if len(subagents) == 0 {
		errs = append(errs, errors.New("background tasks need at least one subagent"))
	}
	return agent.Middleware{
		Name: Name, Channels: []state.Channel{Tasks}, Background: subagents, Model: hook, Tool: rename, Err: errors.Join(errs...),
		Tools: []tool.Tool{
			tool.New(StartTool, fmt.Sprintf(startDescription, strings.Join(lines, "\n"), describeEnd(subagents)), a.start),
			readOnly(tool.New(checkTool, `Get a background task's status now, with its result or error. "waiting" means that a person has yet to answer it in its own thread, so it is not done.`, a.check)),
			tool.New(updateTool, "Send a background task a further message. It drops what it is doing or waiting for, keeps its conversation and id, and goes on from there.", a.update),
			tool.New(cancelTool, "Stop a background task that is no longer needed, and withdraw anything that it has asked a person.", a.cancel),
			readOnly(tool.New(listTool, "List the background tasks that you have started, each with its status now.", a.list)),
		},
	}
}

// describeEnd tells the model how it learns that a task has ended.
func describeEnd(subagents []SubAgent) string {
	var silent []string
	for _, s := range subagents {
		if s.Graph == nil {
			silent = append(silent, s.Name)
		}
	}
	const reported = "When it ends, a message brings you its report, even after your turn."
	const advice = " Use check_async_task when you need its result or the user asks."
	switch len(silent) {
	case len(subagents):
		return "Nothing tells you when it ends." + advice
	case 0:
		return reported
	}
	return reported + " But nothing tells you when a task of " + strings.Join(silent, " or ") + " ends." + advice
}

func readOnly(t tool.Tool) tool.Tool {
	t.ReadOnly = true
	return t
}
