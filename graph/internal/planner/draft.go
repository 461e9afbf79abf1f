package planner

import (
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/program"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/state"
)

// A Draft is a checkpoint in the making. Its methods may fail, and leave the
// plan as it was. A plan has one draft at a time.
//
// The steps are [Draft.Merge], any of [Draft.Write] and [Draft.Edit],
// [Draft.Check], and then [Plan.Advance].
type Draft struct {
	plan *Plan

	// Outcomes has one entry for each task of the step, nil if it did not finish.
	Outcomes []*Outcome

	// Before is the plan's state, and Values the new one.
	Before, Values []any

	// Writes apply after those of the outcomes. They come from settled
	// conflicts, from hooks and from the input.
	Writes []channel.Op

	// Folded has the result of each reducer that was written, if the run is saved.
	Folded []channel.Op
	// Upgraded has the changes that build each of the plan's outdated channels anew.
	Upgraded []channel.Change

	// Input is the input or edit, which routes as its node would.
	Input *Outcome

	// Restart is set if all earlier work is over, so that only Input routes.
	Restart bool

	// KeepTasks is set if only the state changes, and nothing routes.
	KeepTasks bool

	// Culprit is the task to blame if Merge or Check fails or panics.
	Culprit int
}

// Draft begins the checkpoint that follows from the given outcomes. It ends
// the plan's previous draft.
func (p *Plan) Draft(outcomes []*Outcome) *Draft {
	p.spare = append(p.spare[:0], p.Values...)
	d := &p.draft
	*d = Draft{}
	d.plan = p
	d.Outcomes = outcomes
	d.Before = p.Values
	d.Values = p.spare
	return d
}

// Merge applies the outcomes' writes in order. Resolve settles their conflicts.
func (d *Draft) Merge(resolver Resolver) error {
	if len(d.Outcomes) == 1 && d.Outcomes[0] != nil {
		d.Outcomes[0].View.Commit(d.Values)
		return nil
	}
	m := merger{draft: d, resolver: resolver}
	return m.merge()
}

// Apply changes the state, without counting ops among the checkpoint's writes.
func (d *Draft) Apply(ops []channel.Op) { d.plan.Scope.Schema.Apply(d.Values, ops) }

// Write adds writes after those that the draft has.
func (d *Draft) Write(ops []channel.Op) {
	d.Apply(ops)
	d.Writes = append(d.Writes, ops...)
}

// ClearPerRun empties the channels that last for one run.
func (d *Draft) ClearPerRun() {
	for slot, def := range d.plan.Scope.Schema.Defs {
		if def.PerRun && !def.IsEmpty(d.Values[slot]) {
			d.Write([]channel.Op{{Slot: int32(slot), Verb: channel.Clear}})
		}
	}
}

// Edit adds writes and targets as if a task of node had made them, and runs
// that node's routes.
func (d *Draft) Edit(node *program.Node, updates []state.Update, targets []program.Target) error {
	input := &Outcome{Node: node}
	input.View.Init(d.plan.Scope.Schema, slices.Clone(d.Values), nil, d.plan.Seal)
	Write(&input.View, updates)
	for _, to := range targets {
		resolved, err := d.plan.Resolve(to, nil)
		input.View.Fail(err)
		input.Add(resolved)
	}
	if input.View.Err() == nil {
		d.plan.Route(input)
	}
	if err := input.View.Err(); err != nil {
		return err
	}
	input.View.Commit(d.Values)
	d.Writes = append(d.Writes, input.Writes()...)
	d.Input = input
	return nil
}

// Check is the last thing that can refuse a draft: for a reducer's result or
// an upgraded channel that cannot be saved, or for too many Sends.
func (d *Draft) Check() error {
	if d.plan.Seal {
		if err := d.sealFolds(); err != nil {
			return err
		}
	}
	if err := d.encodeOutdated(); err != nil {
		return err
	}
	sends := 0
	for i, o := range d.Outcomes {
		if o == nil || d.Restart {
			continue
		}
		for _, to := range o.Next {
			if to.Send {
				sends++
			}
		}
		if sends > maxSends {
			d.Culprit = i
			return errTooManySends
		}
	}
	return nil
}

// encodeOutdated sets Upgraded.
func (d *Draft) encodeOutdated() (err error) {
	d.Upgraded = nil
	for _, slot := range d.plan.Outdated {
		if d.Values[slot] == nil {
			continue
		}
		d.Upgraded, err = d.plan.Scope.Schema.Defs[slot].Changes(d.Upgraded, d.Values[slot])
		if err != nil {
			return err
		}
	}
	return nil
}

// sealFolds encodes the result of each reducer that was written. It goes
// backwards, so that the last task to write one takes the blame.
func (d *Draft) sealFolds() error {
	for i, o := range slices.Backward(d.Outcomes) {
		if o == nil {
			continue
		}
		d.Culprit = i
		if err := d.sealFoldsOf(o.Writes()); err != nil {
			return err
		}
	}
	return d.sealFoldsOf(d.Writes)
}

func (d *Draft) sealFoldsOf(ops []channel.Op) error {
	for _, op := range ops {
		if op.Verb != channel.Fold || d.Values[op.Slot] == nil || channel.Touches(d.Folded, op.Slot) {
			continue
		}
		result := channel.Op{Slot: op.Slot, Verb: channel.Set, Val: d.Values[op.Slot]}
		if err := d.plan.Scope.Schema.Defs[op.Slot].Seal(&result); err != nil {
			return err
		}
		d.Values[op.Slot] = result.Val
		d.Folded = append(d.Folded, result)
	}
	return nil
}

// MergeFinished begins the checkpoint that ends a step early. A finished task
// whose writes cannot be merged is left out of the draft, like one that has not
// finished.
func (p *Plan) MergeFinished(outcomes []*Outcome, resolver Resolver) *Draft {
	outcomes = slices.Clone(outcomes)
	for {
		d := p.Draft(outcomes)
		if d.merges(resolver) {
			return d
		}
		if outcomes[d.Culprit] == nil {
			d.Culprit = slices.IndexFunc(outcomes, func(o *Outcome) bool { return o != nil })
		}
		outcomes[d.Culprit] = nil
	}
}

// merges reports whether Merge succeeds, without an error or a panic.
func (d *Draft) merges(resolver Resolver) (ok bool) {
	defer func() { _ = recover() }()
	return d.Merge(resolver) == nil
}
