// Package todo gives an agent a list to plan its work with.
//
// The middleware adds one tool, write_todos. Each agent has its own list, which
// lasts as long as its conversation and which a program reads from [Channel].
package todo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// Name is the middleware's name.
const Name = "todos"

// Channel holds an agent's list. It is private, so a subagent neither sees nor
// changes its parent's.
var Channel = state.Value[[]Item]("todos").Private()

// An Item is one step of a plan.
type Item struct {
	Content string `json:"content" jsonschema:"description=What to do. One short sentence."`
	Status  Status `json:"status" jsonschema:"enum=pending,enum=in_progress,enum=completed"`
}

// Status says how far an [Item] has got.
type Status string

// The statuses.
const (
	Pending    Status = "pending"
	InProgress Status = "in_progress"
	Completed  Status = "completed"
)

const description = `Keep a plan for work that takes several steps. The user may be watching it to follow your progress. Skip it for a job of one or two steps.

Each call replaces the whole list, so send every item that should stay, and make at most one call in a reply.
- Mark an item in_progress as you start it, and completed as soon as it is really done.
- If an item is blocked, leave it open and add one for what would unblock it.
- Revise the plan as you learn: add, reword and drop open items.
- The list is not your answer. When the work is done, give the result in a reply of its own.`

// New returns the middleware. Any number of agents may share it.
//
// If one reply writes the list twice, the later call stands, and its result
// names the items that this dropped.
func New() agent.Middleware {
	writeTodos := tool.New("write_todos", description, write)
	writeTodos.ReadOnly = true // The list is part of the thread.
	return agent.Middleware{
		Name:     Name,
		Tools:    []tool.Tool{writeTodos},
		Channels: []state.Channel{Channel},
		Settle:   settle,
	}
}

type args struct {
	Todos []Item `json:"todos" jsonschema:"description=The whole list in order."`
}

func write(ctx context.Context, in args) (string, error) {
	t := graph.TaskFrom(ctx)
	if t == nil {
		return "", errors.New("write_todos works only inside an agent")
	}
	completed := 0
	for i, item := range in.Todos {
		if strings.TrimSpace(item.Content) == "" {
			return "", fmt.Errorf("item %d has no content, so the list was not changed", i+1)
		}
		if item.Status == Completed {
			completed++
		}
	}
	Channel.Set(t, in.Todos)
	return fmt.Sprintf("The list is saved: %d of %d completed.", completed, len(in.Todos)), nil
}

// settle lets the later of two calls in one reply stand, and adds a note of the
// items that only the earlier one had.
func settle(call agent.ToolCall, c graph.Conflict, result *tool.Result) bool {
	if c.Channel != Channel.Name() {
		return false
	}
	note := "This list replaced the one from an earlier call in the same reply."
	list := Channel.Get(call.Task)
	for _, item := range Channel.Get(c.Earlier) {
		if !slices.ContainsFunc(list, func(o Item) bool { return o.Content == item.Content }) {
			note += fmt.Sprintf("\nDropped: %q (%s)", item.Content, item.Status)
		}
	}
	*result = result.WithNote(note)
	return true
}
