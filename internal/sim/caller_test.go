package sim

import (
	"context"

	"github.com/deepgraph-go/deepgraph/graph"
)

// A caller is whom a run works for. Each field may be empty.
type caller struct {
	principal string
	tenant    string // from the context
	label     string
}

var tenant = graph.Context[string]()

const inputLabel = "input"

// callerOf returns whom a node, a tool or a model finds itself working for.
func callerOf(ctx context.Context) caller {
	t := graph.TaskFrom(ctx)
	name, _ := tenant.From(ctx) // A run may have no context.
	return caller{principal: t.Principal(), tenant: name, label: t.Label(inputLabel)}
}

// chooseCaller says in an input's options whom it is for. Some runs are for no
// one, and must not inherit the caller of the run before.
func (d *driver) chooseCaller(input string, o *graph.Options) (c caller) {
	if d.chance(80) {
		c.principal = "owner of " + input
		o.Principal = c.principal
	}
	if d.chance(70) {
		c.tenant = "tenant of " + input
		o.Context = tenant.Of(c.tenant)
	}
	if d.chance(50) {
		c.label = input
		o.Labels = map[string]string{inputLabel: input}
	}
	return c
}
