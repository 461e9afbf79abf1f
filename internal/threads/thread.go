package threads

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

// GraphKey is the stored key of a thread's metadata that names its graph.
const GraphKey = "graph_id"

// A Thread is a thread as one request finds it. What its methods read later is
// never older than its fields. It is not safe for concurrent use.
type Thread struct {
	Head checkpoint.Thread // This is as it is stored.

	// Status is how the thread stands. Unlike the head's, it allows for queued
	// runs, and for a process that has died.
	Status checkpoint.Status

	// Open holds the runs that have yet to end, newest first. In a thread from
	// [Service.List] it lacks those that sleep or are delayed.
	Open []queue.Run

	service *Service
	listed  bool       // listed is set if Open lacks those.
	last    *queue.Run // last caches the result of LastRun.
}

func (s *Service) newThread(ctx context.Context, head checkpoint.Thread, open []queue.Run) (*Thread, error) {
	status, err := s.status(ctx, head, open)
	if err != nil {
		return nil, err
	}
	return &Thread{Head: head, Status: status, Open: open, service: s}, nil
}

// Current returns the queued run that is executing, or is about to.
func (t *Thread) Current() (queue.Run, bool) {
	for _, run := range slices.Backward(t.Open) {
		if isActive(run) {
			return run, true
		}
	}
	return queue.Run{}, false
}

// LastRun returns the queued run that executed last of those that have ended, or the
// zero Run. That need not be the newest.
func (t *Thread) LastRun(ctx context.Context) (queue.Run, error) {
	if t.last != nil {
		return *t.last, nil
	}
	var last queue.Run
	for run, err := range t.Runs(ctx) {
		if IsDamage(err) {
			continue
		}
		if err != nil {
			return queue.Run{}, err
		}
		if !hadItsTurn(run) || last.ID != "" && run.Attempt == 0 {
			continue
		}
		if last.ID == "" || run.After > last.After {
			last = run
		}
		if !run.Overtook {
			break
		}
	}
	t.last = &last
	return last, nil
}

// hadItsTurn reports whether a run began and has ended. An answer that came second did
// nothing, and a run that joined another left the work to that.
func hadItsTurn(run queue.Run) bool {
	// A delayed run that its strategy refused has failed without beginning.
	neverBegan := run.Attempt == 0 && (run.Status == queue.Cancelled || errors.Is(run.Err, queue.ErrBusy))
	return run.Status.Ended() && !neverBegan && run.Joined == "" && !errors.Is(run.Err, graph.ErrAnswer)
}

// Runs yields the thread's queued runs, ended or not, newest first.
func (t *Thread) Runs(ctx context.Context) iter.Seq2[queue.Run, error] {
	return t.service.runs(ctx, queue.Query{Thread: t.Head.ID})
}

// GraphName returns the name of the graph that the thread belongs to, or "" if
// that is not known. It is the graph of its latest run, or the one in its
// metadata, whichever the service has. A thread that names neither belongs to
// the only graph, if there is just one.
func (t *Thread) GraphName(ctx context.Context) (string, error) {
	run, err := t.latestRun(ctx)
	if err != nil {
		return "", err
	}
	graphs, labelled := t.service.graphs, t.Head.Metadata[GraphKey]
	switch {
	case graphs[run.Graph] != nil:
		return run.Graph, nil
	case graphs[labelled] != nil:
		return labelled, nil
	case run.Graph == "" && labelled == "" && len(t.service.names) == 1:
		return t.service.GraphNames()[0], nil
	}
	return cmp.Or(run.Graph, labelled), nil
}

// latestRun returns the run that is executing or asleep, or else the last that has ended.
func (t *Thread) latestRun(ctx context.Context) (queue.Run, error) {
	if run, ok := t.Current(); ok {
		return run, nil
	}
	run, err := t.sleeper(ctx)
	if err != nil || run.ID != "" {
		return run, err
	}
	return t.LastRun(ctx)
}

// State returns the newest state of the thread, or of the child run with the
// given namespace. It returns nil for a thread that has never run.
func (t *Thread) State(ctx context.Context, namespace string) (*graph.Snapshot, error) {
	name, err := t.GraphName(ctx)
	if err != nil {
		return nil, err
	}
	at := graph.Options{Thread: t.Head.ID, Namespace: namespace}
	g := t.service.graphs[name]
	var snap *graph.Snapshot
	if g != nil {
		// Only the graph can apply the reducers of a step that is part-way.
		snap, err = g.State(ctx, at)
	}
	if g == nil || errors.Is(err, graph.ErrChanged) {
		snap, err = t.service.archive.State(ctx, at)
	}
	if namespace == "" && errors.Is(err, checkpoint.ErrNotFound) {
		return nil, nil
	}
	return snap, err
}

// InterruptItems is [graph.Graph.InterruptItems]. It finds none if the thread's graph is not known.
func (t *Thread) InterruptItems(ctx context.Context) (map[string]string, error) {
	name, err := t.GraphName(ctx)
	g := t.service.graphs[name]
	if err != nil || g == nil {
		return nil, err
	}
	return g.InterruptItems(ctx, t.Head.ID)
}

// StateAt is like State for any checkpoint. Given 0 or the newest one's id, it
// also shows the progress of the step that follows. At [graph.Origin] it returns nil.
func (t *Thread) StateAt(ctx context.Context, namespace string, id uint64) (*graph.Snapshot, error) {
	if id == graph.Origin && namespace == "" {
		return nil, nil
	}
	newest, err := t.State(ctx, namespace)
	if err != nil {
		return nil, err
	}
	if id == 0 || newest != nil && newest.Checkpoint == id {
		return newest, nil
	}
	return t.service.archive.State(ctx, graph.Options{Thread: t.Head.ID, Namespace: namespace, Checkpoint: id})
}

// History yields the checkpoints of a namespace, from the given one or with 0
// from the newest. See [graph.Archive.History].
func (t *Thread) History(ctx context.Context, namespace string, from uint64) iter.Seq2[*graph.Snapshot, error] {
	return t.service.archive.History(ctx, graph.Options{Thread: t.Head.ID, Namespace: namespace, Checkpoint: from})
}

// Children returns every child run that the thread holds.
func (t *Thread) Children(ctx context.Context) ([]graph.Child, error) {
	return t.service.archive.Children(ctx, t.Head.ID)
}

// RecentChildren yields the children of the run with the given namespace, newest first.
func (t *Thread) RecentChildren(ctx context.Context, namespace string) iter.Seq2[graph.Child, error] {
	return t.service.archive.RecentChildren(ctx, graph.Options{Thread: t.Head.ID, Namespace: namespace})
}

var peekedMessages = channel.Peek(state.Messages)

// Messages returns a snapshot's conversation without copying it. It must not be changed.
func Messages(snap *graph.Snapshot) []model.Message {
	return channel.Conversation(channel.Read(snap, peekedMessages))
}

// Problem returns why the thread has not got further, or "". Root is its newest
// state, which may be nil.
func (t *Thread) Problem(ctx context.Context, root *graph.Snapshot) (string, error) {
	if t.Status == checkpoint.Running {
		run, _ := t.Current()
		return Delay(run), nil
	}
	last, err := t.latestRun(ctx)
	if err != nil {
		return "", err
	}
	// The thread may have been run since without the queue, which then knows nothing of it.
	isLatest := t.Status == checkpoint.Failed || !t.Head.Updated.After(last.Updated)
	if last.Status == queue.Failed && isLatest {
		return last.Err.Error(), nil
	}
	if root != nil {
		for _, task := range root.Tasks {
			if task.Error != "" {
				return task.Error, nil
			}
		}
	}
	return "", nil
}
