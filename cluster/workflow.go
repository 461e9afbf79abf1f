package cluster

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// Temporal stores these names, and the order in which the workflow uses them.
// To change that order, use workflow.GetVersion.
const (
	threadWorkflow     = "deepgraph.Thread"
	generationActivity = "deepgraph.Generation"
	executeActivity    = "deepgraph.Execute"
	wakeSignal         = "deepgraph.Wake"
)

// maxHistory is how many events a workflow gathers before it continues as new.
// A worker that has not seen it before reads them all.
const maxHistory = 200

// retries keeps the wait short, since it adds to every takeover.
//
// Running out of attempts fails nothing: the workflow starts over with a new
// generation, which also outranks whatever may have fenced the last. The queue
// gives up on a run that crashes, and a run's own failure is no error here.
var retries = &temporal.RetryPolicy{
	InitialInterval:    200 * time.Millisecond,
	BackoffCoefficient: 1.5,
	MaximumInterval:    time.Second,
	MaximumAttempts:    60,
}

// thread is the workflow. It lasts only while its thread has a run to execute,
// so one that waits for a pause or an outage costs Temporal and the workers nothing.
func (m *member) thread(ctx workflow.Context, thread string) error {
	// A local activity saves half of the workflow's tasks, and does not wait
	// for a slot behind the long ones.
	ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
		StartToCloseTimeout: 10 * time.Second,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 1},
	})
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: 365 * 24 * time.Hour, // Temporal needs one, but the graph has its own.
		HeartbeatTimeout:    m.config.Timeout,
		RetryPolicy:         retries,
	})
	wake := workflow.GetSignalChannel(ctx, wakeSignal)
	for ctx.Err() == nil {
		// Every run signalled so far is stored, so what comes next will find it.
		for wake.ReceiveAsync(nil) {
		}
		if workflow.GetInfo(ctx).GetCurrentHistoryLength() > maxHistory {
			return workflow.NewContinueAsNewError(ctx, threadWorkflow, thread)
		}
		var generation uint64
		err := workflow.ExecuteLocalActivity(ctx, generationActivity, thread).Get(ctx, &generation)
		if err != nil {
			// Local retries would all stay on this worker, which may be the only
			// one that cannot reach the database.
			err = workflow.ExecuteActivity(ctx, generationActivity, thread).Get(ctx, &generation)
		}
		switch {
		case err != nil: // The activity has logged it.
		case generation != 0:
			_ = workflow.ExecuteActivity(ctx, executeActivity, thread, generation).Get(ctx, nil) // The next turn finds what is left.
		case wake.Len() == 0:
			return nil
		}
	}
	return ctx.Err()
}
