package background

import (
	"context"
	"maps"

	"github.com/google/uuid"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/tasks"
	"github.com/deepgraph-go/deepgraph/model"
)

// A local task belongs to a thread, and not to a branch. A rollback or a fork can take its
// entry out of [Tasks] while it works on, so this file asks the queue for what that lacks.

// findTask returns one of the thread's tasks, if it has one with the given id.
func findTask(ctx context.Context, t *graph.Task, id string) (task Task, found bool, err error) {
	task, found = Tasks.Get(t, id)
	host := tasks.HostOf(ctx)
	if found || host == nil || uuid.Validate(id) != nil {
		return task, found, nil
	}
	start, err := host.Recall(ctx, id)
	if start == nil {
		return Task{}, false, err
	}
	task = Task{SubAgent: start.SubAgent, Created: start.Time}
	if start.Brief != nil {
		task.Messages = []model.Message{*start.Brief}
	}
	return task, true, nil
}

// allTasks returns the thread's tasks, by id.
func allTasks(ctx context.Context, t *graph.Task) (map[string]Task, error) {
	all := maps.Collect(Tasks.All(t))
	host := tasks.HostOf(ctx)
	if host == nil {
		return all, nil
	}
	ids, err := host.Tasks(ctx)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		task, found, err := findTask(ctx, t, id)
		if err != nil {
			return nil, err
		}
		if found {
			all[id] = task
		}
	}
	return all, nil
}
