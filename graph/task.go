package graph

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/state"
)

// These are embedded under lower-case names to keep them out of the API.
type (
	reader = channel.Reader
	writer = channel.Writer
)

// A Task is one run of a node. It is a [state.Writer]: channels are read and
// written through it. Its writes and routing count only if the node succeeds.
//
// A Task is safe for concurrent use until its node returns. What is done with
// it later is ignored or refused, and a child run that is still going is
// cancelled and waited for.
type Task struct {
	writer
	view channel.View
	ctx  taskContext
	run  *run
	node *node

	salt                 uint64
	index, step, attempt int32
	handled              bool // this is the error handler
	limited              bool // this is a hook or an edit, which cannot pause

	mu        sync.Mutex
	closed    bool
	halt      error // ErrPaused or ErrDrained
	next      []target
	exit      *exit
	memo      *memo
	firstNext [1]target
}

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

func (r *run) newTask(p *pending, i int, base []any) *Task {
	t := &Task{run: r, node: p.node, memo: p.memo, salt: r.salt, index: int32(i), step: int32(r.step + 1)}
	t.view.Init(r.graph.schema, base, p.args, r.session.saved())
	t.writer, t.next = &t.view, t.firstNext[:0]
	return t
}

func (t *Task) close() (halt, mistake error) {
	t.mu.Lock()
	t.closed, halt = true, t.halt
	t.mu.Unlock()
	_, mistake = t.view.Close()
	return halt, mistake
}

// writes returns those of a closed task.
func (t *Task) writes() []channel.Op { return t.view.Ops() }

// running returns an error unless the task is a node's that has yet to return.
// The task must be locked.
func (t *Task) running() error {
	if t.closed || t.limited {
		return fmt.Errorf("node %q is not running: a hook, or a goroutine that outlives its node, cannot start any work", t.node.name)
	}
	return nil
}

// mayStart returns why the task should begin nothing that costs, if it should not.
func (t *Task) mayStart() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return cmp.Or(t.running(), t.run.session.err())
}

// remember locks the task and returns its memo, unless the task may no longer
// add to it. If it succeeds, the caller must unlock t.mu.
func (t *Task) remember() (*memo, error) {
	t.mu.Lock()
	if err := cmp.Or(t.running(), t.run.session.err()); err != nil {
		t.mu.Unlock()
		return nil, err
	}
	if t.memo == nil {
		t.memo = new(memo)
	}
	return t.memo, nil
}

type taskKey struct{}

// taskContext saves the allocation that context.WithValue would make.
type taskContext struct {
	context.Context
	task *Task
}

func (c *taskContext) Value(key any) any {
	if key == (taskKey{}) {
		return c.task
	}
	return c.Context.Value(key)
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

// Halted returns an error if nothing that the node does can now complete the
// task, because it has paused, a child was drained, or the storage has failed.
// Code that would otherwise swallow errors should check it and stop.
func (t *Task) Halted() error {
	if err := t.run.session.err(); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.halt
}

// stop halts the task, which must be locked. A pause outranks a drain, since
// it has questions to save.
func (t *Task) stop(halt error) {
	if !is(t.halt, ErrPaused) {
		t.halt = halt
	}
}

// Goto triggers node in the next step, besides what edges and routes trigger.
func (t *Task) Goto(node string) { t.add(t.resolve(Goto(node), t.node.Goto)) }

// Send adds a task for node to the next step. See [Send].
func (t *Task) Send(node string, args ...state.Update) {
	t.add(t.resolve(Send(node, args...), t.node.Goto))
}

// Exit ends this child run when the step commits, whatever else it had to do.
// Its writes are handed back as usual, and the task that started it goes to
// targets, which are nodes of the parent's graph.
func (t *Task) Exit(targets ...Target) {
	outer := t.run.outer
	if outer == nil {
		t.view.Fail(errors.New("the outermost graph has no parent to Exit to"))
		return
	}
	resolved, err := outer.resolveAll(targets)
	if err != nil {
		t.view.Fail(fmt.Errorf("exit to graph %q: %w", outer.graph.name, err))
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed {
		t.exit = t.exit.with(resolved)
	}
}

func (e *exit) with(targets []target) *exit {
	if e == nil {
		return &exit{targets}
	}
	return &exit{slices.Concat(e.targets, targets)}
}

func (t *Task) add(to target) {
	if to.node == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.closed:
	case len(t.next) == maxTasks:
		t.view.Fail(errTooManyTasks)
	default:
		t.next = append(t.next, to)
	}
}

var errTooManyTasks = fmt.Errorf("%w: a step may have 100,000 tasks; send the work in batches", ErrLimit)

// route runs the node's routes.
func (t *Task) route() {
	for i := range t.node.routes {
		r := &t.node.routes[i]
		if r.many != nil {
			for _, to := range r.many(t) {
				t.add(t.resolve(to, r.targets))
			}
			continue
		}
		name := r.one(t)
		if j := slices.Index(r.targets, name); j >= 0 {
			t.add(target{node: r.nodes[j]})
		} else {
			t.view.Fail(undeclared(name, r.targets))
		}
	}
}

func undeclared(name string, declared []string) error {
	return fmt.Errorf("%q is not among the declared targets %q", name, declared)
}

// resolve gives no node for End, or after failing the task.
func (t *Task) resolve(to Target, allowed []string) target {
	resolved, err := t.run.resolve(to)
	if allowed != nil && !slices.Contains(allowed, to.node) {
		err = undeclared(to.node, allowed)
	}
	if err != nil {
		t.view.Fail(err)
		return target{}
	}
	return resolved
}

func (r *run) resolve(to Target) (resolved target, err error) {
	resolved = target{node: r.graph.named[to.node], send: to.send}
	if resolved.node == nil && (to.send || to.node != End) {
		return resolved, fmt.Errorf("cannot go to %q: there is no such node", to.node)
	}
	if len(to.args) > 0 {
		resolved.args, err = r.arguments(to.args)
	}
	return resolved, err
}

func (r *run) resolveAll(targets []Target) (all []target, err error) {
	for _, to := range targets {
		resolved, err := r.resolve(to)
		if err != nil {
			return nil, err
		}
		if resolved.node != nil {
			all = append(all, resolved)
		}
	}
	return all, nil
}

func (r *run) arguments(updates []state.Update) ([]channel.Op, error) {
	return r.graph.schema.Arguments(r.session.saved(), func(w channel.Writer) { write(w, updates) })
}

func write(w state.Writer, updates []state.Update) {
	for _, update := range updates {
		if update != nil {
			update(w)
		}
	}
}
