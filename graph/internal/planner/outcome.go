package planner

import (
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/program"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/state"
)

// maxSends is how many Sends one step may make.
const maxSends = 100_000

var errTooManySends = fmt.Errorf("%w: a step may make 100,000 Sends; send the work in batches", channel.ErrLimit)

// An Outcome is what a task, or an input, wrote and where it goes next. Its
// mistakes are kept in its view.
type Outcome struct {
	View channel.View
	Node *program.Node
	Next []Target
	Exit *Exit

	// Handled is set if the error handler ran in the node's place, so that the
	// node's edges and joins do not fire.
	Handled bool
}

// Begin readies o for the given task of the next step. It reuses o's memory.
func (p *Plan) Begin(o *Outcome, task Target) {
	o.View.Init(p.Scope.Schema, p.Values, task.Args, p.Seal)
	o.Node = task.Node
	o.Next = o.Next[:0]
	o.Exit = nil
	o.Handled = false
}

// Writes returns the outcome's writes, in order.
func (o *Outcome) Writes() []channel.Op { return o.View.Ops() }

// Add adds a target. One with no node stands for End.
func (o *Outcome) Add(to Target) {
	switch {
	case to.Node == nil:
	case len(o.Next) >= maxSends:
		o.View.Fail(errTooManySends)
	default:
		o.Next = append(o.Next, to)
	}
}

// Route runs the routes of o's node, which read through o.
func (p *Plan) Route(o *Outcome) {
	for i := range o.Node.Routes {
		route := &o.Node.Routes[i]
		if route.Many != nil {
			p.fanOut(o, route)
			continue
		}
		name := route.One(&o.View)
		picked := slices.Index(route.Targets, name)
		if picked < 0 {
			o.View.Fail(CheckTarget(name, route.Targets))
			continue
		}
		o.Add(Target{Node: route.Nodes[picked]})
	}
}

func (p *Plan) fanOut(o *Outcome, route *program.Route) {
	route.Many(&o.View, func(to program.Target) {
		resolved, err := p.Resolve(to, route.Targets)
		o.View.Fail(err)
		o.Add(resolved)
	})
}

// CheckTarget returns an error unless name is among declared, or that is nil.
func CheckTarget(name string, declared []string) error {
	if declared != nil && !slices.Contains(declared, name) {
		return fmt.Errorf("%q is not among the declared targets %q", name, declared)
	}
	return nil
}

// Resolve finds a target's node, which must pass [CheckTarget], and makes its
// arguments. It gives no node for End, or with an error.
func (p *Plan) Resolve(to program.Target, declared []string) (Target, error) {
	if err := CheckTarget(to.Node, declared); err != nil {
		return Target{}, err
	}
	node := p.Scope.Program.Node(to.Node)
	if node == nil && (to.Send || to.Node != program.End) {
		return Target{}, fmt.Errorf("cannot go to %q: there is no such node", to.Node)
	}
	args, err := Arguments(p.Scope.Schema, p.Seal, to.Args)
	if err != nil {
		return Target{}, err
	}
	return Target{Node: node, Send: to.Send, Args: args}, nil
}

// Arguments returns what updates write to an empty state.
func Arguments(schema *channel.Schema, seal bool, updates []state.Update) ([]channel.Op, error) {
	if len(updates) == 0 {
		return nil, nil
	}
	return schema.Arguments(seal, func(w channel.Writer) { Write(w, updates) })
}

// Write applies updates, of which any may be nil.
func Write(w state.Writer, updates []state.Update) {
	for _, update := range updates {
		if update != nil {
			update(w)
		}
	}
}
