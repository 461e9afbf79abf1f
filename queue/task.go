package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
	"github.com/deepgraph-go/deepgraph/internal/tasks"
	"github.com/deepgraph-go/deepgraph/model"
)

// This file runs background tasks for the graphs that have [graph.Config.Background].
// A task is a thread like any other, whose inbox has a link to its parent. How its end
// reaches the parent is in report.go.

// findGraphs sets all that the queue can run: those of its config, and their tasks'.
func (q *Queue) findGraphs() error {
	q.graphs = maps.Clone(q.config.Graphs)
	q.parents = map[string]bool{}
	for parent, g := range q.config.Graphs {
		for subagent, task := range g.Background() {
			name := inbox.TaskGraph(parent, subagent)
			if q.graphs[name] != nil {
				return fmt.Errorf("graph %q has the name under which %q runs its background subagent %q: rename it", name, parent, subagent)
			}
			q.graphs[name] = task
			q.parents[parent] = true
		}
	}
	return nil
}

func (q *Queue) isTaskGraph(name string) bool {
	return q.graphs[name] != nil && q.config.Graphs[name] == nil
}

// route sends a request on a task's thread to the task's graph, if it names the parent's.
func (q *Queue) route(ctx context.Context, req *Request) error {
	if !q.parents[req.Graph] && !q.isTaskGraph(req.Graph) {
		return nil
	}
	thread := req.Options.Thread
	link, err := inbox.ReadLink(ctx, q.inbox, thread)
	switch {
	case err != nil:
		return err
	case link != nil && link.Graph == req.Graph:
		req.Graph = link.TaskGraph()
	case link == nil && q.isTaskGraph(req.Graph):
		return fmt.Errorf("graph %q runs only background tasks, and thread %q is not one: %w", req.Graph, thread, checkpoint.ErrNotFound)
	}
	return nil
}

// withHost returns the context for the attempt's graph.
func (x *attempt) withHost(ctx context.Context) context.Context {
	if !x.q.parents[x.run.Graph] {
		return ctx
	}
	return tasks.WithHost(ctx, host{q: x.q, thread: x.thread, graph: x.run.Graph})
}

// A host is the queue as the run of a parent gets it.
type host struct {
	q             *Queue
	thread, graph string
}

func (h host) Thread() string { return h.thread }

// asOutage makes a failure of the storage stop the parent's run until it is tried again.
// A model that was told of it would start the task a second time.
func asOutage(err error) error {
	if !refused(err) {
		return err
	}
	return fmt.Errorf("%w: %s", model.ErrUnavailable, err.Error())
}

var errNoTask = errors.New("this thread has no such task: it was deleted, or another thread started it")

func (h host) Send(ctx context.Context, o tasks.Order) error {
	return asOutage(h.send(ctx, &o))
}

func (h host) send(ctx context.Context, o *tasks.Order) error {
	q := h.q
	runID := tasks.DeriveID(o.ID, o.Key)
	_, err := q.saver.Run(ctx, o.ID, runID)
	if !errors.Is(err, checkpoint.ErrNotFound) {
		return cmp.Or(err, tasks.ErrRepeated)
	}
	if o.First {
		if err := h.checkNew(ctx, o.ID); err != nil {
			return err
		}
	}
	req := h.request(o, runID)
	s, err := q.newSubmission(ctx, req)
	if err != nil {
		return err
	}
	s.entry.Ordered = true
	full, err := q.beginSubmit(ctx)
	defer q.endSubmit()
	if err != nil {
		return err
	}
	if full {
		return fmt.Errorf("%w: it holds %d runs; try again later", ErrFull, q.config.Limit)
	}
	link, owner, err := h.adopt(ctx, o)
	if err != nil {
		return err
	}
	if owner != "" {
		req.Options.Metadata[checkpoint.OwnerKey] = owner
	}

	err = q.amendInbox(ctx, o.ID, []string{inbox.LinkKey}, func(l *line, in checkpoint.Inbox) error {
		old, err := inbox.Decode[inbox.Link](in.Found[inbox.LinkKey])
		if err != nil {
			return err
		}
		if !o.First && (old.Parent != link.Parent || !old.Created.Equal(link.Created)) {
			return errNoTask
		}
		if o.First && takenByAnother(l.head, req.Options.Metadata) {
			return errNoTask
		}
		s.store(l)
		inbox.Post(&l.batch, link.Message())
		inbox.Drop(&l.batch, withdrawKey)
		return l.admitOrder(*s.entry, s.call, in)
	})
	if err == nil {
		q.wake(ctx, o.ID)
	}
	return ignore(err, checkpoint.ErrExists)
}

