// Package queue runs graphs in the background.
//
// [Queue.Submit] stores a run and returns at once. The runs of a thread execute
// one at a time, in order, and a run that a crash interrupts is continued when
// a queue next opens the same checkpointer. Anyone who has a run's id can wait
// for it, stream its events from any point, or cancel it.
//
// By default runs execute in this process. Package cluster gives them to a
// fleet of workers instead, and package server puts HTTP in front of either.
package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// Config holds a queue's settings. Only Graphs is required.
type Config struct {
	// Graphs are what can be run, by name. They must share one checkpointer,
	// which must be a [checkpoint.RunSaver].
	Graphs map[string]*graph.Graph

	// Executor decides where runs execute. Nil means in this process. Several
	// such queues may share a database, and each leaves the runs of graphs that it
	// lacks to the others.
	Executor Executor

	// Concurrency is how many runs the default executor works on at once. The
	// default is 1,024.
	Concurrency int

	// Limit is how many runs may be queued or executing before Submit fails
	// with [ErrFull]. The default is 10,000. One thread may have 256. Input that
	// waits for a pause stops counting toward the former within one Sweep, and a
	// run that is delayed, or waits for a time or a signal, does not count.
	Limit int

	// Retention is how long a run's events are kept after it ends. The default
	// is 15 minutes. The run's record stays until it is deleted.
	Retention time.Duration

	// PruneAfter and DeleteAfter, if they are set, are how long a finished thread
	// may go unchanged before it is pruned to its last checkpoint, and before it is
	// deleted. One that is paused, has failed or still has anything to do is left
	// alone. Give every queue on a database the same.
	PruneAfter, DeleteAfter time.Duration

	// Sweep is how often the queue expires events, and looks for runs that a
	// crash has left with no one to execute them. The default is 15 seconds.
	// Queues that have an Executor, and the same storage, Sweep and Retention,
	// share the work: each time, one of them sweeps for all.
	Sweep time.Duration

	// Notify, if it is set, is told of each run that pauses or ends, at least once.
	// The notice is stored with the run's outcome, and is given again, later and
	// later, until a call returns nil. Each call has 30 seconds, and up to 64 are
	// made at once, in no fixed order. In a cluster, set it in every process.
	Notify func(context.Context, Notice) error

	// Schedules, unless it is nil, declares schedules. Before anything fires, New
	// stores each as [Queue.SetSchedule] does, and deletes those that were declared
	// before and are no longer listed. Each needs an ID, and outlives its thread.
	Schedules []Schedule

	// Tracer is given to every run that this process executes.
	Tracer graph.Tracer

	// Observer is told of outcomes and timers, for metrics.
	Observer Observer

	// Logger is told of failures that no caller sees. The default is [slog.Default].
	Logger *slog.Logger
}

// An Executor arranges for [Queue.Execute] to be called for a thread, on any
// queue with the same graphs and storage, and again after each failure. Its
// methods do not wait for that, and may be called from several goroutines.
type Executor interface {
	// Wake is called when a thread has a new run, or one that has become due or
	// been cancelled. A call of Execute must begin after it.
	Wake(ctx context.Context, thread string) error

	// Revive is called for each thread with a run to execute, by whichever
	// queue makes a sweep. It need do nothing if the thread is being worked on.
	Revive(ctx context.Context, thread string) error
}

// A Queue stores runs and has them executed. It is safe for concurrent use.
type Queue struct {
	config Config
	saver  checkpoint.RunSaver
	inbox  checkpoint.InboxSaver // inbox is the saver, or nil if that has none.

	// graphs has those of the config and of their background tasks, and parents names
	// those that have such tasks.
	graphs  map[string]*graph.Graph
	parents map[string]bool

	backlog  backlog
	feeds    feeds
	gate     gate
	refusals refusals
	clocks   []*clock

	// notifying has a token for each call of Config.Notify that is under way.
	notifying chan struct{}

	// drain ends when Shutdown begins, and life when it stops waiting.
	drain, life         context.Context
	beginDrain, endLife context.CancelFunc

	// mu orders work.Add before work.Wait.
	mu   sync.Mutex
	work sync.WaitGroup
}

