package otelqueue

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// questions counts those that wait in paused threads, or beside a failure. It lists the threads each time,
// and reads only those that have changed.
type questions struct {
	saver checkpoint.Saver

	mu    sync.Mutex
	known map[version]tally
}

// A version is a thread as it is until its next write.
type version struct {
	id      string
	seq     uint64
	updated int64
}

// A tally is a count of questions, and when the oldest was asked.
type tally struct {
	count  int
	oldest time.Time
}

func (t *tally) add(other tally) {
	if other.count > 0 && (t.count == 0 || other.oldest.Before(t.oldest)) {
		t.oldest = other.oldest
	}
	t.count += other.count
}

func (t tally) age() time.Duration {
	if t.count == 0 {
		return 0
	}
	return max(time.Since(t.oldest), 0)
}

// sum returns the tally of all threads. It passes over any that cannot be read.
func (q *questions) sum(ctx context.Context) (tally, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var all tally
	seen := map[version]tally{}
	for head, err := range q.heads(ctx) {
		v := version{head.ID, head.Seq, head.Updated.UnixMicro()}
		t, known := q.known[v]
		if err == nil && !known {
			t, err = q.read(ctx, head)
		}
		if errors.Is(err, checkpoint.ErrCorrupt) || errors.Is(err, checkpoint.ErrNewerFormat) || errors.Is(err, checkpoint.ErrNotFound) {
			continue
		}
		if err != nil {
			return tally{}, err
		}
		seen[v] = t
		all.add(t)
	}
	q.known = seen
	return all, nil
}

// heads yields the threads that may have questions to answer. One that waits out an outage has failed.
func (q *questions) heads(ctx context.Context) iter.Seq2[checkpoint.Thread, error] {
	return func(yield func(checkpoint.Thread, error) bool) {
		for _, query := range []checkpoint.Query{{Status: checkpoint.Paused, SkipAsleep: true}, {Status: checkpoint.Failed}} {
			for head, err := range q.saver.Threads(ctx, query) {
				if !yield(head, err) {
					return
				}
			}
		}
	}
}

// read returns the tally of one thread.
func (q *questions) read(ctx context.Context, head checkpoint.Thread) (tally, error) {
	archive := graph.Archive{Saver: q.saver}
	interrupts, err := archive.Interrupts(ctx, head.ID, 0)
	if err != nil || len(interrupts) == 0 {
		return tally{}, err
	}
	unfound := map[string]bool{}
	for _, in := range interrupts {
		unfound[in.ID] = true
	}
	t := tally{count: len(interrupts), oldest: head.Updated}
	for d, err := range archive.RecentDecisions(ctx, head.ID) {
		if err != nil {
			return tally{}, err
		}
		if unfound[d.ID] {
			t.oldest = cmp.Or(d.Asked, t.oldest) // The first release stored no such time.
			delete(unfound, d.ID)
		}
		if len(unfound) == 0 {
			break
		}
	}
	return t, nil
}
