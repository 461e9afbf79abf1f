package queue

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/backoff"
)

// A lentClaim is an attempt's claim as its graph gets it. It keeps the run's
// entry in step with the graph's writes, and waits out storage that refuses them.
type lentClaim struct{ x *attempt }

// Write stores b, unless b finishes the thread's work. After that write a graph
// only emits its last events, so it can wait to share the commit of the run's
// outcome. No one sees those events before then.
func (c lentClaim) Write(ctx context.Context, b checkpoint.Batch) error {
	x := c.x
	x.wrote.Store(true)
	if x.headStart != nil && !x.applied.Load() {
		return x.storeHeadStart(ctx, b)
	}
	if err := x.writeFinal(ctx); err != nil {
		return err
	}
	if b.Status != checkpoint.Done || !x.applied.Load() {
		return x.write(ctx, b)
	}
	x.feed.hide()
	x.final.Store(&b)
	return nil
}

// writeFinal stores the write that waits for the outcome, if one does, by itself.
// It then shows the events of that write, or drops them if it has failed.
func (x *attempt) writeFinal(ctx context.Context) error {
	b := x.final.Swap(nil)
	if b == nil {
		return nil
	}
	if err := x.write(ctx, *b); err != nil {
		x.feed.dropFinal()
		return err
	}
	x.feed.reveal()
	return nil
}

// write stores b. The first write also marks the run's input as applied, and the
// first that adds records may clear the run of suspicion.
func (x *attempt) write(ctx context.Context, b checkpoint.Batch) error {
	reprieves := len(b.Append) > 0 && x.reprievable.Load()
	changesEntry := reprieves || takesSteering(&b) || b.Stores() && !x.applied.Load()
	repeated := false
	err := x.persist(ctx, func() (err error) {
		if changesEntry {
			err = x.amend(ctx, func(l *line, e *entry) error {
				if err := l.write(e, b); err != nil {
					return err
				}
				e.apply()
				if reprieves {
					e.reprieve(x.began)
				}
				return nil
			})
		} else {
			err = x.claim.Write(ctx, b)
			x.q.expect(b.Post...)
		}
		// No one else writes these logs, so the write that seemed to fail is there.
		if repeated && errors.Is(err, checkpoint.ErrOutOfOrder) {
			return nil
		}
		repeated = true
		return err
	})
	if err != nil {
		if ctx.Err() == nil {
			x.giveUp(err)
		}
		return err
	}
	if changesEntry {
		x.applied.Store(true)
	}
	if reprieves {
		x.reprievable.Store(false)
		x.pass.clear()
	}
	return nil
}

// Release does nothing, since the claim is only lent.
func (lentClaim) Release(context.Context) error { return nil }

// giveUp notes that something the attempt had to store is lost.
func (x *attempt) giveUp(err error) {
	x.writeErr.CompareAndSwap(nil, &err)
	x.feed.lose()
	x.q.feeds.close(x.feed) // A node may be slow to stop, and another worker may have the run.
}

// amend changes the attempt's run under its claim.
func (x *attempt) amend(ctx context.Context, change func(*line, *entry) error) error {
	return x.q.amend(ctx, x.thread, x.claim, func(l *line) error {
		e, err := l.find(x.run.stored.ID)
		if err != nil {
			return err
		}
		if e.Outcome != "" { // Its record has been damaged meanwhile.
			return e.wrap(checkpoint.ErrCorrupt)
		}
		return change(l, e)
	})
}

// writeRetry spaces the tries of one write.
var writeRetry = backoff.Policy{Initial: 20 * time.Millisecond, Max: 5 * time.Second}

// maxWriteTries bounds the tries of a write that waiting may not mend. They
// take about two and a half seconds.
const maxWriteTries = 8

