package graph

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/taskstore"
)

// These are embedded under lower-case names to keep them out of the API.
type (
	reader = channel.Reader
	port   = channel.Port
)

// A Task is one run of a node. It is a [state.Writer]: channels are read and
// written through it. Its writes and routing count only if the node succeeds.
//
// A Task is safe for concurrent use until its node returns. After that it
// reads as empty, what is done with it is ignored or refused, and a child run
// that is still going is cancelled and waited for.
type Task struct {
	port // port has the lock of the fields that change.

	ctx  context.Context
	run  *run
	code *node

	salt                 uint64
	index, step, attempt int32

	// hook is set if the task serves OnConflict or OnAbandon, which cannot start any work.
	hook bool

	// outcome is nil once the task is closed. The next attempt reuses its memory.
	outcome *planner.Outcome

	// halt is why the task cannot complete, whatever its node does: [ErrPaused],
	// [ErrDrained], an [ErrChanged], or what [Task.Halt] was given. It is final once the task is closed.
	halt error

	memo   *memo
	labels *map[string]string // labels replace the run's, after [Task.AddLabels].
}

// newTask returns a Task for task i that works on outcome.
func (r *run) newTask(ctx context.Context, i int, outcome *planner.Outcome) *Task {
	t := &Task{
		ctx:     ctx,
		run:     r,
		code:    r.graph.code(outcome.Node),
		salt:    r.log.Head.Salt,
		index:   int32(i),
		step:    int32(r.log.Head.Step + 1),
		outcome: outcome,
		memo:    r.tasks[i].memo,
	}
	outcome.View.Cancel = r.cancel
	t.mu().View = &outcome.View
	return t
}

// mu returns the lock of the task, its outcome and its memo.
func (t *Task) mu() *channel.Guard { return channel.GuardOf(&t.port) }

// close takes the task's outcome away from it. Only the goroutine that made the
// task may call it, so that one can read the field without the lock.
func (t *Task) close() {
	if t.outcome == nil {
		return
	}
	t.mu().Lock()
	defer t.mu().Unlock()
	t.outcome = nil
	t.mu().View = nil
}

// withOutcome calls fn with the task's outcome, unless the task is closed.
func (t *Task) withOutcome(fn func(*planner.Outcome)) {
	t.mu().Lock()
	defer t.mu().Unlock()
	if t.outcome != nil {
		fn(t.outcome)
	}
}

// withMemo calls fn with the task's memo, unless the task may start no more work.
func (t *Task) withMemo(fn func(*memo) error) error {
	t.mu().Lock()
	defer t.mu().Unlock()
	if err := t.checkRunningLocked(); err != nil {
		return err
	}
	if t.memo == nil {
		t.memo = new(memo)
	}
	return fn(t.memo)
}

// checkRunning returns why the task may start no more work, if it may not.
func (t *Task) checkRunning() error {
	t.mu().Lock()
	defer t.mu().Unlock()
	return t.checkRunningLocked()
}

func (t *Task) checkRunningLocked() error {
	if t.outcome == nil || t.hook {
		return fmt.Errorf("node %q is not running: a hook, or a goroutine that outlives its node, cannot start any work", t.code.name)
	}
	return t.run.session.thread.Err()
}

// haltLocked keeps an open task from completing. Changed code outranks a pause,
// since no answer would mend it. A pause outranks a drain, since it has
// questions to save.
func (t *Task) haltLocked(why error) {
	switch {
	case t.outcome == nil, errors.Is(t.halt, ErrChanged):
	case t.halt == nil || !isExactly(why, ErrDrained):
		t.halt = why
	}
}

// Halted returns an error if nothing that the node does can now complete the
// task: it has paused, a child was drained or has changed, it has misused a
// channel, or the storage has failed. Code that would otherwise swallow errors
// should check it and stop.
func (t *Task) Halted() error {
	if err := t.run.session.thread.Err(); err != nil {
		return err
	}
	t.mu().Lock()
	defer t.mu().Unlock()
	if t.halt == nil && t.outcome != nil {
		return t.outcome.View.Err()
	}
	return t.halt
}

// Confirm checks that the run still holds its thread. Call it before work that
// a run which has been taken over should not start. If it fails, return the error.
func (t *Task) Confirm(ctx context.Context) error {
	if err := t.checkRunning(); err != nil {
		return err
	}
	return t.run.session.thread.Confirm(ctx)
}

type taskKey struct{}

// A taskContext is a task as its node's context, which saves the allocation
// that context.WithValue would make.
type taskContext Task

func (t *Task) context() context.Context { return (*taskContext)(t) }

func (c *taskContext) Deadline() (time.Time, bool) { return c.ctx.Deadline() }
func (c *taskContext) Done() <-chan struct{}       { return c.ctx.Done() }
func (c *taskContext) Err() error                  { return c.ctx.Err() }

func (c *taskContext) Value(key any) any {
	switch key.(type) {
	case taskKey:
		return (*Task)(c)
	case taskstore.Key:
		return storeTask{(*Task)(c)}
	}
	return c.ctx.Value(key)
}

// TaskFrom returns the task that ctx was given to, or nil.
func TaskFrom(ctx context.Context) *Task {
	t, _ := ctx.Value(taskKey{}).(*Task)
	return t
}