// checkNew fails with [tasks.ErrRepeated] for a task that has been started, though its run is
// gone. A call that runs again must not bring back a task that has been deleted.
func (h host) checkNew(ctx context.Context, id string) error {
	// In this order, a report on its way is seen in one place or the next.
	contents, err := inbox.Read(ctx, h.q.inbox, id)
	if err != nil || contents.Deleted() {
		return cmp.Or(err, tasks.ErrRepeated)
	}
	m, err := h.q.inbox.Message(ctx, h.thread, inbox.TaskKey(id))
	if err != nil {
		return ignore(err, checkpoint.ErrNotFound)
	}
	stored, err := inbox.Decode[storedTask](m)
	if err != nil || len(stored.Reported) > 0 {
		return cmp.Or(err, tasks.ErrRepeated)
	}
	return nil
}

// request returns the run that carries out an order.
func (h host) request(o *tasks.Order, runID string) *Request {
	opts := optionsOf(&o.Settings)
	labels := map[string]string{}
	maps.Copy(labels, opts.Labels)
	labels[compiled.LabelAgent] = o.SubAgent
	return &Request{
		Graph: inbox.TaskGraph(h.graph, o.SubAgent), Input: o.Input, ID: runID, IfBusy: Interrupt,
		Options: graph.Options{
			Thread: o.ID, Abandon: true, Name: o.SubAgent, Labels: labels, Principal: opts.Principal, Context: opts.Context,
			Metadata: map[string]string{inbox.ParentMetadata: h.thread, inbox.SubAgentMetadata: o.SubAgent},
		},
	}
}

// optionsOf returns the options that give a new run the settings of another.
func optionsOf(r *graph.Run) graph.Options {
	opts := graph.Options{
		Principal: r.Principal, Name: r.Name, StepLimit: r.StepLimit, Concurrency: r.Concurrency,
		Budget: r.Budget, PauseBefore: r.PauseBefore, PauseAfter: r.PauseAfter, Labels: r.Labels,
	}
	if r.Context != nil {
		opts.Context = graph.Context[json.RawMessage]().Of(r.Context)
	}
	return opts
}

// admitOrder adds a parent's run to the line of its task, in place of the work there.
func (l *line) admitOrder(e entry, c *call, in checkpoint.Inbox) error {
	ahead := l.unfinished()
	unapplied := slices.ContainsFunc(ahead, func(other *entry) bool { return other.Ordered && !other.Applied && !other.Cancel })
	if !unapplied {
		for _, other := range ahead {
			other.hush()
		}
		return l.admit(&e)
	}
	// That order may bring what this one lacks, such as the files, so it must not be dropped.
	e.IfBusy = Steer
	if err := l.admit(&e); err != nil {
		return err
	}
	return l.offer(&e, c, in)
}

// hush keeps the run's cancellation from being reported, since the parent has asked for it.
func (e *entry) hush() {
	e.Hushed = true
	e.changed = true
}

// adopt notes a task in the parent's inbox, and returns the task's link and the parent's owner.
func (h host) adopt(ctx context.Context, o *tasks.Order) (link *inbox.Link, owner string, err error) {
	settings, err := json.Marshal(&o.Settings)
	if err != nil {
		return nil, "", err
	}
	link = &inbox.Link{Parent: h.thread, Graph: h.graph, SubAgent: o.SubAgent, Brief: &o.Brief, Settings: settings}
	key := inbox.TaskKey(o.ID)
	err = h.q.amendInbox(ctx, h.thread, []string{key}, func(l *line, in checkpoint.Inbox) error {
		link.Created = l.head.Created
		owner = l.head.Metadata[checkpoint.OwnerKey]
		_, known := in.Found[key]
		if !known && !o.First {
			return errNoTask
		}
		if !known {
			inbox.Post(&l.batch, checkpoint.Message{Key: key})
		}
		return nil
	})
	return link, owner, err
}

// link returns that of one of the host's tasks, or fails with errNoTask.
func (h host) link(ctx context.Context, id string) (*inbox.Link, error) {
	// The link alone could be to an earlier thread with the same id.
	_, err := h.q.inbox.Message(ctx, h.thread, inbox.TaskKey(id))
	if err != nil {
		return nil, cmp.Or(ignore(err, checkpoint.ErrNotFound), errNoTask)
	}
	link, err := inbox.ReadLink(ctx, h.q.inbox, id)
	if err == nil && (link == nil || link.Parent != h.thread) {
		return nil, errNoTask
	}
	return link, err
}

func (h host) Look(ctx context.Context, id string) (tasks.Report, *graph.Snapshot, error) {
	report, snap, err := h.look(ctx, id)
	if errors.Is(err, errNoTask) {
		report = tasks.NewReport(id, tasks.Failed)
		report.Error = err.Error()
		return report, nil, nil
	}
	return report, snap, asOutage(err)
}