// New returns a queue, which starts on any runs that were left unfinished. Call
// [Queue.Shutdown] before closing the checkpointer.
func New(c Config) (*Queue, error) {
	saver, err := sharedSaver(c.Graphs)
	if err != nil {
		return nil, err
	}
	if c.Concurrency < 0 || c.Limit < 0 || c.Retention < 0 || c.Sweep < 0 || c.PruneAfter < 0 || c.DeleteAfter < 0 {
		return nil, errors.New("a queue's Concurrency, Limit, Retention, Sweep, PruneAfter and DeleteAfter cannot be negative")
	}
	c.Graphs = maps.Clone(c.Graphs)
	c.Limit = cmp.Or(c.Limit, 10_000)
	c.Retention = cmp.Or(c.Retention, 15*time.Minute)
	c.Sweep = cmp.Or(c.Sweep, 15*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())

	q := &Queue{config: c, saver: saver, notifying: make(chan struct{}, maxNotifying)}
	q.inbox, _ = saver.(checkpoint.InboxSaver)
	if q.inbox == nil && c.Notify != nil {
		return nil, q.errNoInbox("Config.Notify")
	}
	if q.inbox == nil && c.retires() {
		return nil, q.errNoInbox("pruning or deleting by age")
	}
	if err := q.findGraphs(); err != nil {
		return nil, err
	}
	if err := q.declareSchedules(); err != nil {
		return nil, err
	}
	q.backlog.counting = semaphore.NewWeighted(1)
	q.drain, q.beginDrain = context.WithCancel(context.Background())
	q.life, q.endLife = context.WithCancel(context.Background())
	if c.Executor == nil {
		q.config.Executor = newLocal(q, cmp.Or(c.Concurrency, 1024))
	}
	if q.inbox != nil {
		q.startClocks()
	}
	if c.retires() {
		q.work.Go(func() { q.setRetirements(q.drain) })
	}
	q.work.Go(q.sweepUntilDrained)
	return q, nil
}

// sharedSaver returns the one checkpointer that all the graphs must have.
func sharedSaver(graphs map[string]*graph.Graph) (shared checkpoint.RunSaver, err error) {
	names := slices.Sorted(maps.Keys(graphs))
	for _, name := range names {
		g := graphs[name]
		if g == nil {
			return nil, fmt.Errorf("graph %q is nil", name)
		}
		saver, ok := g.Checkpointer().(checkpoint.RunSaver)
		switch {
		case g.Checkpointer() == nil:
			return nil, fmt.Errorf("graph %q cannot be queued: %w", name, graph.ErrNoCheckpointer)
		case !ok:
			return nil, fmt.Errorf("graph %q cannot be queued: its checkpointer, a %T, is not a checkpoint.RunSaver", name, g.Checkpointer())
		case shared != nil && saver != shared:
			return nil, fmt.Errorf("graphs %q and %q have different checkpointers: give them the same one", names[0], name)
		}
		shared = saver
	}
	if shared == nil {
		return nil, errors.New("a queue needs at least one graph in Config.Graphs")
	}
	return shared, nil
}

// Graphs returns a copy of [Config.Graphs].
func (q *Queue) Graphs() map[string]*graph.Graph { return maps.Clone(q.config.Graphs) }

// Checkpointer returns the graphs' checkpointer.
func (q *Queue) Checkpointer() checkpoint.RunSaver { return q.saver }

func (q *Queue) archive() graph.Archive { return graph.Archive{Saver: q.saver} }

func (q *Queue) graph(name string) (*graph.Graph, error) {
	if g, found := q.graphs[name]; found {
		return g, nil
	}
	return nil, fmt.Errorf("graph %.64q: %w; there are %q", name, checkpoint.ErrNotFound, slices.Sorted(maps.Keys(q.config.Graphs)))
}

// Shutdown stops this process from executing runs. Those under way stop after
// their current step; once ctx ends they are cancelled instead, with the cause
// [graph.ErrDrained], and Shutdown returns ctx's error. Either way they stay
// queued. Submitting and reading go on working.
//
// Cancelled runs have one more second to stop and save. Shutdown then returns without
// any that has not, as when a tool ignores its context. To the next process, such a run
// is one that was killed.
func (q *Queue) Shutdown(ctx context.Context) error {
	q.mu.Lock()
	q.beginDrain()
	q.mu.Unlock()
	defer q.endLife()
	stopped := make(chan struct{})
	go func() {
		q.work.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
		return ctx.Err()
	case <-ctx.Done():
	}

	q.endLife()
	select {
	case <-stopped:
		return ctx.Err()
	case <-time.After(stopGrace):
		return fmt.Errorf("some work has ignored its cancellation, and is left running: %w", ctx.Err())
	}
}

// stopGrace is how long Shutdown waits for what it has cancelled.
const stopGrace = time.Second

// Draining returns a channel that is closed when [Queue.Shutdown] begins.
func (q *Queue) Draining() <-chan struct{} { return q.drain.Done() }

// enter counts some work for Shutdown to wait for, unless that has begun. If it
// reports true, the caller must call q.work.Done.
func (q *Queue) enter() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.drain.Err() != nil {
		return false
	}
	q.work.Add(1)
	return true
}

// wakeTimeout bounds each call of the executor.
const wakeTimeout = 5 * time.Second

// wake tells the executor of a change that is already stored, so a failure only
// delays the thread until the next sweep.
func (q *Queue) wake(ctx context.Context, thread string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), wakeTimeout)
	defer cancel()
	err := guard(func() error { return q.config.Executor.Wake(ctx, thread) })
	if err != nil {
		q.log(slog.LevelWarn, "a run is stored, and waits for the next sweep", "thread", thread, "error", err)
	}
}

// log drops the message if the program's logger panics, since there is then
// nowhere to report that.
func (q *Queue) log(level slog.Level, message string, args ...any) {
	defer func() { _ = recover() }()
	q.config.Logger.Log(context.Background(), level, message, args...)
}
