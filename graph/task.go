package graph

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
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
	port
	ctx  context.Context // that of its step
	run  *run
	node *node

	salt                 uint64
	index, step, attempt int32
	limited              bool // this is a hook, which cannot start any work
	halt                 halt // under mu, and final once closed

	// Whoever has a Task may keep it, so each attempt needs a new one. The bulk
	// of an attempt is in its outcome, which is taken away and used again.
	out  *outcome // nil once closed
	memo *memo
}

// A halt is why a task cannot complete. A pause outranks a drain, since it has
// questions to save.
type halt uint8

const (
	drained halt = iota + 1
	paused
)

// A memo is what a task keeps from one attempt to the next.
type memo struct {
	questions []*question
	asker     *Task // the latest attempt to ask one
	results   map[string]result
	children  map[string]*child
	busy      sync.WaitGroup // children that are running
	failure   error          // for the error handler
	unsaved   []record.Note  // to go in the task's next record
}

// mu returns the lock of the task and of its outcome.
func (t *Task) mu() *channel.Guard { return channel.GuardOf(&t.port) }

// open makes t, which is new, a task for r.tasks[i] that works on out.
func (r *run) open(t *Task, i int, out *outcome) {
	p := &r.tasks[i]
	r.reset(out, p.node, r.values, p.args)
	t.run, t.node, t.memo, t.salt, t.index, t.step = r, p.node, p.memo, r.salt, int32(i), int32(r.step+1)
	t.out, t.mu().View = out, &out.view
}

// close takes the task's outcome away from it.
func (t *Task) close() {
	t.mu().Lock()
	t.out, t.mu().View = nil, nil
	t.mu().Unlock()
}

// change calls fn with the task's outcome, unless the task is closed.
func (t *Task) change(fn func(*outcome)) {
	t.mu().Lock()
	defer t.mu().Unlock()
	if t.out != nil {
		fn(t.out)
	}
}

// running returns an error unless the task is a node's that has yet to return.
// The task must be locked.
func (t *Task) running() error {
	if t.out == nil || t.limited {
		return fmt.Errorf("node %q is not running: a hook, or a goroutine that outlives its node, cannot start any work", t.node.name)
	}
	return nil
}

// mayStart returns why the task should begin nothing that costs, if it should not.
func (t *Task) mayStart() error {
	t.mu().Lock()
	defer t.mu().Unlock()
	return cmp.Or(t.running(), t.run.session.err())
}

// remember locks the task and returns its memo, unless the task may no longer
// add to it. If it succeeds, the caller must unlock t.mu.
func (t *Task) remember() (*memo, error) {
	t.mu().Lock()
	if err := cmp.Or(t.running(), t.run.session.err()); err != nil {
		t.mu().Unlock()
		return nil, err
	}
	if t.memo == nil {
		t.memo = new(memo)
	}
	return t.memo, nil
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
	if key == (taskKey{}) {
		return (*Task)(c)
	}
	return c.ctx.Value(key)
}

// TaskFrom returns the task that ctx was given to, or nil.
func TaskFrom(ctx context.Context) *Task {
	t, _ := ctx.Value(taskKey{}).(*Task)
	return t
}

// ID identifies the task. It stays the same across retries, pauses and
// restarts, so it can serve as an idempotency key. A replay has new ids.
func (t *Task) ID() string { return taskID(t.salt, int(t.index)) }

func taskID(salt uint64, index int) string { return fmt.Sprintf("%016x%08x", salt, index) }

// Node returns the name of the task's node.
func (t *Task) Node() string { return t.node.name }

// Graph returns the name of the task's run: [Options.Name], or the graph's.
func (t *Task) Graph() string { return t.run.name }

// Thread returns the id of the thread, or "" if the run is not saved.
func (t *Task) Thread() string { return t.run.session.threadID() }

// Namespace returns the path to the task's run, which is "" for the outermost.
func (t *Task) Namespace() string { return t.run.namespace }

// Step returns the number of the checkpoint that this step will make.
func (t *Task) Step() int { return int(t.step) }

// Attempt returns 1, or more on a retry. It starts again after a restart.
func (t *Task) Attempt() int { return int(t.attempt) }

// Label returns one of the run's labels.
func (t *Task) Label(key string) string { return t.run.labels[key] }

// AddLabels lays labels over the run's, on the progress, tokens, spans and child
// runs that the task makes until undo is called. [Task.Label] does not see them.
func (t *Task) AddLabels(labels map[string]string) (undo func()) {
	var before map[string]string
	t.change(func(o *outcome) { before, o.labels = o.labels, overlay(t.labelsOn(o), maps.Clone(labels)) })
	return func() { t.change(func(o *outcome) { o.labels = before }) }
}

// labels returns those of the task's own work, and whether it is still open.
func (t *Task) labels() (_ map[string]string, open bool) {
	t.mu().Lock()
	defer t.mu().Unlock()
	return t.labelsOn(t.out), t.out != nil
}

func (t *Task) labelsOn(o *outcome) map[string]string {
	if o == nil || o.labels == nil {
		return t.run.labels
	}
	return o.labels
}

// Halted returns an error if nothing that the node does can now complete the
// task, because it has paused, a child was drained, or the storage has failed.
// Code that would otherwise swallow errors should check it and stop.
func (t *Task) Halted() error {
	if err := t.run.session.err(); err != nil {
		return err
	}
	t.mu().Lock()
	defer t.mu().Unlock()
	return [...]error{drained: ErrDrained, paused: ErrPaused}[t.halt]
}

// Confirm checks that the run still holds its thread. Call it before work that
// a run which has been taken over should not start. If it fails, return the error.
func (t *Task) Confirm(ctx context.Context) error {
	s := t.run.session
	if err := t.mayStart(); err != nil || !s.saved() {
		return err
	}
	err := s.claim.Write(ctx, checkpoint.Batch{})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return s.fail(err)
}

// stop halts the task, which must be locked, unless it is closed.
func (t *Task) stop(h halt) {
	if t.out != nil {
		t.halt = max(t.halt, h)
	}
}
