// Package solo lets package graphtest run a node that has no graph around it.
package solo

import (
	"context"

	"github.com/deepgraph-go/deepgraph/state"
)

// A Target is somewhere that a task asked to go.
type Target struct {
	Node string
	Send bool
	Exit bool // Exit is set if the target is in the parent's graph.
	Args state.Reader
}

// A Router takes the targets of the outermost graph's tasks, in place of that graph.
type Router func(Target)

type key struct{}

// With returns a context in which a call gives its targets to route.
func With(ctx context.Context, route Router) context.Context {
	return context.WithValue(ctx, key{}, route)
}

// From returns the context's router, or nil.
func From(ctx context.Context) Router {
	route, _ := ctx.Value(key{}).(Router)
	return route
}
