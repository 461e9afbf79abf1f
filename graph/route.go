package graph

import (
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/state"
)

// Goto triggers node in the next step, besides what edges and routes trigger.
func (t *Task) Goto(node string) { t.addTarget(Goto(node)) }

// Send adds a task for node to the next step. See [Send].
func (t *Task) Send(node string, args ...state.Update) { t.addTarget(Send(node, args...)) }

var errItemRoutes = errors.New("an item of a Map cannot choose where the run goes: route from the Map's node instead")

func (t *Task) addTarget(to Target) {
	if t.code.items != nil {
		t.withOutcome(func(o *planner.Outcome) { o.View.Fail(errItemRoutes) })
		return
	}
	if t.runsAlone() {
		t.showTarget(to, false)
		return
	}
	// The arguments may read t, so they are made before it is locked.
	resolved, err := t.run.plan.Resolve(to.spec, t.code.Goto)
	t.withOutcome(func(o *planner.Outcome) {
		o.View.Fail(err)
		o.Add(resolved)
	})
}

// Exit ends this child run when the step commits, whatever else it had to do.
// Its writes are handed back as usual, and the task that started it goes to
// targets, which are nodes of the parent's graph.
func (t *Task) Exit(targets ...Target) {
	if t.runsAlone() {
		t.showExit(targets)
		return
	}
	resolved, err := t.run.resolveExit(targets)
	if t.code.items != nil {
		err = errItemRoutes
	}
	t.withOutcome(func(o *planner.Outcome) {
		o.View.Fail(err)
		o.Exit = o.Exit.With(resolved)
	})
}

func (r *run) resolveExit(targets []Target) ([]planner.Target, error) {
	parent := r.parent()
	if parent == nil {
		return nil, errors.New("the outermost graph has no parent to Exit to")
	}
	var all []planner.Target
	for _, to := range targets {
		resolved, err := parent.plan.Resolve(to.spec, nil)
		if err != nil {
			return nil, fmt.Errorf("exit to graph %q: %w", parent.graph.Name(), err)
		}
		if resolved.Node != nil {
			all = append(all, resolved)
		}
	}
	return all, nil
}
