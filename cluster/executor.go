package cluster

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
)

// executor is the queue.Executor that keeps a workflow open for each thread
// with runs to finish.
type executor struct {
	temporal  client.Client
	taskQueue string
	timeout   time.Duration
}

func (e executor) Wake(ctx context.Context, thread string) error {
	start := e.start(thread)
	_, err := e.temporal.SignalWithStartWorkflow(ctx, start.ID, wakeSignal, nil, start, threadWorkflow, thread)
	return err
}

// Revive sends no signal, or each sweep would add to the workflow's history.
func (e executor) Revive(ctx context.Context, thread string) error {
	_, err := e.temporal.ExecuteWorkflow(ctx, e.start(thread), threadWorkflow, thread)
	return err
}

func (e executor) start(thread string) client.StartWorkflowOptions {
	return client.StartWorkflowOptions{
		ID:                       workflowID(e.taskQueue, thread),
		TaskQueue:                e.taskQueue,
		WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
		WorkflowTaskTimeout:      e.timeout, // A worker can die between activities too.
	}
}

// workflowID must never change, or a thread could have two workflows. Its start
// is for people. The hash keeps it distinct in a Temporal whose database cuts
// ids at 255 characters or ignores their case.
func workflowID(taskQueue, thread string) string {
	sum := sha256.Sum256([]byte(taskQueue + "\x00" + thread))
	return fmt.Sprintf("deepgraph/%.128s/%x", url.PathEscape(thread), sum[:16])
}
