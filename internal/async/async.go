// Package async has the five tools with which an agent gives tasks to subagents in the
// background, wherever those run.
package async

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/internal/background"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// Tasks holds the background tasks that an agent has started, by id. A task's
// id is that of its thread, which alone knows how it stands.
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

// The names of the tools.
const (
	StartTool  = "start_async_task"
	CheckTool  = "check_async_task"
	UpdateTool = "update_async_task"
	CancelTool = "cancel_async_task"
	ListTool   = "list_async_tasks"
)

const startDescription = `Start a task in the background, and get its id at once.

The subagents:
%s

- A subagent knows only what you write in "description". Brief it in full.
- Go on with other work, or tell the user that it has started and end your turn. Do not check it again and again.
- %s`

// Middleware returns the tools for the given subagents.
func Middleware(subagents ...background.SubAgent) agent.Middleware {
	a := &tools{subagents: subagents}
	var lines []string
	var errs []error
	for i, s := range subagents {
		repeated := slices.ContainsFunc(subagents[:i], func(other background.SubAgent) bool { return other.Name == s.Name })
		switch {
		case s.Name == "":
			errs = append(errs, fmt.Errorf("async subagent %d has no Name", i+1))
		case repeated:
			errs = append(errs, fmt.Errorf("two async subagents are named %q", s.Name))
		case s.Description == "":
			errs = append(errs, fmt.Errorf("async subagent %q has no Description", s.Name))
		}
		lines = append(lines, "- "+s.Name+": "+strings.Join(strings.Fields(s.Description), " "))
	}
	return agent.Middleware{
		Name: Name, Channels: []state.Channel{Tasks}, Background: subagents, Err: errors.Join(errs...),
		Tools: []tool.Tool{
			tool.New(StartTool, fmt.Sprintf(startDescription, strings.Join(lines, "\n"), describeEnd(subagents)), a.start),
			readOnly(tool.New(CheckTool, `Get a background task's status now, with its result or error. "waiting" means that a person has yet to answer it in its own thread, so it is not done.`, a.check)),
			tool.New(UpdateTool, "Send a background task a further message. It drops what it is doing or waiting for, keeps its conversation and id, and goes on from there.", a.update),
			tool.New(CancelTool, "Stop a background task that is no longer needed, and withdraw anything that it has asked a person.", a.cancel),
			readOnly(tool.New(ListTool, "List the background tasks that you have started, each with its status now.", a.list)),
		},
	}
}

// describeEnd tells the model how it learns that a task has ended.
func describeEnd(subagents []background.SubAgent) string {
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

// maxWaitingFor bounds what the model is shown of each thing that a task waits for.
const maxWaitingFor = 500

// WaitingFor returns an item of [background.Report.WaitingFor].
func WaitingFor(what string) string { return text.Truncate(what, maxWaitingFor) }
