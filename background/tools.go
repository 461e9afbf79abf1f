package background

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/tasks"
	"github.com/deepgraph-go/deepgraph/model"
)

// tools implements those of [New].
type tools struct{ subagents []tasks.SubAgent }

// subagent returns the one that has or had the given name, or nil.
func (a *tools) subagent(name string) *tasks.SubAgent {
	for i, s := range a.subagents {
		if s.Name == name || slices.Contains(s.Formerly, name) {
			return &a.subagents[i]
		}
	}
	return nil
}

// rename is a Tool hook. It gives a call today's name for its subagent, so that a former
// name is no way past a gate or a guard that looks at the arguments.
func (a *tools) rename(ctx context.Context, call agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
	var args startArgs
	if call.Name != StartTool || json.Unmarshal([]byte(call.Args), &args) != nil {
		return next(ctx, call) // The tool's schema says what is wrong with such arguments.
	}
	for _, s := range a.subagents {
		if slices.Contains(s.Formerly, args.SubAgent) {
			data, _ := json.Marshal(startArgs{Description: args.Description, SubAgent: s.Name}) // Strings always encode.
			call.Args = string(data)
		}
	}
	return next(ctx, call)
}

func (a *tools) names() []string {
	var names []string
	for _, s := range a.subagents {
		names = append(names, s.Name)
	}
	slices.Sort(names)
	return names
}

type startArgs struct {
	Description string `json:"description" jsonschema:"description=The whole task for the subagent,minLength=1"`
	SubAgent    string `json:"subagent_type" jsonschema:"description=The name of one of the listed subagents"`
}

type taskArgs struct {
	ID string `json:"task_id"`
}

type updateArgs struct {
	ID      string `json:"task_id"`
	Message string `json:"message" jsonschema:"minLength=1"`
}

type listArgs struct {
	Status tasks.Status `json:"status_filter,omitempty" jsonschema:"enum=running,enum=waiting,enum=success,enum=error,enum=cancelled,enum=all"`
}

var errOutside = errors.New("the async task tools work only inside an agent")

func (a *tools) start(ctx context.Context, args startArgs) (tasks.Report, error) {
	call, ok := agent.CallFrom(ctx)
	subagent := a.subagent(args.SubAgent)
	switch {
	case !ok:
		return tasks.Report{}, errOutside
	case subagent == nil:
		return tasks.Report{}, fmt.Errorf("there is no async subagent named %q; use one of %q", args.SubAgent, a.names())
	}
	task := Task{SubAgent: args.SubAgent, Created: time.Now().UTC()}
	return job{call, subagent.Runner, tasks.DeriveID(call.Key()), task}.say(ctx, args.Description)
}

// A job is a background task, as one call of a tool has it.
type job struct {
	call   agent.ToolCall
	runner tasks.Runner
	id     string
	task   Task
}

// say adds a message to a task.
func (j job) say(ctx context.Context, message string) (tasks.Report, error) {
	m := model.User(message)
	m.ID = j.call.Key()
	j.task.Messages = append(slices.Clip(j.task.Messages), m)
	j.task.Cancelled = false
	err := j.runner.Send(ctx, j.id, j.call.Key(), j.task.Messages)
	repeated := errors.Is(err, tasks.ErrRepeated)
	if err != nil && !repeated {
		return tasks.Report{}, err
	}
	Tasks.Put(j.call.Task, j.id, j.task)
	if repeated { // After a replay, the task's report may be on the branch that was left.
		return j.check(ctx)
	}
	return tasks.NewReport(j.id, tasks.Running), nil
}

// find returns one of the calling agent's own tasks.
func (a *tools) find(ctx context.Context, id string) (job, error) {
	call, ok := agent.CallFrom(ctx)
	if !ok {
		return job{}, errOutside
	}
	task, ok, err := findTask(ctx, call.Task, id)
	if err != nil {
		return job{}, err
	}
	if !ok {
		return job{}, fmt.Errorf("you have started no task with the id %.64q; list_async_tasks shows the ids", id)
	}
	return a.newJob(call, id, task)
}

func (a *tools) newJob(call agent.ToolCall, id string, task Task) (job, error) {
	if uuid.Validate(id) != nil {
		return job{}, fmt.Errorf("%.64q is not the id of a task that start_async_task started", id)
	}
	subagent := a.subagent(task.SubAgent)
	if subagent == nil {
		return job{}, fmt.Errorf("the async subagent %.64q no longer exists", task.SubAgent)
	}
	if subagent.Graph != nil {
		task.Cancelled = false // A local task knows that itself, and another branch may have updated it since.
	}
	return job{call, subagent.Runner, id, task}, nil
}

