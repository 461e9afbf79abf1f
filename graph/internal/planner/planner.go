// Package planner works out a run's next checkpoint from the outcomes of a
// step's tasks: the new state, and the tasks that follow.
//
// It knows nothing of storage, time or goroutines. It does call the reducers,
// routes and updates that it is given, and leaves their panics to its caller.
package planner

import (
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/program"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// A Plan is one run at its newest checkpoint. Only [Plan.Advance] changes it, so
// the tasks of a step may all read it.
type Plan struct {
	Scope *program.Scope

	// Seal is set if the run is saved. Each write then goes through JSON as it
	// is made, so that the run holds what a restart would load.
	Seal bool

	// Outdated has the slots that the checkpoint was saved with under a former name or
	// version, or that its parent has since edited. The next one stores those whole.
	Outdated []int32

	Values []any    // Values has one value for each slot of the schema.
	Tasks  []Target // Tasks are those of the next step, in write order.

	// Deferred has the deferred nodes that have been triggered.
	Deferred []*program.Node

	// Exit is set once a child run has ended itself.
	Exit *Exit

	// Handback has a child run's writes to the channels that it shares.
	Handback []channel.Op

	joins     []joinProgress // joins is nil until a source arrives.
	compactAt int            // compactAt is the length at which to compact Handback.

	// These are kept only so that the next step need not allocate them.
	draft     Draft
	spare     []any
	triggered []int
	sends     []Target
}

// A Target is a node to run. Only a Send has Args.
type Target struct {
	Node *program.Node
	Send bool
	Args []channel.Op
}

// An Exit ends a child run. Its targets are in the parent's program.
type Exit struct{ Targets []Target }

// With returns e, which may be nil, with more targets.
func (e *Exit) With(targets []Target) *Exit {
	if e == nil {
		return &Exit{targets}
	}
	return &Exit{slices.Concat(e.Targets, targets)}
}

// New returns the plan of a run that has no state and nothing to do.
func New(scope *program.Scope, seal bool) *Plan {
	return &Plan{Scope: scope, Seal: seal, Values: make([]any, len(scope.Schema.Defs))}
}

// Advance makes a draft that has passed [Draft.Check] the run's checkpoint. It
// cannot fail. The draft stays readable until the next one is begun.
func (p *Plan) Advance(d *Draft) {
	p.spare = p.Values
	p.Values = d.Values
	p.Outdated = nil
	p.collectHandback(d)
	if !d.KeepTasks {
		p.planTasks(d)
	}
}

// planTasks works out the next step: the triggered nodes by name, and then the
// Sends in the order that they were made.
func (p *Plan) planTasks(d *Draft) {
	p.triggered = p.triggered[:0]
	p.sends = p.sends[:0]
	if d.Restart {
		p.joins = nil
		p.Deferred = nil
		p.Exit = nil
	}
	if d.Input != nil {
		p.follow(d.Input)
	}
	for _, o := range d.Outcomes {
		if o != nil && !d.Restart {
			p.follow(o)
		}
	}
	p.fireJoins()

	p.Tasks = p.Tasks[:0]
	if p.Exit != nil {
		p.joins = nil
		p.Deferred = nil
		return
	}
	if len(p.triggered) == 0 && len(p.sends) == 0 {
		for _, n := range p.Deferred {
			p.triggered = append(p.triggered, n.Index)
		}
		p.Deferred = nil
	}
	slices.Sort(p.triggered)
	p.triggered = slices.Compact(p.triggered)
	p.Tasks = slices.Grow(p.Tasks, len(p.triggered)+len(p.sends))
	for _, index := range p.triggered {
		p.Tasks = append(p.Tasks, Target{Node: p.Scope.Program.Nodes[index]})
	}
	p.Tasks = append(p.Tasks, p.sends...)
}

// follow takes the edges, joins and routing of a finished task.
func (p *Plan) follow(o *Outcome) {
	if !o.Handled {
		for _, to := range o.Node.Edges {
			p.trigger(to)
		}
		for _, a := range o.Node.Arrivals {
			p.arrive(a)
		}
	}
	for _, to := range o.Next {
		if to.Send {
			p.sends = append(p.sends, to)
		} else {
			p.trigger(to.Node)
		}
	}
	if o.Exit != nil {
		p.Exit = p.Exit.With(o.Exit.Targets)
	}
}

func (p *Plan) trigger(n *program.Node) {
	switch {
	case !n.Defer:
		p.triggered = append(p.triggered, n.Index)
	case !slices.Contains(p.Deferred, n):
		p.Deferred = append(p.Deferred, n)
	}
}

// collectHandback adds a draft's shared writes to what a child run will hand back.
func (p *Plan) collectHandback(d *Draft) {
	if p.Scope.Parent == nil {
		return
	}
	for _, o := range d.Outcomes {
		if o != nil {
			p.Handback = p.appendShared(p.Handback, o.Writes())
		}
	}
	p.Handback = p.appendShared(p.Handback, d.Writes)

	// Compacting at twice the last length keeps the total work linear.
	if len(p.Handback) > p.compactAt+64 {
		p.Handback = p.Scope.Schema.Compact(p.Handback)
		p.compactAt = 2 * len(p.Handback)
	}
}

func (p *Plan) appendShared(dst, ops []channel.Op) []channel.Op {
	for _, op := range ops {
		if p.Scope.Shares(op.Slot) {
			dst = append(dst, op)
		}
	}
	return dst
}

// SharedWrites returns what a child run hands back: its writes so far, and then
// those of the given outcomes, which may be nil, of a step that has not committed.
func (p *Plan) SharedWrites(outcomes []*Outcome) []channel.Op {
	// A stored write may be to a channel that the code no longer shares.
	ops := p.appendShared(nil, p.Handback)
	for _, o := range outcomes {
		if o != nil {
			ops = p.appendShared(ops, o.Writes())
		}
	}
	if len(ops) == 0 {
		return nil
	}
	return p.Scope.Schema.Compact(ops)
}
