package threads

import (
	"context"
	"errors"
	"maps"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// withTaskGraphs returns a queue's graphs, with those that it runs for their background tasks.
func withTaskGraphs(graphs map[string]*graph.Graph) map[string]*graph.Graph {
	all := maps.Clone(graphs)
	for parent, g := range graphs {
		for subagent, task := range g.Background() {
			all[inbox.TaskGraph(parent, subagent)] = task
		}
	}
	return all
}

// GraphOn returns the name of the graph that runs a request for the named one on a
// thread. On the thread of one of its background tasks, that is the task's.
func (s *Service) GraphOn(ctx context.Context, thread, name string) (string, error) {
	saver, hasInbox := s.archive.Saver.(checkpoint.InboxSaver)
	if !hasInbox || len(s.graphs) == len(s.names) || CheckID("thread", thread) != nil {
		return name, nil
	}
	link, err := inbox.ReadLink(ctx, saver, thread)
	if err != nil || link == nil || link.Graph != name {
		return name, err
	}
	return link.TaskGraph(), nil
}

// Parent returns the id of the thread that started this one as a background task, and
// the name of its subagent. Both are empty for any other thread.
func (t *Thread) Parent() (thread, subagent string) {
	return t.Head.Metadata[inbox.ParentMetadata], t.Head.Metadata[inbox.SubAgentMetadata]
}

// BackgroundTasks returns the threads of the background tasks that a thread has started.
func (s *Service) BackgroundTasks(ctx context.Context, thread string) ([]*Thread, error) {
	ids, err := inbox.Tasks(ctx, s.archive.Saver, thread)
	if err != nil {
		return nil, err
	}
	var tasks []*Thread
	for _, id := range ids {
		task, err := s.Get(ctx, id)
		if errors.Is(err, checkpoint.ErrNotFound) || IsDamage(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, task)
	}
	return tasks, nil
}

// Delete cancels a thread's runs, waits for them, and removes the thread. It then does
// the same to its background tasks, which could wake the thread if they went first.
func (t *Thread) Delete(ctx context.Context) error {
	if err := t.service.Stop(ctx, t.Open, StopOptions{Wait: true}); err != nil {
		return err
	}
	tasks, err := t.service.BackgroundTasks(ctx, t.Head.ID)
	if err != nil {
		return err
	}
	if err := t.remove(ctx); err != nil {
		return err
	}
	var errs []error
	for _, task := range tasks {
		errs = append(errs, task.Delete(ctx))
	}
	return errors.Join(errs...)
}
