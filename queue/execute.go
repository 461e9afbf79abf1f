package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// maxAttemptsPerToken lets an executor that takes threads over start its own
// records afresh on a thread that is never idle.
const maxAttemptsPerToken = 100

// Execute works through a thread's runs until none is left but those that wait
// for a pause, an outage, a time or a signal. It is for an [Executor]. With a token it takes the
// thread over from any other worker, and stops after 100 runs:
// [Queue.Generation] says whether there are more.
//
// A run's own failure is its outcome. An error means that work is left, and
// that Execute should be called again: the thread was claimed or taken over,
// the storage failed, ctx ended, or the queue is shutting down
// ([graph.ErrDrained]).
func (q *Queue) Execute(ctx context.Context, thread string, token checkpoint.Token) error {
	return q.asExecutor(ctx, thread, func(ctx context.Context) error { return q.execute(ctx, thread, token) })
}

// asExecutor calls work as something that Shutdown waits for, and may cancel.
func (q *Queue) asExecutor(ctx context.Context, thread string, work func(context.Context) error) error {
	admitted := q.enter()
	if !admitted {
		return graph.ErrDrained
	}
	defer q.work.Done()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stop := context.AfterFunc(q.life, func() { cancel(graph.ErrDrained) })
	defer stop()

	err := guard(func() error { return work(ctx) })
	q.refusals.note(thread, err)
	return err
}

func (q *Queue) execute(ctx context.Context, thread string, token checkpoint.Token) error {
	var open []checkpoint.Run
	for stored, err := range q.saver.Runs(ctx, checkpoint.RunQuery{Thread: thread, Stage: checkpoint.Open}) {
		// What is damaged reads as a run that has failed, so the thread is claimed to end it.
		if err != nil && !errors.Is(err, checkpoint.ErrCorrupt) {
			return err
		}
		open = append(open, stored)
	}
	l, err := q.peek(ctx, thread, open)
	if err != nil {
		return err
	}
	// A needless claim would get in the way of whoever uses the thread next.
	if !l.needsExecutor() {
		return nil
	}
	if next := l.next().run; q.leaves(next) {
		q.noteLeft(next)
		return nil
	}
	takeover := token != checkpoint.Token{}
	if takeover {
		if err := q.giveWay(ctx, thread, l); err != nil {
			return err
		}
	}
	claim, err := q.saver.Claim(ctx, thread, token)
	if err != nil {
		return err
	}
	return q.executeClaimed(ctx, &attempt{q: q, thread: thread, claim: claim, takeover: takeover})
}

// giveWay fails with [checkpoint.ErrClaimed] while a direct call of the graph is
// working on the thread, since a takeover would cut that call short.
func (q *Queue) giveWay(ctx context.Context, thread string, l *line) error {
	for _, e := range l.entries {
		if e.Executing {
			return nil // Whoever holds the thread is a worker.
		}
	}
	head, err := q.saver.Thread(ctx, thread)
	if err != nil || head.Status != checkpoint.Running {
		return err
	}
	claim, err := q.saver.Claim(ctx, thread, checkpoint.Token{})
	if err != nil {
		return err
	}
	return claim.Release(ctx)
}

// executeClaimed makes a first attempt, and more while any run is ready. It then
// releases their claim, and shows the last outcome.
func (q *Queue) executeClaimed(ctx context.Context, first *attempt) error {
	last, err := q.makeAttempts(ctx, first)
	if err != nil && !errors.Is(err, graph.ErrDrained) {
		return err
	}
	if last.released {
		return err
	}
	tidyErr := q.tidy(context.WithoutCancel(ctx), last.thread, nil)
	return cmp.Or(err, tidyErr)
}

// makeAttempts makes the attempts of one claim, releases that, and returns the last.
func (q *Queue) makeAttempts(ctx context.Context, x *attempt) (last *attempt, err error) {
	// A claim that cannot be released frees itself with its connection.
	defer func() { _ = x.claim.Release(context.WithoutCancel(ctx)) }()

	for n := 1; ; n++ {
		more, err := x.execute(ctx)
		if err != nil || !more || x.takeover && n == maxAttemptsPerToken {
			return x, err
		}
		x = &attempt{q: q, thread: x.thread, claim: x.claim, takeover: x.takeover}
	}
}

// tidy ends a thread's decided runs, and marks those that wait for a pause. If a run
// is ready, it calls ready, unless that is nil, in the same transaction.
func (q *Queue) tidy(ctx context.Context, thread string, ready func(*line) error) error {
	return q.amend(ctx, thread, nil, func(l *line) error {
		l.endDecided()
		l.hold()
		switch {
		case l.next().run != nil && ready != nil:
			return ready(l)
		case len(l.entries) == 0:
			return l.unreadable
		}
		return nil
	})
}

// generationBits is the part of a generation that counts within one run.
const generationBits = 28

// Generation returns a number above every one that it has returned for the
// thread, or 0 if the thread has nothing to execute now. It is for an [Executor]
// that takes threads over: together with a count of its retries, it makes a
// [checkpoint.Token] that no stale call of Execute can outrank.
func (q *Queue) Generation(ctx context.Context, thread string) (uint64, error) {
	var generation uint64
	err := q.tidy(ctx, thread, func(l *line) error {
		// The oldest run keeps the count, since runs may execute out of order.
		undecided := slices.DeleteFunc(slices.Clone(l.entries), (*entry).decided)
		e := slices.MinFunc(undecided, func(a, b *entry) int { return cmp.Compare(a.stored.Seq, b.stored.Seq) })
		e.Generations++
		e.changed = true
		if e.Generations>>generationBits != 0 {
			return e.wrap(fmt.Errorf("%w: it has been handed out too often; cancel it", graph.ErrLimit))
		}
		generation = e.stored.Seq<<generationBits | e.Generations
		return nil
	})
	if err != nil {
		return 0, err
	}
	return generation, nil
}
