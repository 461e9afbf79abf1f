package graph

import (
	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/internal/solo"
)

// This file shows package graphtest where a node would go, if it had a graph around it.

func (t *Task) runsAlone() bool { return t.run.session.solo != nil && t.run.caller == nil }

func (t *Task) showTarget(to Target, exit bool) {
	plan := t.run.plan
	args, err := planner.Arguments(plan.Scope.Schema, plan.Seal, to.spec.Args)
	t.withOutcome(func(o *planner.Outcome) {
		o.View.Fail(err)
		changes, _ := changesOf(plan.Scope.Schema, args)
		t.run.session.solo(solo.Target{Node: to.spec.Node, Send: to.spec.Send, Exit: exit, Args: changes})
	})
}

func (t *Task) showExit(targets []Target) {
	if len(targets) == 0 {
		targets = []Target{{}}
	}
	for _, to := range targets {
		t.showTarget(to, true)
	}
}