// persist calls write until it succeeds, so that a refusal by the storage costs
// no finished work. It gives up if the failure will not pass, if the run is
// cancelled, or if the queue shuts down. A write that fails may have been
// applied, so it must be safe to repeat.
func (x *attempt) persist(ctx context.Context, write func() error) error {
	for tries := 1; ; tries++ {
		err := guard(write)
		if err == nil && tries > 1 {
			x.showRefusal(ctx, nil)
		}
		if err == nil || ctx.Err() != nil || !x.worthRetrying(err, tries) {
			return err
		}
		if tries&(tries-1) == 0 { // The log gets ever fewer of them.
			x.q.log(slog.LevelError, "a run cannot save, and will keep trying", "thread", x.thread, "run", x.run.stored.ID, "error", err)
		}
		cancelled := x.showRefusal(ctx, err)
		if cancelled && tries >= maxWriteTries {
			return err
		}
		select {
		case <-time.After(writeRetry.Delay(tries)):
		case <-x.q.drain.Done():
			return interruptedWrite{err}
		}
	}
}

// An interruptedWrite is the error of a write that would have been tried again,
// had the queue not been shutting down.
type interruptedWrite struct{ error }

func (e interruptedWrite) Unwrap() []error { return []error{e.error, graph.ErrDrained} }

// worthRetrying reports whether a write that has failed so many times should be repeated.
func (x *attempt) worthRetrying(err error, tries int) bool {
	switch {
	case isAny(err, checkpoint.ErrFenced, checkpoint.ErrNotFound, checkpoint.ErrOutOfOrder, errRollback, errWithdrawn) || damaged(err):
		return false
	case errors.Is(err, checkpoint.ErrFull):
		return true
	case refused(err) && !x.takeover:
		return true
	}
	// Another worker may reach storage that this one cannot.
	return tries < maxWriteTries
}

// refused reports whether err is a failure of the storage that can pass.
func refused(err error) bool {
	return isAny(err, checkpoint.ErrFull, checkpoint.ErrReadOnly, checkpoint.ErrUnavailable)
}

// permanent reports whether a write's error should fail its run, since another
// attempt would only repeat the work and meet the error again.
func permanent(err error) bool {
	return !refused(err) && !isAny(err, checkpoint.ErrFenced, graph.ErrDrained, errWithdrawn)
}

// showRefusal tells those who look at the run that its writes fail, or with nil
// that they no longer do. It reports whether the run has been cancelled.
func (x *attempt) showRefusal(ctx context.Context, refusal error) (cancelled bool) {
	x.q.refusals.note(x.thread, refusal)
	// The storage may well refuse this too. Then only this process can show it.
	_ = guard(func() error {
		return x.amend(ctx, func(_ *line, e *entry) error {
			cancelled = e.Cancel
			switch {
			case refusal == nil && e.waitsFor(ForStorage):
				e.setWait(nil)
			case refusal != nil && e.Wait == nil && e.Executing:
				e.setWait(&storedWait{Reason: ForStorage, Error: storeError(refusal)})
			}
			return nil
		})
	})
	return cancelled
}

// refusals remembers the threads whose writes the storage has lately refused in
// this process, since a full disk may have no room for a note that it is full.
type refusals struct {
	byThread sync.Map // Each value is a refusal.
}

type refusal struct {
	at  time.Time
	err *storedError
}

// refusalLife is how long a refusal is shown. It outlasts the wait between tries.
const refusalLife = 15 * time.Second

// note remembers err if it is a refusal, and otherwise forgets the last.
func (r *refusals) note(thread string, err error) {
	if refused(err) {
		r.byThread.Store(thread, refusal{time.Now(), storeError(err)})
	} else {
		r.byThread.Delete(thread)
	}
}

// latest returns the thread's refusal as a wait, or nil.
func (r *refusals) latest(thread string) *storedWait {
	value, _ := r.byThread.Load(thread)
	last, found := value.(refusal)
	if !found || time.Since(last.at) > refusalLife {
		return nil
	}
	return &storedWait{Reason: ForStorage, Error: last.err}
}

// expire forgets old refusals, whose threads another process has taken.
func (r *refusals) expire() {
	for thread, value := range r.byThread.Range {
		if last, ok := value.(refusal); ok && time.Since(last.at) > refusalLife {
			r.byThread.CompareAndDelete(thread, value)
		}
	}
}
