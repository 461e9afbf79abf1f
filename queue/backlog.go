package queue

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A backlog says whether the queue is full. Counting the open runs can cost as
// much as there are, so far from the limit it goes by its last count.
type backlog struct {
	mu sync.Mutex

	// submitting counts the runs that are being stored, which the saver's count
	// may not include yet.
	submitting int

	// held is how many of the open runs waited for a pause at the time heldAt.
	held   int
	heldAt time.Time

	// counting lets one caller at a time count those.
	counting *semaphore.Weighted

	// atMost is the saver's count at the time counted, plus every run that this
	// process has submitted since.
	atMost  int
	counted time.Time
}

// A count is trusted for countLife, and while it is countMargin short of the limit.
// The margin is for the runs that other processes submit meanwhile.
const (
	countLife   = time.Second
	countMargin = 1000
)

// beginSubmit counts a run that is about to be stored, and reports whether the
// queue is full without it. The caller must call endSubmit, even after an error.
func (q *Queue) beginSubmit(ctx context.Context) (full bool, err error) {
	b := &q.backlog
	b.mu.Lock()
	others := b.submitting
	b.submitting++
	b.atMost++
	before := b.atMost
	roomy := time.Since(b.counted) < countLife && b.atMost+countMargin < q.config.Limit
	b.mu.Unlock()
	if roomy {
		return false, nil
	}

	open, err := q.saver.Backlog(ctx)
	if err != nil {
		return false, err
	}
	b.mu.Lock()
	newcomers := max(b.atMost-before, b.submitting-others-1, 0)
	b.atMost = open + others + 1 + newcomers
	b.counted = time.Now()
	b.mu.Unlock()
	if open+others < q.config.Limit {
		return false, nil
	}

	held, err := q.heldRuns(ctx)
	return open-held+others >= q.config.Limit, err
}

// heldRuns returns how many open runs wait for a pause. A sweep counts them, but
// may be another queue's, so this counts them again if the count is older than that.
func (q *Queue) heldRuns(ctx context.Context) (int, error) {
	b := &q.backlog
	if err := b.counting.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer b.counting.Release(1)
	held, at := b.lastHeld()
	if time.Since(at) <= q.config.Sweep {
		return held, nil
	}

	held = 0
	for e, err := range q.entries(ctx, checkpoint.RunQuery{Stage: checkpoint.Open, SkipParked: true}) {
		if err != nil && !damaged(err) {
			return 0, err
		}
		if err == nil && e.waitsFor(ForPause) {
			held++
		}
	}
	b.setHeld(held)
	return held, nil
}

func (q *Queue) endSubmit() {
	q.backlog.mu.Lock()
	defer q.backlog.mu.Unlock()
	q.backlog.submitting--
}

func (b *backlog) setHeld(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held = n
	b.heldAt = time.Now()
}

func (b *backlog) lastHeld() (n int, at time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.held, b.heldAt
}
