package queue

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/lazyclaim"
)

// This file has the short cut for new input on an idle thread, when runs execute
// in this process. The attempt begins before its run is stored, and the graph's
// first write stores the request, the start of the attempt and the input in one
// commit instead of three. No node runs before that write. If anything is in the
// way, nothing has been stored, and the run is queued as usual.

// errMustQueue means that the short cut cannot be taken.
var errMustQueue = errors.New("the run must wait for its turn")

// maxHeadStart is how long Submit waits for the graph to reach its first write,
// which may have to load a long thread first.
const maxHeadStart = 250 * time.Millisecond

// A headStart is a submission whose attempt has begun before it is stored.
type headStart struct {
	*submission

	// head is the thread's as the attempt began. The graph's first write is good
	// only if that still holds, since the thread may not be claimed until then.
	head checkpoint.Thread

	// settled is set by whichever comes first: the write that stores the run, or a
	// decision to queue it instead. That one closes done, after it has set err.
	settled atomic.Bool
	done    chan struct{}
	err     error
}

// startAtOnce returns once the run is stored and executing, or with errMustQueue.
func (q *Queue) startAtOnce(ctx context.Context, s *submission) error {
	executor, isLocal := q.config.Executor.(*local)
	isInput := s.entry.Role == roleInput || s.entry.Role == roleAbandon
	if !isLocal || !isInput || s.entry.Abandons != nil || s.entry.Wait != nil || ctx.Err() != nil {
		return errMustQueue
	}
	h := &headStart{submission: s, done: make(chan struct{})}
	began := executor.beginWith(s.Options.Thread, func() error { return q.executeHeadStart(h) })
	if !began {
		return errMustQueue
	}

	timer := time.NewTimer(maxHeadStart)
	defer timer.Stop()
	for {
		select {
		case <-h.done:
			return h.err
		case <-timer.C:
			h.cancel()
		case <-ctx.Done():
			h.cancel()
			return ctx.Err()
		}
	}
}

// cancel has the run queued instead, unless it is being stored.
func (h *headStart) cancel() {
	if h.settled.CompareAndSwap(false, true) {
		h.err = errMustQueue
		close(h.done)
	}
}

// result cancels the head start if it is still open, and returns how it was settled.
func (h *headStart) result() error {
	h.cancel()
	<-h.done
	return h.err
}

// stored reports whether the run is known to be stored.
func (h *headStart) stored() bool {
	select {
	case <-h.done:
		return h.err == nil
	default:
		return false
	}
}

// executeHeadStart is [Queue.Execute] for a thread that is expected to be idle.
func (q *Queue) executeHeadStart(h *headStart) error {
	thread := h.Options.Thread
	err := q.asExecutor(context.Background(), thread, func(ctx context.Context) (err error) {
		h.head, err = q.saver.Thread(ctx, thread)
		isNew := errors.Is(err, checkpoint.ErrNotFound) && !h.MustExist
		if !isNew && (err != nil || h.head.Status != checkpoint.Done || checkOwner(h.head, h.Options.Metadata) != nil) {
			return errMustQueue
		}
		claim, err := q.saver.Claim(lazyclaim.Allow(ctx), thread, checkpoint.Token{})
		if err != nil {
			return err
		}
		return q.executeClaimed(ctx, &attempt{q: q, thread: thread, claim: claim, headStart: h})
	})
	storeErr := h.result()
	switch {
	case storeErr == nil:
		return err
	case errors.Is(storeErr, errMustQueue):
		return nil // Whatever went wrong will be met again, and reported, once the run is queued.
	}
	return storeErr // The write may have been applied though it failed, so the executor must look.
}

// beginHeadStart starts the attempt's run in memory alone.
func (x *attempt) beginHeadStart(ctx context.Context) error {
	x.pass = x.q.gate.tryEnter(ctx, x.q.drain)
	if x.pass == nil {
		return errMustQueue
	}
	e := *x.headStart.entry
	e.start(x.headStart.head, false, true)
	x.take(&e, x.headStart.head.Status)
	return nil
}

// storeHeadStart makes the graph's first write, and stores the run with it.
func (x *attempt) storeHeadStart(ctx context.Context, b checkpoint.Batch) error {
	h := x.headStart
	if !h.settled.CompareAndSwap(false, true) {
		return errMustQueue
	}
	defer close(h.done)
	h.err = guard(func() error {
		return x.q.amend(ctx, x.thread, x.claim, func(l *line) error {
			unchanged := l.head.Seq == h.head.Seq && l.head.Status == h.head.Status && l.head.Updated.Equal(h.head.Updated)
			if !unchanged || len(l.entries) > 0 || l.unreadable != nil {
				return errMustQueue
			}
			e := *x.run
			e.apply()
			l.entries = append(l.entries, &e)
			l.batch = b
			h.store(l)
			return nil
		})
	})
	switch {
	case h.err == nil:
		x.applied.Store(true)
		x.q.feeds.open(x.feed)
	case isAny(h.err, checkpoint.ErrClaimed, checkpoint.ErrFenced) || permanent(h.err) || errors.Is(h.err, checkpoint.ErrFull):
		// The request alone may yet be accepted, and its run will then report this.
		h.err = errMustQueue
	}
	return h.err
}
