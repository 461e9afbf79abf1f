package graph

import (
	"context"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/state"
)

// A Conflict is a write that collides with one by an earlier task of the step.
// See [NodeOptions.OnConflict].
type Conflict struct {
	Channel string
	Key     string // for a map

	// Earlier is the state as the previous writer left it, after its own
	// conflicts were settled. It is valid only during the call.
	Earlier state.Reader
}

// A resolver runs [NodeOptions.OnConflict] for the planner.
type resolver struct{ run *run }

func (v resolver) Resolves(task int) bool {
	return v.run.code(task).OnConflict != nil
}

func (v resolver) Resolve(task int, o *planner.Outcome, c planner.Conflict) error {
	t := v.run.newTask(context.Background(), task, o)
	t.hook = true
	defer t.close()
	return usable(t.code.OnConflict(t, Conflict(c)))
}
