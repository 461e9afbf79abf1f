package queue

import (
	"context"
	"fmt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// maxTurn lets an executor that takes threads over start its own records afresh
// on a thread that is never idle.
const maxTurn = 100

// Execute works through a thread's runs until none is left. It is for an
// [Executor]. With a token it takes the thread over, and stops after 100 runs:
// [Queue.Generation] says whether there are more.
//
// A run's own failure is its outcome. An error means that work is left, and
// that Execute should be called again: the thread was claimed or taken over,
// the storage failed, ctx ended, or the queue is shutting down
// ([graph.ErrDrained]).
func (q *Queue) Execute(ctx context.Context, thread string, token checkpoint.Token) error {
	if !q.enter() {
		return graph.ErrDrained
	}
	defer q.work.Done()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(q.life, func() { cancel(graph.ErrDrained) })()

	// A needless claim would get in the way of whoever uses the thread next.
	if busy, err := q.busy(ctx, thread); !busy {
		return err
	}
	if err := q.executeClaimed(ctx, thread, token); err != nil {
		return err
	}
	return q.saver.Amend(context.WithoutCancel(ctx), thread, nil, func(agenda checkpoint.Agenda) (a checkpoint.Amendment, err error) {
		_, err = next(agenda, &a)
		return a, err
	})
}

func (q *Queue) busy(ctx context.Context, thread string) (bool, error) {
	for _, err := range q.saver.Runs(ctx, checkpoint.RunQuery{Thread: thread, Stage: checkpoint.Open}) {
		return err == nil, err
	}
	return false, nil
}

// executeClaimed leaves the last run open, with its outcome.
func (q *Queue) executeClaimed(ctx context.Context, thread string, token checkpoint.Token) error {
	claim, err := q.saver.Claim(ctx, thread, token)
	if err != nil {
		return err
	}
	// A claim that cannot be released frees itself with its connection.
	defer func() { _ = claim.Release(context.WithoutCancel(ctx)) }()
	for n, more := 0, true; more && (n < maxTurn || token == checkpoint.Token{}); n++ {
		if q.drain.Err() != nil {
			return graph.ErrDrained
		}
		x := attempt{q: q, thread: thread, claim: claim}
		if more, err = x.execute(ctx); err != nil {
			return err
		}
	}
	return nil
}

// next returns the thread's first run with no outcome, or nil. It adds the end
// of those before it to an amendment.
func next(agenda checkpoint.Agenda, a *checkpoint.Amendment) (*entry, error) {
	for _, stored := range agenda.Open {
		e, err := decodeEntry(stored)
		if err != nil || e.Outcome == "" {
			return e, err
		}
		e.end(a)
	}
	return nil, nil
}

// generationBits is the part of a generation that counts within one run.
const generationBits = 20

// Generation returns a number above every one that it has returned for the
// thread, or 0 if the thread has nothing to execute. It is for an [Executor]
// that takes threads over: together with a count of its retries, it makes a
// [checkpoint.Token] that no stale call of Execute can outrank.
func (q *Queue) Generation(ctx context.Context, thread string) (generation uint64, err error) {
	err = q.saver.Amend(ctx, thread, nil, func(agenda checkpoint.Agenda) (a checkpoint.Amendment, err error) {
		generation = 0
		e, err := next(agenda, &a)
		if e == nil {
			return a, err
		}
		if e.Generations++; e.Generations>>generationBits != 0 {
			return a, e.wrap(fmt.Errorf("%w: it has been handed out too often; cancel it", graph.ErrLimit))
		}
		generation = e.stored.Seq<<generationBits | e.Generations
		e.put(&a)
		return a, nil
	})
	return generation, err
}
