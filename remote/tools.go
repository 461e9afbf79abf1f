package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
)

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
	err := t.say(ctx, &task, call.Key(), args.Description)
	if refused(err) != 0 {
		return report{}, err
	}
	Tasks.Put(call.Task, t.id, task)
	if err != nil {
		return report{}, fmt.Errorf("task %s may or may not have started, so check it before you start another: %w", t.id, err)
	}
	return report{ID: t.id, Thread: t.id, Status: running}, nil
}

// say adds a message to a task. It sends the earlier ones again, which keep their
// places by id, since the run that it interrupts may not have stored them yet.
func (t thread) say(ctx context.Context, task *Task, key, text string) (err error) {
	m := model.User(text)
	m.ID = key
	task.Messages, task.Cancelled = append(slices.Clip(task.Messages), m), false
	req := wire.RunRequest{IfNotExists: "create", Strategy: "interrupt"}
	if req.Input, err = inputOf(task.Messages...); err != nil {
		return err
	}
	return t.submit(ctx, key, req)
}

// find returns one of the calling agent's own tasks.
func (a *async) find(ctx context.Context, id string) (call agent.ToolCall, t thread, task Task, err error) {
	call, ok := agent.CallFrom(ctx)
	if !ok {
		return call, t, task, errOutside
	}
	if task, ok = Tasks.Get(call.Task, id); !ok {
		return call, t, task, fmt.Errorf("you have started no task with the id %.64q; list_async_tasks shows the ids", id)
	}
	if t = (thread{a.clients[task.SubAgent], id}); t.client == nil {
		err = fmt.Errorf("the async subagent %q no longer exists", task.SubAgent)
	}
	return call, t, task, err
}

// findToChange is find for a call that changes the task. The calls of one reply
// run at once, so only the first may.
func (a *async) findToChange(ctx context.Context, id string) (call agent.ToolCall, t thread, task Task, err error) {
	if call, t, task, err = a.find(ctx, id); err != nil {
		return call, t, task, err
	}
	for _, c := range call.Earlier() {
		var other taskArgs
		if (c.Name == updateTool || c.Name == cancelTool) && json.Unmarshal([]byte(c.Args), &other) == nil && other.ID == id {
			err = errors.New("an earlier call in this reply changes the same task, so this one did nothing: make it again if you still need it")
		}
	}
	return call, t, task, err
}

func (a *async) check(ctx context.Context, args taskArgs) (report, error) {
	r := report{ID: args.ID, Thread: args.ID, Status: cancelled}
	_, t, task, err := a.find(ctx, args.ID)
	if err != nil || task.Cancelled {
		return r, err
	}
	s, err := t.look(ctx)
	if refused(err) == http.StatusNotFound {
		r.Status, r.Error = failed, "its server has no such task: it never started, or was deleted"
		return r, nil
	}
	switch r.Status = s.status; s.status {
	case succeeded:
		if r.Result = s.result.Response; r.Result == nil {
			r.Result = wire.Quote(lastReply(s.result.Messages))
		}
	case failed:
		r.Error = s.run.Error
	case waiting:
		for _, in := range s.interrupts {
			what := fmt.Sprintf("an answer to %.500s", in.Value)
			if call, ok := in.Approval(); ok {
				what = fmt.Sprintf("approval of %s %.500s", call.Tool, call.Args)
			}
			r.WaitingFor = append(r.WaitingFor, what)
		}
	}
	return r, err
}

func (a *async) update(ctx context.Context, args updateArgs) (report, error) {
	call, t, task, err := a.findToChange(ctx, args.ID)
	if err != nil {
		return report{}, err
	}
	if err = t.say(ctx, &task, call.Key(), args.Message); refused(err) == 0 {
		Tasks.Put(call.Task, t.id, task) // even if the response was lost
	}
	return report{ID: t.id, Thread: t.id, Status: running}, t.lost(err)
}

func (a *async) cancel(ctx context.Context, args taskArgs) (report, error) {
	call, t, task, err := a.findToChange(ctx, args.ID)
	if err == nil {
		err = t.cancel(ctx)
	}
	if err != nil {
		return report{}, err
	}
	r, err := a.check(ctx, args)
	if err != nil || r.Status != waiting && r.Status != cancelled {
		return r, err // it had ended, or someone has just resumed it, and the model should know
	}
	// Ending the thread's step takes its requests off the approvals page.
	if r.Status == waiting {
		end := fmt.Appendf(nil, `{"as_node":%q}`, graph.End)
		if err := t.do(ctx, http.MethodPost, "/threads/"+t.id+"/state", end, nil); err != nil {
			return r, err
		}
	}
	task.Cancelled = true
	Tasks.Put(call.Task, t.id, task)
	return report{ID: t.id, Thread: t.id, Status: cancelled}, nil
}

// list asks about every task before it filters, so no status is stale.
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
	lines, slots := make([]string, len(ids)), make(chan struct{}, 16)
	var wg sync.WaitGroup
	for i, id := range ids {
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			r, err := a.check(ctx, taskArgs{id})
			if err != nil {
				r.Status = status(fmt.Sprintf("unknown (%v)", err))
			} else if args.Status != "" && args.Status != "all" && args.Status != r.Status {
				return
			}
			lines[i] = fmt.Sprintf("%s, %s, %s: %.100q\n", id, tasks[id].SubAgent, r.Status, tasks[id].Messages[0].Text())
		})
	}
	wg.Wait()
	if text := strings.Join(lines, ""); text != "" {
		return text, nil
	}
	return "There are no such tasks.", nil
}
