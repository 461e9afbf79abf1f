package graph

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/editor"
	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/graph/internal/recorder"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/id"
	"github.com/deepgraph-go/deepgraph/internal/schema"
	"github.com/deepgraph-go/deepgraph/state"
)

// A child is a run that a task has started under some key. The attempt that has
// taken it may use it freely, but changes it only under that attempt's lock.
type child struct {
	// A task that calls again with other input, after a failure, has several
	// children under one key. Nth is this one's place among them.
	key string
	nth int

	id    string // id is empty until the child has started.
	name  string
	input childInput

	// oldInput saves reading a stored child's input again; see [Task.hadInput].
	oldInput atomic.Pointer[oldInput]

	// hasFailed is set if any call of the child has ended in a failure that a
	// node may work around.
	hasFailed bool

	// discarded is set if the next call is to replace the child; see [Retry.Afresh].
	discarded bool

	// step is the durable step that the latest call was made in, if any.
	step *durableStep

	run *run // run is nil until this call has started or loaded the child.

	// taker is the attempt that is running the child or has taken its writes, and
	// lastCaller the latest to have invoked it.
	taker, lastCaller *Task
	cancel            context.CancelFunc
}

// A childCall is one invocation of a graph inside a node.
type childCall struct {
	graph  *Graph
	in     *Input
	opts   *Options
	events *stream

	input childInput // input is in, made into writes.

	// anyInput is set if the call continues a stored child whatever input that had.
	anyInput bool

	// since is how many writes the task had when the child began to run. If
	// fresh is set, the child has just started from the state that those gave.
	since int
	fresh bool
}

func (call *childCall) key() string  { return cmp.Or(call.opts.Key, call.graph.Name()) }
func (call *childCall) name() string { return cmp.Or(call.opts.Name, call.graph.Name()) }

// check returns why the call cannot be a child of t, if it cannot.
func (call *childCall) check(t *Task) error {
	opts := call.opts
	settings := &t.run.session.settings
	switch {
	case call.in.mode != newRun || opts.Namespace != "" || opts.Checkpoint != 0:
		return errors.New("a child run continues by itself: invoke it with the same input, and resume or replay the outermost graph")
	case t.run.depth == record.MaxDepth:
		return fmt.Errorf("%w: graphs may nest 32 deep, and %q would be deeper", ErrLimit, call.graph.Name())
	case opts.Principal != "" && opts.Principal != settings.Principal,
		!opts.Context.IsZero() && !schema.SameJSON(opts.Context.data, settings.Context):
		return errors.New("a child run has the principal and context of the outermost run: leave them out of its Options")
	}
	return nil
}

// HasChild reports whether the task has already started the child run with the
// given [Options.Key], so that invoking it again would continue it.
func (t *Task) HasChild(key string) bool {
	t.mu().Lock()
	defer t.mu().Unlock()
	if t.outcome == nil || t.memo == nil {
		return false
	}
	return slices.ContainsFunc(t.memo.children[key], func(c *child) bool { return c.id != "" && !c.discarded })
}

// runChild runs a graph inside the task, from where that child last was.
func (t *Task) runChild(ctx context.Context, call *childCall) (*Snapshot, error) {
	if err := call.check(t); err != nil {
		return nil, err
	}
	if err := call.readInput(t.run.session.thread.Saved()); err != nil {
		return nil, err
	}
	call.anyInput = call.opts.FromState && !t.stateWasEdited()
	if err := t.upgradeChildren(ctx, call); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c, err := t.takeChild(ctx, call, cancel)
	if err != nil {
		return nil, err
	}
	defer t.memo.running.Done()

	if err := t.openChild(ctx, c, call); err != nil {
		t.leaveChild(c, err)
		return nil, err
	}
	err = c.run.loop(ctx)
	snap := c.run.snapshot(statusOf(ctx, err))
	if snap.Status == checkpoint.Failed && !t.Resumable(err) {
		t.noteChildFailure(c)
	}
	if err != nil {
		t.leaveChild(c, err)
		return snap, t.nameChild(err, call)
	}
	t.run.session.closeBudget(c.id)
	t.withOutcome(func(o *planner.Outcome) {
		t.memo.diverged = t.memo.diverged || c.hasFailed
		handBack(o, c.run, call)
	})
	return snap, nil
}