// findToChange is find for a call that changes the task. The calls of one reply
// run at once, so only the first may.
func (a *tools) findToChange(ctx context.Context, id string) (job, error) {
	j, err := a.find(ctx, id)
	if err != nil {
		return job{}, err
	}
	for _, c := range j.call.Earlier() {
		if c.Name != updateTool && c.Name != cancelTool {
			continue
		}
		var other taskArgs
		err := json.Unmarshal([]byte(c.Args), &other)
		if err == nil && other.ID == id {
			return job{}, errors.New("an earlier call in this reply changes the same task, so this one did nothing: make it again if you still need it")
		}
	}
	return j, nil
}

// check changes nothing, so an outage need not stop the agent. The model is told
// only the error's text, which takes its kind away.
func (a *tools) check(ctx context.Context, args taskArgs) (tasks.Report, error) {
	j, err := a.find(ctx, args.ID)
	if err != nil {
		return tasks.Report{}, err
	}
	r, err := j.check(ctx)
	if err != nil && ctx.Err() == nil {
		return tasks.Report{}, fmt.Errorf("the task's status is unknown. It may still be working, so check again later instead of starting another: %s", err.Error())
	}
	return r, err
}

// check asks the task's runner how it stands.
func (j job) check(ctx context.Context) (tasks.Report, error) {
	if j.task.Cancelled {
		return tasks.NewReport(j.id, tasks.Cancelled), nil
	}
	return j.runner.Check(ctx, j.id)
}

func (a *tools) update(ctx context.Context, args updateArgs) (tasks.Report, error) {
	j, err := a.findToChange(ctx, args.ID)
	if err != nil {
		return tasks.Report{}, err
	}
	return j.say(ctx, args.Message)
}

func (a *tools) cancel(ctx context.Context, args taskArgs) (tasks.Report, error) {
	j, err := a.findToChange(ctx, args.ID)
	if err != nil {
		return tasks.Report{}, err
	}
	r, err := j.runner.Cancel(ctx, j.id)
	if err != nil {
		return tasks.Report{}, err
	}
	if r.Status != tasks.Cancelled && !j.task.Cancelled {
		return r, nil // It had ended, or someone has just resumed it, and the model should know.
	}
	j.task.Cancelled = true
	Tasks.Put(j.call.Task, j.id, j.task)
	return tasks.NewReport(j.id, tasks.Cancelled), nil
}

// listTimeout is how long list waits for all its answers.
const listTimeout = time.Minute

// checksTogether is how many tasks list asks about at once.
const checksTogether = 16

// list asks about every task before it filters, so no status is stale. A task
// whose status is unknown passes every filter.
func (a *tools) list(ctx context.Context, args listArgs) (string, error) {
	call, ok := agent.CallFrom(ctx)
	if !ok {
		return "", errOutside
	}
	started, err := allTasks(ctx, call.Task)
	if err != nil {
		return "", err
	}
	ids := slices.Sorted(maps.Keys(started))
	slices.SortStableFunc(ids, func(x, y string) int { return started[x].Created.Compare(started[y].Created) })

	// However many tasks a dead server has, it costs one wait.
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	statuses := make([]tasks.Status, len(ids))
	errs := make([]error, len(ids))
	var checks errgroup.Group
	checks.SetLimit(checksTogether)
	for i, id := range ids {
		j, err := a.newJob(call, id, started[id])
		if err != nil {
			errs[i] = err
			continue
		}
		checks.Go(func() error {
			statuses[i], errs[i] = j.status(ctx)
			return nil
		})
	}
	_ = checks.Wait() // Each task's error is in errs.

	var lines strings.Builder
	for i, id := range ids {
		shown := string(statuses[i])
		switch {
		case errs[i] != nil:
			shown = fmt.Sprintf("unknown (%v)", errs[i])
		case args.Status != "" && args.Status != "all" && args.Status != statuses[i]:
			continue
		}
		fmt.Fprintf(&lines, "%s, %s, %s: %.100q\n", id, started[id].SubAgent, shown, started[id].description())
	}
	return cmp.Or(lines.String(), "There are no such tasks."), nil
}

// status is check for a goroutine of its own, where nothing else would recover
// a panic in the program's HTTP client.
func (j job) status(ctx context.Context) (_ tasks.Status, err error) {
	defer func() {
		if v := recover(); v != nil {
			err = &graph.PanicError{Value: v, Stack: debug.Stack()}
		}
	}()
	r, err := j.check(ctx)
	return r.Status, err
}
