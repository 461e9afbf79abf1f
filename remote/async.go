package remote

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// A SubAgent is a served graph that an agent can give background tasks to.
type SubAgent struct {
	Name string

	// Description tells the model what the subagent is for.
	Description string

	Endpoint Endpoint
}

// Tasks holds the background tasks that an agent has started, by id. A task's
// id is that of its thread on the server, which alone knows how it stands.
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

const (
	updateTool = "update_async_task"
	cancelTool = "cancel_async_task"
)

const startDescription = `Start a task in the background, and get its id at once.

The subagents:
%s

- A subagent knows only what you write in "description". Brief it in full.
- Go on with other work, or tell the user that it has started and end your turn. Do not check it again and again.
- Nothing tells you when it ends. Use check_async_task when you need its result or the user asks.`

// Async returns middleware with the tools start_async_task, check_async_task,
// update_async_task, cancel_async_task and list_async_tasks.
//
// A task that needs a person is reported as waiting, and is answered on its own
// server. Calling a tool again after a crash or an outage starts nothing twice.
func Async(subagents ...SubAgent) agent.Middleware {
	a := &async{clients: map[string]*client{}}
	var lines []string
	var errs []error
	for i, s := range subagents {
		c, err := newClient(s.Endpoint)
		_, repeated := a.clients[s.Name]
		switch {
		case s.Name == "":
			errs = append(errs, fmt.Errorf("async subagent %d has no Name", i+1))
		case repeated:
			errs = append(errs, fmt.Errorf("two async subagents are named %q", s.Name))
		case s.Description == "":
			errs = append(errs, fmt.Errorf("async subagent %q has no Description", s.Name))
		case err != nil:
			errs = append(errs, fmt.Errorf("async subagent %q: %w", s.Name, err))
		}
		a.clients[s.Name] = c
		lines = append(lines, "- "+s.Name+": "+strings.Join(strings.Fields(s.Description), " "))
	}
	if len(subagents) == 0 {
		errs = append(errs, errors.New("remote.Async needs at least one subagent"))
	}
	return agent.Middleware{
		Name: "async_subagents", Channels: []state.Channel{Tasks}, Err: errors.Join(errs...),
		Tools: []tool.Tool{
			tool.New("start_async_task", fmt.Sprintf(startDescription, strings.Join(lines, "\n")), a.start),
			readOnly(tool.New("check_async_task", `Get a background task's status now, with its result or error. "waiting" means that a person has yet to answer it on its own server, so it is not done.`, a.check)),
			tool.New(updateTool, "Send a background task a further message. It drops what it is doing or waiting for, keeps its conversation and id, and goes on from there.", a.update),
			tool.New(cancelTool, "Stop a background task that is no longer needed, and withdraw anything that it has asked a person.", a.cancel),
			readOnly(tool.New("list_async_tasks", "List the background tasks that you have started, each with its status now.", a.list)),
		},
	}
}

func readOnly(t tool.Tool) tool.Tool {
	t.ReadOnly = true
	return t
}