func (h host) look(ctx context.Context, id string) (tasks.Report, *graph.Snapshot, error) {
	report := tasks.NewReport(id, tasks.Running)
	link, err := h.link(ctx, id)
	if err != nil {
		return report, nil, err
	}
	// In this order, the state is never older than the runs.
	working, last, err := h.q.standing(ctx, id)
	if err != nil {
		return report, nil, err
	}
	snap, err := h.q.archive().State(ctx, graph.Options{Thread: id})
	if ignore(err, checkpoint.ErrNotFound) != nil {
		return report, nil, err
	}
	switch {
	case link.Cancelled:
		report.Status = tasks.Cancelled
	case working:
	case snap != nil && snap.Status == checkpoint.Paused:
		report.Status = tasks.Waiting
	case last == nil || last.leftPaused(): // Someone has withdrawn its questions.
		report.Status = tasks.Cancelled
	default:
		report = last.report(snap)
	}
	return report, snap, nil
}

func (h host) FirstState(ctx context.Context, id string) (*graph.Snapshot, error) {
	if _, err := h.link(ctx, id); err != nil {
		return nil, asOutage(ignore(err, errNoTask))
	}
	for snap, err := range h.q.archive().History(ctx, graph.Options{Thread: id}) {
		if err != nil || snap.Step == 0 {
			return snap, asOutage(err)
		}
	}
	return nil, nil
}

func (h host) Tasks(ctx context.Context) ([]string, error) {
	ids, err := inbox.Tasks(ctx, h.q.saver, h.thread)
	return ids, asOutage(err)
}

func (h host) Recall(ctx context.Context, id string) (*tasks.Start, error) {
	start, err := h.recall(ctx, id)
	if isAny(err, errNoTask, checkpoint.ErrNotFound) || damaged(err) { // One damaged task must not hide the rest.
		return nil, nil
	}
	return start, asOutage(err)
}

func (h host) recall(ctx context.Context, id string) (*tasks.Start, error) {
	link, err := h.link(ctx, id)
	if err != nil {
		return nil, err
	}
	head, err := h.q.saver.Thread(ctx, id)
	if err != nil {
		return nil, err
	}
	return &tasks.Start{SubAgent: link.SubAgent, Time: head.Created, Brief: link.Brief}, nil
}

// standing reports whether a task has a run that is at work or soon will be. If not, it
// returns the newest whose outcome is the task's, which may be nil.
func (q *Queue) standing(ctx context.Context, thread string) (working bool, last *entry, err error) {
	for e, err := range q.entries(ctx, checkpoint.RunQuery{Thread: thread}) {
		switch {
		case err != nil:
			return false, nil, err
		case e.stored.Stage == checkpoint.Open:
			working = working || !e.waitsFor(ForPause) && !e.waitsFor(ForStart)
		case last == nil && e.speaksForTask():
			last = e
		}
	}
	return working, last, nil
}

// withdrawKey is the key of the message that has a cancelled task's questions withdrawn.
const withdrawKey = inbox.WithdrawKey

func (h host) Cancel(ctx context.Context, id string) error {
	return asOutage(ignore(h.cancel(ctx, id), errNoTask))
}

func (h host) cancel(ctx context.Context, id string) error {
	link, err := h.link(ctx, id)
	if err != nil {
		return err
	}
	link.Cancelled = true
	err = h.q.amendInbox(ctx, id, nil, func(l *line, _ checkpoint.Inbox) error {
		unfinished := l.unfinished()
		if len(unfinished) == 0 && l.head.Status != checkpoint.Paused {
			return l.unreadable
		}
		for _, e := range unfinished {
			e.hush()
			e.stop(false)
		}
		inbox.Post(&l.batch, link.Message())
		inbox.Post(&l.batch, checkpoint.Message{Key: withdrawKey, Sent: now(), Due: now()})
		return nil
	})
	if err != nil {
		return err
	}
	h.q.wake(ctx, id)
	return h.q.fireWithdraw(ctx, checkpoint.Message{Thread: id, Key: withdrawKey})
}

// fireWithdraw ends the step of a cancelled task that is paused, once its runs have
// stopped. That takes its requests off the approvals page.
func (q *Queue) fireWithdraw(ctx context.Context, due checkpoint.Message) error {
	paused := false
	err := q.fireWith(ctx, due, func(l *line, m checkpoint.Message) error {
		busy := len(l.entries) > 0
		paused = !busy && l.head.Status == checkpoint.Paused
		if busy || paused {
			l.postpone(m, outcomeRetry)
		} else {
			inbox.Drop(&l.batch, m.Key)
		}
		return nil
	})
	if err != nil || !paused {
		return err
	}
	link, err := inbox.ReadLink(ctx, q.inbox, due.Thread)
	if err != nil || link == nil || !link.Cancelled {
		return err
	}
	g, err := q.graph(link.TaskGraph())
	if err != nil {
		return err
	}
	_, err = g.UpdateAs(ctx, graph.Options{Thread: due.Thread}, graph.End)
	return ignore(err, checkpoint.ErrClaimed)
}

// taskRetry is the least wait before a report that could not be delivered is tried again.
const taskRetry = time.Second
