package graph

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// Errors that refuse a call and leave the thread as it was.
var (
	// ErrUnfinished means that new input was given to a thread with
	// unfinished work. Resume it, or set [Options.Abandon].
	ErrUnfinished = errors.New("the thread has unfinished work")

	// ErrAnswer means that an answer is stale, unknown or malformed.
	ErrAnswer = errors.New("invalid answer")

	// ErrSignal means that a signal is not declared, or its value does not fit.
	ErrSignal = errors.New("invalid signal")

	// ErrInboxFull means that 1,000 signals and steering inputs wait for a thread's tasks.
	ErrInboxFull = inbox.ErrFull

	// ErrNoInbox means that something must wait for a time or an event, and the
	// checkpointer is not a [checkpoint.InboxSaver].
	ErrNoInbox = errors.New("the checkpointer has no inbox")

	// ErrChanged means that a saved thread needs something that the program no
	// longer has, such as a node, a child or a channel's type. If that comes to
	// light only as a resumed task runs, the run stops there, and the answers
	// that it has not used wait again.
	ErrChanged = channel.ErrChanged

	// ErrNoCheckpointer means that something must be saved, and the
	// outermost graph has no [Config.Checkpointer].
	ErrNoCheckpointer = errors.New("no checkpointer: set Checkpointer in the outermost graph's Config")
)

// Errors that end a run. With a checkpointer, [Resume] continues it.
var (
	// ErrDrained means that the run stopped between steps, as [Options.Drain] asked.
	ErrDrained = errors.New("the run was drained")

	// ErrAnswerType means that an answer met its question's schema, and did not decode
	// into the Go type, which is known only once the node asks again. The run is paused,
	// and that question waits under the same id. The call's other answers hold.
	ErrAnswerType = errors.New("the answer does not fit the question's type")

	// ErrStepLimit means that the run used up its steps.
	ErrStepLimit = errors.New("step limit reached")

	// ErrBudget means that the run used up its [Budget].
	ErrBudget = errors.New("budget used up")

	// ErrTimeout means that a node outlasted its [NodeOptions.Timeout].
	ErrTimeout = errors.New("timed out")

	// ErrConflict means that two tasks of one step wrote the same value or
	// map key, or both overwrote a channel. See also [Graph.Update].
	ErrConflict = planner.ErrConflict

	// ErrLimit means that one write or answer is over 64 MiB, a run's context or a
	// signal is over 1 MiB, a step makes over 100,000 Sends, or graphs are nested over 32 deep.
	ErrLimit = channel.ErrLimit
)

// ErrPaused is what a node gets from an unanswered [Question], a [Sleep], a
// [Signal] that has yet to come, or a paused child. It should return it. The task
// pauses even if it does not, and the caller of the outermost graph gets a
// paused [Snapshot], not an error.
var ErrPaused = errors.New("paused")

// ErrExpired is what a node gets from a [Question] or a [Signal] whose time has run
// out. An answer that comes too late gets it too, together with [ErrAnswer].
var ErrExpired = errors.New("expired")

// A NodeError is the failure of a task. If a child of the task failed, Err wraps that
// child's NodeError, so the chain is the path to the failure.
type NodeError struct {
	// Child names the run that the node is in, if a node's own code invoked that.
	Child string

	Node string

	// Item says which task of a [Map] or a [Send] it was, as in pages[3]="b.pdf". It shows
	// the start of each value's String method, or else of its JSON, and no internal channel.
	Item string

	Err error
}

func (e *NodeError) Error() string {
	where := fmt.Sprintf("node %q", e.Node)
	if e.Child != "" {
		where = fmt.Sprintf("child %q: %s", e.Child, where)
	}
	if e.Item != "" {
		where += " with " + e.Item
	}
	return fmt.Sprintf("%s: %v", where, e.Err)
}

// Unwrap returns Err.
func (e *NodeError) Unwrap() error { return e.Err }

// A PanicError is a recovered panic in a node, route, reducer or hook.
type PanicError struct {
	Value any
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// A JoinError says that a run ended while joins still waited. The state is
// saved and the thread takes new input, which starts the joins afresh.
type JoinError struct{ Joins []OpenJoin }

// An OpenJoin is a join that some of its sources have reached.
type OpenJoin struct {
	Node    string
	Missing []string
}

func (e *JoinError) Error() string {
	waits := make([]string, len(e.Joins))
	for i, j := range e.Joins {
		waits[i] = fmt.Sprintf("the join into %q still waits for %q", j.Node, j.Missing)
	}
	return "the run ended, but " + strings.Join(waits, " and ") + ": if a branch may be skipped, use edges and a deferred node"
}

// joinError returns the error of a run that ends with joins open, or nil.
func joinError(plan *planner.Plan) error {
	open := plan.OpenJoins()
	if len(open) == 0 {
		return nil
	}
	e := new(JoinError)
	for _, j := range open {
		e.Joins = append(e.Joins, OpenJoin{Node: j.To.Name, Missing: j.Missing})
	}
	return e
}

// inThread names the thread in err, unless it already does.
func inThread(thread string, err error) error {
	if err == nil || thread == "" {
		return err
	}
	prefix := fmt.Sprintf("thread %q: ", thread)
	if strings.Contains(err.Error(), prefix) {
		return err
	}
	return fmt.Errorf("%s%w", prefix, err)
}

// isExactly reports whether err is the sentinel itself. A wrapped one is about
// some other run, such as one that a node started on another thread.
func isExactly(err, sentinel error) bool {
	return err == sentinel //nolint:errorlint // A wrapped error must not match.
}

// cancelled returns the error of a done context, with its cause.
func cancelled(ctx context.Context) error {
	cause := context.Cause(ctx)
	if errors.Is(cause, ctx.Err()) {
		return ctx.Err()
	}
	return fmt.Errorf("%w: %w", ctx.Err(), cause)
}