// stateWasEdited reports whether an edit has come since the task's step was planned.
func (t *Task) stateWasEdited() bool { return t.run.log.Head.Source == record.Update }

// noteChildFailure remembers that the node may have worked around c's failure.
func (t *Task) noteChildFailure(c *child) {
	t.mu().Lock()
	defer t.mu().Unlock()
	if !c.hasFailed {
		c.hasFailed = true
		t.run.log.SaveNote(int(t.index), record.Note{Kind: record.ChildFailure, ID: c.id})
	}
}

// takeChild returns the child that a call is to continue or replace, which it
// adds if need be. The caller must mark the memo's running as done.
func (t *Task) takeChild(ctx context.Context, call *childCall, cancel context.CancelFunc) (c *child, err error) {
	key := call.key()
	err = t.withMemo(func(m *memo) error {
		if slices.ContainsFunc(m.children[key], func(c *child) bool { return c.taker == t }) {
			return fmt.Errorf("the task has already run a child with key %q: give each call its own Options.Key", key)
		}
		c = t.chooseChild(m.children[key], call)
		if c == nil {
			c = &child{key: key, nth: len(m.children[key])}
			m.addChild(c)
		}
		c.taker = t
		c.cancel = cancel
		c.step = t.stepOf(ctx)
		delete(m.unvisited, c)
		m.running.Add(1)
		return nil
	})
	return c, err
}

// leaveChild ends a call that did not finish the child. If the child is not
// simply failed, the task cannot complete either.
func (t *Task) leaveChild(c *child, err error) {
	t.mu().Lock()
	defer t.mu().Unlock()
	c.taker = nil
	c.lastCaller = t
	if isExactly(err, ErrPaused) || isExactly(err, ErrDrained) || errors.Is(err, ErrChanged) {
		t.haltLocked(err)
	}
}

// openChild sets c.run to a run that is ready for its next step: the one that
// this call already has, the stored one, or a new one.
func (t *Task) openChild(ctx context.Context, c *child, call *childCall) (err error) {
	defer catch(&err) // Updates, routes and unmarshalers run here.
	continues, err := t.continuesChild(ctx, c, call)
	if err != nil {
		return err
	}

	r := c.run
	if !continues || r == nil || r.graph != call.graph {
		r = &run{session: t.run.session, graph: call.graph, depth: t.run.depth + 1}
	}
	r.caller = t
	r.events.inherit(&t.run.events)
	r.events.listen(call.events)
	settings := Run{}.with(call.opts)
	if err := r.configure(&settings); err != nil {
		return err
	}

	if continues && r.log == nil {
		if err := t.loadChild(ctx, c, r); err != nil {
			return err
		}
	}
	if r.log == nil {
		return t.startChild(c, r, call)
	}
	c.run = r
	t.withOutcome(func(o *planner.Outcome) { call.since = len(o.Writes()) })
	return nil
}

// loadChild restores r from the child's log, if that holds anything.
func (t *Task) loadChild(ctx context.Context, c *child, r *run) error {
	thread := &t.run.session.thread
	if err := thread.Flush(); err != nil { // An earlier attempt's records may still be queued.
		return err
	}
	namespace := t.run.log.ChildNamespace(int(t.index), c.id)
	restored, err := thread.LoadChild(ctx, namespace, r.graph.program, t.run.plan.Scope)
	if restored != nil {
		err = restored.Changed
	}
	if restored != nil && err == nil && t.code.mapped != "" && t.stateWasEdited() {
		restored, err = t.refreshItems(ctx, restored)
	}
	if restored != nil && err == nil {
		err = r.restore(ctx, restored)
	}
	if err == nil || errors.Is(err, ErrChanged) {
		return err
	}
	return thread.FailRead(ctx, fmt.Errorf("node %q: %w", t.code.name, err))
}

