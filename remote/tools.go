package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
)

// async implements the tools of [Async]. Its clients are keyed by subagent.
type async struct{ clients map[string]*client }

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
	Status status `json:"status_filter,omitempty" jsonschema:"enum=running,enum=waiting,enum=success,enum=error,enum=cancelled,enum=all"`
}

// A report is what the model is told of a task.
type report struct {
	ID         string          `json:"task_id"`
	Thread     string          `json:"thread_id"`
	Status     status          `json:"status"`
	Result     json.RawMessage `json:"result,omitempty"`
	Error      string          `json:"error,omitempty"`
	WaitingFor []string        `json:"waiting_for,omitempty"`
}

var errOutside = errors.New("the async task tools work only inside an agent")

func (a *async) start(ctx context.Context, args startArgs) (report, error) {
	call, ok := agent.CallFrom(ctx)
	c := a.clients[args.SubAgent]
	switch {
	case !ok:
		return report{}, errOutside
	case c == nil:
		return report{}, fmt.Errorf("there is no async subagent named %q; use one of %q", args.SubAgent, slices.Sorted(maps.Keys(a.clients)))
	}
	t := thread{c, derive(call.Key())}
	task := Task{SubAgent: args.SubAgent, Created: time.Now().UTC()}
	return job{call, t, task}.say(ctx, args.Description)
}

// A job is a background task, as one call of a tool has it.
type job struct {
	call   agent.ToolCall
	thread thread
	task   Task
}

func (j job) report(s status) report { return report{ID: j.thread.id, Thread: j.thread.id, Status: s} }

// say adds a message to a task. It sends the earlier ones again, which keep their
// places by id, since the run that it interrupts may not have stored them yet.
func (j job) say(ctx context.Context, message string) (report, error) {
	m := model.User(message)
	m.ID = j.call.Key()
	j.task.Messages = append(slices.Clip(j.task.Messages), m)
	j.task.Cancelled = false
	input, err := inputOf(j.task.Messages...)
	if err != nil {
		return report{}, err
	}
	err = j.thread.submit(ctx, j.call.Key(), wire.RunRequest{Input: input, IfNotExists: "create", Strategy: "interrupt"})
	if err != nil {
		return report{}, j.thread.explain(err)
	}
	Tasks.Put(j.call.Task, j.thread.id, j.task)
	return j.report(running), nil
}

// find returns one of the calling agent's own tasks.
func (a *async) find(ctx context.Context, id string) (job, error) {
	call, ok := agent.CallFrom(ctx)
	if !ok {
		return job{}, errOutside
	}
	task, ok := Tasks.Get(call.Task, id)
	if !ok {
		return job{}, fmt.Errorf("you have started no task with the id %.64q; list_async_tasks shows the ids", id)
	}
	if uuid.Validate(id) != nil {
		return job{}, fmt.Errorf("%.64q is not the id of a task that start_async_task started", id)
	}
	c := a.clients[task.SubAgent]
	if c == nil {
		return job{}, fmt.Errorf("the async subagent %.64q no longer exists", task.SubAgent)
	}
	return job{call, thread{c, id}, task}, nil
}

// findToChange is find for a call that changes the task. The calls of one reply
// run at once, so only the first may.
func (a *async) findToChange(ctx context.Context, id string) (job, error) {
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
func (a *async) check(ctx context.Context, args taskArgs) (report, error) {
	j, err := a.find(ctx, args.ID)
	if err != nil {
		return report{}, err
	}
	r, err := j.check(ctx)
	if err != nil && ctx.Err() == nil {
		return report{}, fmt.Errorf("the task's status is unknown. It may still be working, so check again later instead of starting another: %s", err.Error())
	}
	return r, err
}

// maxWaitingFor bounds what the model is shown of each question that a task has asked.
const maxWaitingFor = 500

// check asks the server how the task stands.
func (j job) check(ctx context.Context) (report, error) {
	if j.task.Cancelled {
		return j.report(cancelled), nil
	}
	s, err := j.thread.look(ctx)
	if refused(err) == http.StatusNotFound {
		r := j.report(failed)
		r.Error = "its server has no such task: it never started, or was deleted"
		return r, nil
	}
	if err != nil {
		return report{}, err
	}
	r := j.report(s.status)
	switch s.status {
	case running:
		if s.run.Waiting != nil {
			r.WaitingFor = []string{text.Truncate(s.run.Waiting.Message, maxWaitingFor)}
		}
	case succeeded:
		r.Result = s.result.Response
		if r.Result == nil {
			r.Result = wire.Quote(lastReply(s.result.Messages))
		}
	case failed:
		r.Error = withCalls(errors.New(s.run.Error), s.result.Messages).Error()
	case waiting:
		for _, in := range s.interrupts {
			what := "an answer to " + string(in.Value)
			call, ok := in.Approval()
			if ok {
				what = "approval of " + call.Tool + " " + string(call.Args)
			}
			r.WaitingFor = append(r.WaitingFor, text.Truncate(what, maxWaitingFor))
		}
	}
	return r, nil
}

func (a *async) update(ctx context.Context, args updateArgs) (report, error) {
	j, err := a.findToChange(ctx, args.ID)
	if err != nil {
		return report{}, err
	}
	return j.say(ctx, args.Message)
}

func (a *async) cancel(ctx context.Context, args taskArgs) (report, error) {
	j, err := a.findToChange(ctx, args.ID)
	if err != nil {
		return report{}, err
	}
	if err := j.thread.cancel(ctx); err != nil {
		return report{}, err
	}
	r, err := j.check(ctx)
	if err != nil || r.Status != waiting && r.Status != cancelled {
		return r, err // It had ended, or someone has just resumed it, and the model should know.
	}
	if r.Status == waiting {
		if err := j.thread.withdraw(ctx); err != nil {
			return report{}, err
		}
	}
	j.task.Cancelled = true
	Tasks.Put(j.call.Task, j.thread.id, j.task)
	return j.report(cancelled), nil
}

// checksTogether is how many tasks list asks about at once.
const checksTogether = 16

// list asks about every task before it filters, so no status is stale. A task
// whose status is unknown passes every filter.
func (a *async) list(ctx context.Context, args listArgs) (string, error) {
	call, ok := agent.CallFrom(ctx)
	if !ok {
		return "", errOutside
	}
	tasks := maps.Collect(Tasks.All(call.Task))
	ids := slices.Sorted(maps.Keys(tasks))
	slices.SortStableFunc(ids, func(x, y string) int { return tasks[x].Created.Compare(tasks[y].Created) })

	// However many tasks a dead server has, it costs one wait.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	statuses := make([]status, len(ids))
	errs := make([]error, len(ids))
	var checks errgroup.Group
	checks.SetLimit(checksTogether)
	for i, id := range ids {
		j, err := a.find(ctx, id)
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
		fmt.Fprintf(&lines, "%s, %s, %s: %.100q\n", id, tasks[id].SubAgent, shown, tasks[id].description())
	}
	return cmp.Or(lines.String(), "There are no such tasks."), nil
}

// status is check for a goroutine of its own, where nothing else would recover
// a panic in the program's HTTP client.
func (j job) status(ctx context.Context) (_ status, err error) {
	defer func() {
		if v := recover(); v != nil {
			err = &graph.PanicError{Value: v, Stack: debug.Stack()}
		}
	}()
	r, err := j.check(ctx)
	return r.Status, err
}
