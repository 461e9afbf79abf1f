// Package cluster runs graphs on a fleet of workers.
//
// A [Cluster] is a [queue.Queue] whose runs execute in whichever processes call
// [Cluster.Work]. Any process can submit, wait for, stream or cancel any run.
//
// PostgreSQL holds everything about a run. Temporal only hands threads to
// workers and notices when one goes quiet, so it sees nothing but ids, and
// graphs need not be deterministic. Another worker then continues from the last
// checkpoint, and the first can save nothing more.
//
// A database serves one cluster, and every process needs the same graphs.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// Config holds a cluster's settings. Graphs and Temporal are required.
type Config struct {
	// Graphs are what can be run, by name. They must share one checkpointer,
	// which must be a [Saver].
	Graphs map[string]*graph.Graph

	// Temporal is a client for the namespace to use. The caller closes it.
	Temporal client.Client

	// TaskQueue must be the same in all of a cluster's processes, and differ
	// between clusters. The default, "deepgraph-" and [Saver.ID], sees to both.
	TaskQueue string

	// Concurrency is how many threads this process works on at once. The
	// default is 100.
	Concurrency int

	// Timeout is how long a worker may be silent before another takes its
	// threads. The default is 5 seconds, and the least is 1. A shorter one
	// recovers sooner, and mistakes more slow workers for dead ones.
	Timeout time.Duration

	// DrainTimeout is how long a worker that is stopping lets the steps under
	// way go on. The default is 25 seconds.
	DrainTimeout time.Duration

	// These are as in [queue.Config].
	Limit                   int
	Retention               time.Duration
	Sweep                   time.Duration
	PruneAfter, DeleteAfter time.Duration
	Observer                queue.Observer
	Notify                  func(context.Context, queue.Notice) error
	Schedules               []queue.Schedule
	Tracer                  graph.Tracer
	Logger                  *slog.Logger
}

// A Saver is a checkpointer that processes on many machines can use at once,
// such as that of package checkpoint/postgres.
type Saver interface {
	checkpoint.RunSaver

	// ID returns a short name for the database that is the same in every
	// process, and that no other database has.
	ID(ctx context.Context) (string, error)
}

// A Cluster is one process's part in a cluster. It is safe for concurrent use.
type Cluster struct {
	*queue.Queue
	config Config
}

// New joins a cluster. It executes nothing until [Cluster.Work] is called, and
// ctx covers only the joining. Call [queue.Queue.Shutdown] before closing the
// checkpointer and the client, unless Work has returned.
func New(ctx context.Context, c Config) (*Cluster, error) {
	saver, err := c.check()
	if err != nil {
		return nil, err
	}
	c.Concurrency = cmp.Or(c.Concurrency, 100)
	c.Timeout = cmp.Or(c.Timeout, 5*time.Second)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, 25*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.TaskQueue == "" {
		id, err := saver.ID(ctx)
		if err != nil {
			return nil, err
		}
		c.TaskQueue = "deepgraph-" + id
	}
	// With a mistyped namespace, runs would be accepted and never start.
	_, err = c.Temporal.DescribeTaskQueue(ctx, c.TaskQueue, enums.TASK_QUEUE_TYPE_WORKFLOW)
	if err != nil {
		return nil, fmt.Errorf("asking Temporal for the task queue %.100q: %w", c.TaskQueue, err)
	}
	q, err := queue.New(queue.Config{
		Graphs: c.Graphs, Executor: executor{c.Temporal, c.TaskQueue, c.Timeout},
		Limit: c.Limit, Retention: c.Retention, Sweep: c.Sweep, PruneAfter: c.PruneAfter, DeleteAfter: c.DeleteAfter,
		Observer: c.Observer, Notify: c.Notify, Schedules: c.Schedules, Tracer: c.Tracer, Logger: c.Logger,
	})
	if err != nil {
		return nil, err
	}
	return &Cluster{Queue: q, config: c}, nil
}

// check returns one graph's saver. That all have the same is the queue's to check.
func (c *Config) check() (saver Saver, _ error) {
	for name, g := range c.Graphs {
		switch {
		case g == nil:
			return nil, fmt.Errorf("graph %q is nil", name)
		case g.Checkpointer() == nil:
			return nil, fmt.Errorf("graph %q cannot run on a cluster: %w", name, graph.ErrNoCheckpointer)
		}
		var shared bool
		saver, shared = g.Checkpointer().(Saver)
		if !shared {
			return nil, fmt.Errorf("graph %q cannot run on a cluster: its checkpointer, a %T, belongs to one process, "+
				"so no other worker could continue its threads; use checkpoint/postgres, or another cluster.Saver", name, g.Checkpointer())
		}
	}
	switch {
	case saver == nil:
		return nil, errors.New("a cluster needs at least one graph in Config.Graphs")
	case c.Temporal == nil:
		return nil, errors.New("a cluster needs a client in Config.Temporal: make one with client.Dial")
	case c.Concurrency < 0 || c.DrainTimeout < 0:
		return nil, errors.New("a cluster's Concurrency and DrainTimeout cannot be negative")
	case c.Timeout != 0 && c.Timeout < time.Second:
		return nil, fmt.Errorf("a cluster's Timeout must be at least 1s, not %v", c.Timeout)
	}
	return saver, nil
}

// TaskQueue returns the name of the cluster's task queue in Temporal.
func (c *Cluster) TaskQueue() string { return c.config.TaskQueue }