// startChild gives r its first checkpoint, from the call's input and what the
// task sees, and makes it c's run.
func (t *Task) startChild(c *child, r *run, call *childCall) error {
	parent := t.run
	thread := &parent.session.thread
	origin := recorder.Origin{Parent: parent.log, Index: int(t.index), Input: call.input.writes}
	origin.Arguments = call.input.channels(r.graph.program.Schema)
	for _, c := range call.opts.Private {
		origin.Arguments = append(origin.Arguments, c.Name())
	}
	scope, err := parent.plan.Scope.Nest(r.graph.program, origin.Arguments, true)
	if err != nil {
		return err
	}
	childID := id.New()
	r.setLog(thread.NewLog(parent.log.ChildNamespace(int(t.index), childID), planner.New(scope, thread.Saved())))

	d := r.plan.Draft(nil)
	d.Restart = true
	t.withOutcome(func(o *planner.Outcome) { origin.TaskArgs, origin.TaskWrites = o.View.Lend(d.Values, scope.Up) })
	if err := t.checkRunning(); err != nil {
		return err // A closed task has lent nothing.
	}
	d.Apply(origin.Input)
	if err := r.log.Inherit(d, &origin); err != nil {
		return err
	}
	edit := editor.Edit{Targets: call.in.edit.Targets}
	if err := edit.AddTo(d, r.graph.program.Start); err != nil {
		return err
	}

	t.mu().Lock()
	c.id, c.name, c.input, c.run = childID, r.name, call.input, r
	c.hasFailed = false
	c.discarded = false
	t.memo.diverged = true
	t.mu().Unlock()
	call.since = len(origin.TaskWrites)
	call.fresh = true

	parent.log.SaveChild(int(t.index), r.log.Namespace, t.childNote(c, call))
	r.commit(d, record.Input)
	r.beginStep()
	return thread.Sync()
}

// handBack gives a finished child's writes and exit to the outcome of its task.
func handBack(o *planner.Outcome, r *run, call *childCall) {
	if writes := r.plan.SharedWrites(nil); len(writes) > 0 {
		var reached []any
		if call.fresh {
			reached = r.plan.Values
		}
		if err := o.View.Absorb(writes, r.plan.Scope.Up, call.since, reached); err != nil {
			o.View.Fail(fmt.Errorf("%w: %w", ErrConflict, err))
		}
	}
	if r.plan.Exit == nil {
		return
	}
	for _, to := range r.plan.Exit.Targets {
		o.View.Fail(planner.CheckTarget(to.Node.Name, o.Node.Goto))
		o.Add(to)
	}
}

// KeepChildWrites hands the task what its failed children had finished writing
// to the given channels, which is otherwise dropped, and returns those writes.
// Call it when the task goes on in spite of such a failure. It cannot invoke
// those children again.
func (t *Task) KeepChildWrites(channels ...state.Channel) *Changes {
	var kept []channel.Op
	t.withOutcome(func(o *planner.Outcome) {
		before := len(o.Writes())
		for _, r := range t.takeFailedChildren() {
			writes := slices.DeleteFunc(r.plan.SharedWrites(r.outcomes()), func(op channel.Op) bool {
				name := r.plan.Scope.Schema.Defs[op.Slot].Name
				return !slices.ContainsFunc(channels, func(c state.Channel) bool { return c.Name() == name })
			})
			o.View.Fail(o.View.Absorb(writes, r.plan.Scope.Up, len(o.Writes()), nil))
		}
		kept = slices.Clone(o.Writes()[before:])
	})
	changes, _ := changesOf(t.run.plan.Scope.Schema, kept)
	return changes
}

// takeFailedChildren returns the runs that this attempt has left unfinished, in
// the order of their keys. The task must be locked.
func (t *Task) takeFailedChildren() []*run {
	if t.memo == nil {
		return nil
	}
	var runs []*run
	for _, c := range t.memo.sortedChildren() {
		if c.lastCaller == t && c.taker == nil && c.run != nil {
			c.taker = t
			runs = append(runs, c.run)
		}
	}
	return runs
}
