package graph

import (
	"errors"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/state"
)

// An outcome is what a task, or an edit, wrote and where it goes next.
type outcome struct {
	view      channel.View
	node      *node
	handled   bool // by the error handler, so the node's edges do not fire
	next      []target
	exit      *exit
	labels    map[string]string // in place of the run's, after [Task.AddLabels]
	firstNext [1]target
}

// reset readies out for a task of n.
func (r *run) reset(out *outcome, n *node, base []any, args []channel.Op) {
	out.view.Init(r.graph.schema, base, args, r.session.saved())
	if out.next == nil {
		out.next = out.firstNext[:]
	}
	out.node, out.handled, out.next, out.exit, out.labels = n, false, out.next[:0], nil, nil
}

func (o *outcome) writes() []channel.Op { return o.view.Ops() }

// Goto triggers node in the next step, besides what edges and routes trigger.
func (t *Task) Goto(node string) { t.head(Goto(node)) }

// Send adds a task for node to the next step. See [Send].
func (t *Task) Send(node string, args ...state.Update) { t.head(Send(node, args...)) }

func (t *Task) head(to Target) {
	resolved, err := t.run.resolve(to) // not under the lock: its arguments may read t
	t.change(func(o *outcome) { o.choose(to.node, t.node.Goto, resolved, err) })
}

// Exit ends this child run when the step commits, whatever else it had to do.
// Its writes are handed back as usual, and the task that started it goes to
// targets, which are nodes of the parent's graph.
func (t *Task) Exit(targets ...Target) {
	var resolved []target
	var err error
	if outer := t.run.outer; outer == nil {
		err = errors.New("the outermost graph has no parent to Exit to")
	} else if resolved, err = outer.resolveAll(targets); err != nil {
		err = fmt.Errorf("exit to graph %q: %w", outer.graph.name, err)
	}
	t.change(func(o *outcome) {
		o.view.Fail(err)
		o.exit = o.exit.with(resolved)
	})
}

func (e *exit) with(targets []target) *exit {
	if e == nil {
		return &exit{targets}
	}
	return &exit{slices.Concat(e.targets, targets)}
}

var errTooManyTasks = fmt.Errorf("%w: a step may have 100,000 tasks; send the work in batches", ErrLimit)

// choose adds what name resolved to, if it is among allowed or that is nil.
func (o *outcome) choose(name string, allowed []string, to target, err error) {
	switch {
	case allowed != nil && !slices.Contains(allowed, name):
		o.view.Fail(undeclared(name, allowed))
	case err != nil:
		o.view.Fail(err)
	default:
		o.add(to)
	}
}

func (o *outcome) add(to target) {
	switch {
	case to.node == nil: // End
	case len(o.next) >= maxTasks:
		o.view.Fail(errTooManyTasks)
	default:
		o.next = append(o.next, to)
	}
}

// route runs the routes of o's node.
func (r *run) route(o *outcome) {
	for i := range o.node.routes {
		if route := &o.node.routes[i]; route.one != nil {
			o.pick(route, route.one(&o.view))
		} else {
			r.fanOut(o, route)
		}
	}
}

func (o *outcome) pick(route *route, name string) {
	for i := range route.targets {
		if route.targets[i] == name {
			o.add(target{node: route.nodes[i]})
			return
		}
	}
	o.view.Fail(undeclared(name, route.targets))
}

func (r *run) fanOut(o *outcome, route *route) {
	for _, to := range route.many(&o.view) {
		resolved, err := r.resolve(to)
		o.choose(to.node, route.targets, resolved, err)
	}
}

func undeclared(name string, declared []string) error {
	return fmt.Errorf("%q is not among the declared targets %q", name, declared)
}

// resolve gives no node for End.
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
