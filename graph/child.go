package graph

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/id"
	"github.com/deepgraph-go/deepgraph/state"
)

// A child is a run that a task has started.
type child struct {
	id     string
	noted  bool               // the task's records name it, so its log may hold something
	run    *run               // once this process has started or loaded it
	user   *Task              // the attempt that is running it, or has taken its result
	cancel context.CancelFunc // of the latest call
}

// stopChildren ends the child runs that a closed task has left behind, which
// would otherwise go on to write about a step that is over.
func (m *memo) stopChildren() {
	for _, c := range m.children {
		if c.cancel != nil {
			c.cancel()
		}
	}
	m.busy.Wait()
}

// HasChild reports whether the task has already started the child run with the
// given [Options.Key], so that invoking it again would continue it.
func (t *Task) HasChild(key string) bool {
	t.mu().Lock()
	defer t.mu().Unlock()
	return t.out != nil && t.memo != nil && t.memo.children[key] != nil && t.memo.children[key].noted
}

func (t *Task) runChild(ctx context.Context, g *Graph, in *Input, opts *Options, events *stream) (*Snapshot, error) {
	switch {
	case in.mode != newRun || opts.Namespace != "" || opts.Checkpoint != 0:
		return nil, errors.New("a child run continues by itself: invoke it with the same input, and resume or replay the outermost graph")
	case t.run.depth == maxDepth:
		return nil, fmt.Errorf("%w: graphs may nest 32 deep, and %q would be deeper", ErrLimit, g.name)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	key := cmp.Or(opts.Key, g.name)
	c, err := t.takeChild(key, cancel)
	if err != nil {
		return nil, err
	}
	defer t.memo.busy.Done()
	since, fresh, err := t.openChild(ctx, c, g, key, in, opts, events)
	if err != nil {
		t.leaveChild(c, err)
		return nil, err
	}
	r := c.run
	err = r.loop(ctx)
	snap := r.snapshot(statusOf(ctx, err))
	if err != nil {
		t.leaveChild(c, err)
		return snap, err
	}
	r.session.ledger.closeBudget(r.log)
	t.change(func(o *outcome) { o.handBack(r, since, fresh) })
	return snap, nil
}

func (t *Task) takeChild(key string, cancel context.CancelFunc) (*child, error) {
	m, err := t.remember()
	if err != nil {
		return nil, err
	}
	defer t.mu().Unlock()
	c := m.children[key]
	if c == nil {
		if m.children == nil {
			m.children = map[string]*child{}
		}
		c = &child{id: id.New()}
		m.children[key] = c
	}
	if c.user == t {
		return nil, fmt.Errorf("the task has already run a child with key %q: give each call its own Options.Key", key)
	}
	c.user, c.cancel = t, cancel
	m.busy.Add(1)
	return c, nil
}

// leaveChild ends a call that did not finish the child.
func (t *Task) leaveChild(c *child, err error) {
	t.mu().Lock()
	defer t.mu().Unlock()
	c.user = nil
	switch {
	case is(err, ErrPaused):
		t.stop(paused)
	case is(err, ErrDrained):
		t.stop(drained)
	}
}

// openChild sets c.run. It returns how many writes the task had then, and
// whether the run has just started from the task's state.
func (t *Task) openChild(ctx context.Context, c *child, g *Graph, key string, in *Input, opts *Options, events *stream) (since int, fresh bool, err error) {
	r := c.run
	if r == nil || r.graph != g {
		r = t.run.newChild(g, t.node.name, c.id)
	}
	if err := r.configure(t, opts, events); err != nil {
		return 0, false, err
	}
	if r != c.run && c.noted && r.session.saved() {
		if c.run != nil { // an earlier attempt's records may still be queued
			err = r.session.journal.Flush()
		}
		if err == nil {
			_, err = r.load(ctx, 0)
		}
		err = cmp.Or(err, r.changed)
		if err != nil && ctx.Err() == nil {
			err = r.session.fail(fmt.Errorf("node %q: %w", t.node.name, err)) // not the task's failure
		}
		if err != nil {
			return 0, false, err
		}
	}
	if fresh = r.step < 0; fresh {
		since, err = r.startChild(t, c, key, in)
	} else {
		t.change(func(o *outcome) { since = len(o.writes()) })
	}
	if err == nil {
		c.run = r
	}
	return since, fresh, err
}

func (r *run) newChild(g *Graph, node, id string) *run {
	c := r.session.newRun(g)
	c.outer, c.depth, c.log, c.namespace = r, r.depth+1, id, childNamespace(r.namespace, node, id)
	return c
}

// share works out which channels the child shares with its parent.
func (r *run) share(shadowed []string) error {
	up, errs := r.graph.schema.Shared(r.outer.graph.schema)
	for _, name := range shadowed {
		if slot, ok := r.graph.schema.Named(name); ok {
			up[slot] = -1
		}
	}
	r.up = up
	return errors.Join(errs...)
}

// startChild makes a child's first checkpoint from its input and what t sees.
func (r *run) startChild(t *Task, c *child, key string, in *Input) (since int, err error) {
	defer catch(&err)
	schema, parent := r.graph.schema, r.outer
	input, err := r.arguments(in.updates)
	if err != nil {
		return 0, err
	}
	r.base = &record.Base{Log: parent.log, At: parent.seq, Salt: t.salt, Index: int(t.index), Graph: r.graph.name}
	for slot, def := range schema.Defs {
		if channel.Touches(input, int32(slot)) {
			r.base.Shadowed = append(r.base.Shadowed, def.Name)
		}
	}
	if err := r.share(r.base.Shadowed); err != nil {
		return 0, err
	}
	d := draft{source: record.Input, clean: true, values: slices.Clone(r.values)}
	var args, ops []channel.Op
	t.change(func(o *outcome) { args, ops = o.view.Lend(d.values, r.up) })
	if err := t.mayStart(); err != nil {
		return 0, err // nothing may have been lent
	}
	d.apply(schema, input)
	if r.session.saved() {
		if d.inherited, err = r.inherit(d.values, input, args, ops); err != nil {
			return 0, err
		}
	}
	if err := r.edit(&d, r.graph.start, &Input{targets: in.targets}); err != nil {
		return 0, err
	}
	if !c.noted {
		parent.addNote(int(t.index), record.Note{Kind: record.Child, Key: key, ID: c.id, Data: []byte(r.name)})
		t.mu().Lock()
		c.noted = true
		t.mu().Unlock()
	}
	r.advance(&d)
	return len(ops), r.session.sync()
}

// inherit returns the stored form of a child's first state. What its parent's
// checkpoint holds is referred to, not copied. Args and ops are the calling
// task's.
func (r *run) inherit(values []any, input, args, ops []channel.Op) (changes []channel.Change, err error) {
	parent := r.outer
	only := func(ops []channel.Op, slot int32) []channel.Op {
		return slices.DeleteFunc(slices.Clone(ops), func(op channel.Op) bool { return op.Slot != slot })
	}
	for slot, def := range r.graph.schema.Defs {
		if values[slot] == nil {
			continue
		}
		up, writes := r.up[slot], only(input, int32(slot))
		inherits := up >= 0 && parent.values[up] != nil && !channel.Touches(args, up)
		if up >= 0 {
			writes = append(only(args, up), only(ops, up)...)
		}
		if inherits {
			changes = append(changes, channel.Change{Channel: def.Name, Kind: def.Kind, Verb: channel.Inherit})
			r.liveCost = parent.liveCost
		}
		switch held, err := parent.graph.schema.Slot(channel.DefOf(state.Messages)); {
		case def.Kind == channel.Messages && up < 0 && err == nil:
			changes = def.Borrow(changes, writes, parent.values[held])
			r.liveCost = max(r.liveCost, channel.SizeOf(r.graph.schema.Changes(writes)))
		case def.Kind == channel.Reduce && len(writes) > 0:
			result := channel.Op{Verb: channel.Set, Val: values[slot]}
			if err := def.Seal(&result); err != nil {
				return nil, err
			}
			values[slot], changes = result.Val, append(changes, def.Change(&result))
		default:
			for i := range writes {
				changes = append(changes, def.Change(&writes[i]))
			}
		}
	}
	return changes, nil
}

// handBack gives a finished child's writes and exit to its task.
func (o *outcome) handBack(r *run, since int, fresh bool) {
	unshared := func(op channel.Op) bool { return r.up[op.Slot] < 0 } // since the code changed
	if r.owed = slices.DeleteFunc(r.owed, unshared); len(r.owed) > 0 {
		r.owed = r.graph.schema.Compact(r.owed)
		var reached []any
		if fresh {
			reached = r.values
		}
		if err := o.view.Absorb(r.owed, r.up, since, reached); err != nil {
			o.view.Fail(fmt.Errorf("%w: %w", ErrConflict, err))
		}
	}
	if r.exit == nil {
		return
	}
	for _, to := range r.exit.targets {
		o.choose(to.node.name, o.node.Goto, to, nil)
	}
}
