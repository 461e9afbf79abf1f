package queue

import (
	"context"
	"sync"
	"time"
)

// A backlog says whether the queue is full. Counting the open runs can cost as
// much as there are, so far from the limit it goes by its last count.
type backlog struct {
	mu sync.Mutex

	// submitting counts the runs that are being stored, which the saver's count
	// may not include yet.
	submitting int

	// held is how many of the open runs waited for a pause at the last sweep.
	held int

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
	defer b.mu.Unlock()
	newcomers := max(b.atMost-before, b.submitting-others-1, 0)
	b.atMost = open + others + 1 + newcomers
	b.counted = time.Now()
	return open-b.held+others >= q.config.Limit, nil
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
}
