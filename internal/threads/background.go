package threads

import (
	"context"
	"errors"
	"maps"
	"slices"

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
	err := s.checkSees(ctx, thread)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return name, nil
	}
	if err != nil {
		return name, err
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

// deleteOrphans deletes each of the tasks that their parent's deletion has left, even if one cannot be.
func (s *Service) deleteOrphans(ctx context.Context, tasks []string) error {
	var errs []error
	for _, id := range tasks {
		left, err := s.Get(ctx, id)
		if err == nil {
			err = left.Delete(ctx)
		}
		if !errors.Is(err, checkpoint.ErrNotFound) && !IsDamage(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// A Family is a thread and its background tasks.
type Family struct {
	Parent *Thread
	Tasks  []*Thread

	// Settled is set if none of them has work to do or a report on its way, so that
	// nothing happens until an answer, a signal or a time comes.
	Settled bool
}

// Family returns that of a thread, which may be the parent or one of the tasks.
func (s *Service) Family(ctx context.Context, id string) (*Family, error) {
	before, err := s.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	if parent, _ := before.Parent(); parent != "" {
		before, err = s.Get(ctx, parent)
		if err != nil {
			return nil, err
		}
	}
	// Work passes from a task's run to its inbox, and on to the parent's inbox and run.
	// Read in that order, it is seen in one of them.
	f := &Family{Settled: true}
	f.Tasks, err = s.BackgroundTasks(ctx, before.Head.ID)
	if err != nil {
		return nil, err
	}
	for _, t := range append(slices.Clip(f.Tasks), before) {
		_, working := t.Current()
		due, err := inbox.HasDue(ctx, s.archive.Saver, t.Head.ID)
		if err != nil {
			return nil, err
		}
		f.Settled = f.Settled && !working && !due
	}
	f.Parent, err = s.Get(ctx, before.Head.ID)
	if err != nil {
		return nil, err
	}
	_, working := f.Parent.Current()
	f.Settled = f.Settled && !working && f.Parent.Head.Seq == before.Head.Seq
	return f, nil
}
