package tasks

import (
	"context"
	"errors"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

// A Host is a queue, as the run of an agent with background subagents gets it. Its
// methods reach only the tasks of that run's thread.
type Host interface {
	// Thread returns the id of that thread.
	Thread() string

	// Send stores a run of a task, or fails with [ErrRepeated].
	Send(ctx context.Context, o Order) error

	// Look returns how a task stands, and its newest state, which may be nil.
	Look(ctx context.Context, id string) (Report, *graph.Snapshot, error)

	// FirstState returns the state that a task began with. It returns nil if the task has
	// yet to begin, or that state has been pruned.
	FirstState(ctx context.Context, id string) (*graph.Snapshot, error)

	// Tasks returns the ids of the tasks that the thread has started, on any branch.
	Tasks(ctx context.Context) ([]string, error)

	// Recall returns how a task was started, or nil if the thread has no such task.
	Recall(ctx context.Context, id string) (*Start, error)

	// Cancel stops a task that has yet to end, without waiting. It sends no report.
	Cancel(ctx context.Context, id string) error
}

// A Start is how a task was started.
type Start struct {
	SubAgent string
	Time     time.Time
	Brief    *model.Message // Brief is its first message, if that was stored.
}

// An Order is input for a task.
type Order struct {
	ID, Key  string
	SubAgent string
	Input    graph.Input

	// First is set if the order starts the task. Brief is the message that did.
	First bool
	Brief model.Message

	// Settings are those of the run that gives the order.
	Settings graph.Run
}

type hostKey struct{}

// WithHost returns the context for a run that may start tasks.
func WithHost(ctx context.Context, h Host) context.Context {
	return context.WithValue(ctx, hostKey{}, h)
}

// HostOf returns the host of the run that ctx belongs to, or nil if that is not the
// outermost run of a queued call.
func HostOf(ctx context.Context) Host {
	h, _ := ctx.Value(hostKey{}).(Host)
	t := graph.TaskFrom(ctx)
	if h == nil || t == nil || t.Thread() != h.Thread() || t.Namespace() != "" {
		return nil
	}
	return h
}

// ErrRepeated means that an order with the same key has been sent before.
var ErrRepeated = errors.New("the task has had this message")
