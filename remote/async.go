package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/background"
	"github.com/deepgraph-go/deepgraph/internal/tasks"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
)

// A SubAgent is a served graph that an agent can give background tasks to.
type SubAgent struct {
	Name string

	// Description tells the model what the subagent is for.
	Description string

	Endpoint Endpoint
}

// Tasks holds the background tasks that an agent has started, by id. A task's
// id is that of its thread, which alone knows how it stands.
var Tasks = background.Tasks

// A Task is an entry of [Tasks].
type Task = background.Task

// Async returns middleware with the tools start_async_task, check_async_task,
// update_async_task, cancel_async_task and list_async_tasks.
//
// A task that needs a person is reported as waiting, and is answered on its own
// server. Calling a tool again after a crash or an outage starts nothing twice.
func Async(subagents ...SubAgent) agent.Middleware {
	var served []tasks.SubAgent
	for _, s := range subagents {
		c, err := newClient(s.Endpoint)
		if err != nil {
			err = fmt.Errorf("async subagent %q: %w", s.Name, err)
		}
		served = append(served, tasks.SubAgent{Name: s.Name, Description: s.Description, Runner: runner{c}, Err: err})
	}
	m := background.New(served...)
	if len(subagents) == 0 {
		m.Err = errors.New("remote.Async needs at least one subagent")
	}
	return m
}

// A runner runs background tasks on a server.
type runner struct{ client *client }

func (r runner) Send(ctx context.Context, id, key string, messages []model.Message) error {
	input, err := inputOf(messages...)
	if err != nil {
		return err
	}
	t := thread{r.client, id}
	err = t.submit(ctx, key, wire.RunRequest{Input: input, IfNotExists: "create", Strategy: "interrupt"})
	if err != nil {
		return t.explain(err)
	}
	return nil
}

func (r runner) Check(ctx context.Context, id string) (tasks.Report, error) {
	s, err := thread{r.client, id}.look(ctx)
	if refused(err) == http.StatusNotFound {
		report := tasks.NewReport(id, tasks.Failed)
		report.Error = "its server has no such task: it never started, or was deleted"
		return report, nil
	}
	if err != nil {
		return tasks.Report{}, err
	}
	report := tasks.NewReport(id, tasks.Status(s.status))
	switch s.status {
	case running:
		if s.run.Waiting != nil {
			report.WaitsFor(s.run.Waiting.Message)
		}
	case succeeded:
		report.Result = s.result.Response
		if report.Result == nil {
			report.Result = wire.Quote(lastReply(s.result.Messages))
		}
	case failed:
		report.Error = withCalls(errors.New(s.run.Error), s.result.Messages).Error()
	case waiting:
		for _, in := range s.interrupts {
			what := "an answer to " + string(in.Value)
			call, ok := in.Approval()
			if ok {
				what = "approval of " + call.Tool + " " + string(call.Args)
			}
			report.WaitsFor(what)
		}
	}
	return report, nil
}

func (r runner) Cancel(ctx context.Context, id string) (tasks.Report, error) {
	t := thread{r.client, id}
	if err := t.cancel(ctx); err != nil {
		return tasks.Report{}, err
	}
	report, err := r.Check(ctx, id)
	if err != nil || report.Status != tasks.Waiting {
		return report, err
	}
	return tasks.NewReport(id, tasks.Cancelled), t.withdraw(ctx)
}
