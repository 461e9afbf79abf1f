package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// This file has the strategy [Steer]. Such a run waits its turn like any other, and
// meanwhile its input is in the thread's inbox too. One commit takes it from there:
// either that of a task which has applied it, and then the run has joined that task's,
// or the one that applies it as the run's own input.

// steeringPrefix begins the key of such a message. The run's id follows.
const steeringPrefix = inbox.Steering + "/"

func (e *entry) steeringKey() string { return steeringPrefix + e.stored.ID }

// checkSteering returns why a call cannot steer, if it cannot.
func (q *Queue) checkSteering(c *call) error {
	switch {
	case q.inbox == nil:
		return q.errNoInbox("steering")
	case !c.onlyAdds():
		return errors.New("a run that steers must be new input, such as a message: it cannot answer, resume, replay, fork, go to a node or remove anything")
	case len(c.Input) > inbox.MaxData:
		return fmt.Errorf("%w: input that steers may be 1 MiB, and this is %d bytes", graph.ErrLimit, len(c.Input))
	}
	return nil
}

// offer puts a new run's input in the inbox.
func (l *line) offer(e *entry, c *call, in checkpoint.Inbox) error {
	e.Offered = true
	return inbox.Add(&l.batch, in, checkpoint.Message{Key: e.steeringKey(), To: inbox.Steering, Data: c.Input})
}

// takesSteering reports whether a graph's write takes the input of any run from the inbox.
func takesSteering(b *checkpoint.Batch) bool {
	return slices.ContainsFunc(b.Drop, func(key string) bool { return strings.HasPrefix(key, steeringPrefix) })
}

// errWithdrawn refuses a write that would apply the input of a run which has been
// cancelled since a task read it. The next attempt does that task again without it.
var errWithdrawn = errors.New("a task has read steering that has been withdrawn since")

// write adds a write of the graph of the executing run, which those that it takes then join.
func (l *line) write(executing *entry, b checkpoint.Batch) error {
	l.batch = b
	for _, key := range b.Drop {
		id, steers := strings.CutPrefix(key, steeringPrefix)
		if !steers {
			continue
		}
		e, missing := l.find(id)
		switch {
		case missing == nil && e.Offered:
			e.join(executing)
		case missing == nil && e.Joined != "": // An earlier try was applied.
		case l.unreadable == nil:
			return &withdrawal{key}
		}
	}
	return nil
}

// A withdrawal is errWithdrawn, with the key of the message.
type withdrawal struct{ key string }

func (*withdrawal) Error() string { return errWithdrawn.Error() }
func (*withdrawal) Unwrap() error { return errWithdrawn }

// dropWithdrawn makes sure that the next attempt does not meet the same failure, if that
// is a withdrawal. The message is still there if its run was lost to damage.
func (l *line) dropWithdrawn(failure error) {
	w, ok := errors.AsType[*withdrawal](failure)
	if ok && !slices.ContainsFunc(l.entries, func(e *entry) bool { return e.Offered && e.steeringKey() == w.key }) {
		inbox.Drop(&l.batch, w.key)
	}
}

// steeredElsewhere reports whether the input of the attempt's run has already been
// applied, by a direct call of the graph or by a run that ended without this one.
func (x *attempt) steeredElsewhere(ctx context.Context) (bool, error) {
	if x.run.Reads && !x.run.Applied {
		return x.readElsewhere(ctx)
	}
	if !x.run.Offered {
		return x.run.Joined != "", nil
	}
	if x.q.inbox == nil {
		return false, x.q.errNoInbox("steering")
	}
	_, err := x.q.inbox.Message(ctx, x.thread, x.run.steeringKey())
	return errors.Is(err, checkpoint.ErrNotFound), ignore(err, checkpoint.ErrNotFound)
}
