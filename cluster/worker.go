package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// beats is how many heartbeats a worker sends within the timeout.
const beats = 5

// Work makes this process a worker until ctx ends or the queue is shut down.
// Runs get ctx's values. It waits out PostgreSQL and Temporal if they go away.
//
// Then it drains: it takes no more threads, lets the steps under way go on for
// [Config.DrainTimeout], and leaves the rest of each run to other workers. It returns
// nil if they all finished in time. The queue is then shut down, so a Cluster
// works once; submitting and reading go on working.
func (c *Cluster) Work(ctx context.Context) error {
	select {
	case <-c.Draining():
		return errors.New("this cluster's queue is shut down: make another with cluster.New")
	default:
	}
	m := &member{Cluster: c, runs: context.WithoutCancel(ctx)}
	fatal := make(chan error, 1)
	w := worker.New(c.config.Temporal, c.config.TaskQueue, c.workerOptions(func(err error) { fatal <- err }))
	w.RegisterWorkflowWithOptions(m.thread, workflow.RegisterOptions{Name: threadWorkflow})
	w.RegisterActivityWithOptions(m.generation, activity.RegisterOptions{Name: generationActivity})
	w.RegisterActivityWithOptions(m.execute, activity.RegisterOptions{Name: executeActivity})

	err := w.Start()
	if err == nil {
		select {
		case <-ctx.Done():
		case <-c.Draining():
		case err = <-fatal:
		}
	}
	if err != nil {
		err = fmt.Errorf("working on Temporal's task queue %q: %w", c.config.TaskQueue, err)
	}

	var stopping sync.WaitGroup
	defer stopping.Wait()
	stopping.Go(func() {
		<-c.Draining()
		m.log(slog.LevelInfo, "the worker is stopping", "drain_timeout", c.config.DrainTimeout)
		w.Stop()
	})
	grace, cancel := context.WithTimeout(m.runs, c.config.DrainTimeout)
	defer cancel()
	late := c.Shutdown(grace)
	if late != nil {
		return errors.Join(err, fmt.Errorf("steps still under way after %v were cancelled, and are left to other workers: %w", c.config.DrainTimeout, late))
	}
	return err
}

func (c *Cluster) workerOptions(onFatal func(error)) worker.Options {
	return worker.Options{
		MaxConcurrentActivityExecutionSize: c.config.Concurrency,
		DisableEagerActivities:             true, // They would favour whoever is busiest.

		// Each poll that a frozen worker leaves open swallows a task, at the
		// cost of one more timeout. These are the fewest that Temporal allows.
		MaxConcurrentActivityTaskPollers: 1,
		MaxConcurrentWorkflowTaskPollers: 2,

		// A workflow task waits for a database connection, while its time runs.
		MaxConcurrentWorkflowTaskExecutionSize: 16,
		StickyScheduleToStartTimeout:           time.Second,
		DeadlockDetectionTimeout:               time.Minute, // A busy machine is no deadlock.

		MaxHeartbeatThrottleInterval: c.config.Timeout / beats,
		WorkerStopTimeout:            c.config.DrainTimeout + c.config.Timeout, // Reporting takes time too.
		DisableRegistrationAliasing:  true,
		OnFatalError:                 onFatal,
	}
}

// A member is a worker's workflow and activities.
type member struct {
	*Cluster

	// runs is the context of the worker's runs. It never ends.
	runs context.Context
}

// log drops the message if the program's logger panics, since there is then
// nowhere to report that.
func (m *member) log(level slog.Level, message string, args ...any) {
	defer func() { _ = recover() }()
	m.config.Logger.Log(m.runs, level, message, args...)
}

func (m *member) generation(ctx context.Context, thread string) (uint64, error) {
	stop := startHeartbeats(ctx)
	defer stop()
	generation, err := m.Generation(ctx, thread)
	return generation, m.retry(ctx, thread, err)
}

// execute ignores the end of ctx, which one refused heartbeat can bring about.
// That would cut tools short though no other worker could take their runs. The
// database says when a run is cancelled or taken over, and the queue watches it.
func (m *member) execute(ctx context.Context, thread string, generation uint64) error {
	stop := startHeartbeats(ctx)
	defer stop()
	token := checkpoint.Token{Generation: generation, Attempt: uint64(activity.GetInfo(ctx).Attempt)}
	return m.retry(ctx, thread, m.Execute(m.runs, thread, token))
}

// startHeartbeats sends an activity's heartbeats until it is stopped. A local activity has
// no timeout for them, and so sends none.
func startHeartbeats(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var heart sync.WaitGroup
	heart.Go(func() {
		// The client runs the program's interceptors. If one panics, the heartbeats
		// stop, and another attempt takes the thread over.
		defer func() { _ = recover() }()
		tick := time.Tick(activity.GetInfo(ctx).HeartbeatTimeout / beats)
		for {
			select {
			case <-tick:
				activity.RecordHeartbeat(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		heart.Wait()
	}
}

// retry logs an activity's error, and returns one for Temporal's history. That
// says nothing of the cause, which could quote a run's data.
func (m *member) retry(ctx context.Context, thread string, err error) error {
	level, what := slog.LevelWarn, "a thread's work was interrupted, and will be tried again"
	switch {
	case err == nil:
		return nil
	case errors.Is(err, checkpoint.ErrFenced):
		what = "a thread was taken over"
	case errors.Is(err, graph.ErrDrained):
		level, what = slog.LevelInfo, "a thread is left to another worker"
	case errors.Is(err, checkpoint.ErrClaimed):
		level, what = slog.LevelInfo, "a run waits for a direct call of its graph"
	}
	m.log(level, what, "thread", thread, "attempt", activity.GetInfo(ctx).Attempt, "error", err)
	return temporal.NewApplicationErrorWithOptions(what, "deepgraph.Retry", temporal.ApplicationErrorOptions{
		Category: temporal.ApplicationErrorCategoryBenign, // The SDK then does not log it too.
	})
}
