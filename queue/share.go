package queue

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/backoff"
)

// This file lets the queues on one database share their sweeps. The clock is
// divided into rounds of Config.Sweep, and each round has a name. Every queue tries
// once to claim that name, as if it were a thread's, and the one that gets the claim
// sweeps. Nothing is written under the name, so no such thread ever exists.
//
// No one is the sweeper for more than a round, so no one has to be found dead. A
// process that dies, freezes or hangs spoils only the round that it holds. One whose
// clock is wrong is in another round than the rest, and so keeps none from them.
//
// Safety does not rest on any of this, since sweeps may overlap.

// shareSweeps sweeps in each round that no other queue has claimed, until ctx ends.
func (q *Queue) shareSweeps(ctx context.Context) {
	failed := false
	for ctx.Err() == nil {
		q.refusals.expire()
		name, end := q.round(time.Now())
		release, taken := q.claimRound(ctx, name)
		if !taken {
			failed = q.sweep(ctx)
		}
		_ = backoff.Sleep(ctx, time.Until(end)) // The loop notices a drain.
		release()
		_ = backoff.Sleep(ctx, q.claimDelay(failed))
	}
}

// roundNames is how many names the rounds share. A process that is killed may leave
// its claim in the database, and that goes when the name is next used.
const roundNames = 1024

// round returns the name and the end of the round that includes the given time.
//
// Names follow no cycle, or clocks that were a whole cycle apart would always
// compete. They depend on the settings, so that a queue leaves its sweeps only to
// those that would do the same. The NUL keeps them apart from threads' ids.
func (q *Queue) round(now time.Time) (name string, end time.Time) {
	start := now.Truncate(q.config.Sweep)
	settings := rand.NewPCG(uint64(q.config.Sweep), uint64(q.config.Retention)).Uint64()
	hash := rand.NewPCG(settings, uint64(start.UnixNano())).Uint64()
	left := q.config.Sweep - now.Sub(start)
	return fmt.Sprint("\x00sweep-", hash%roundNames), now.Add(left) // Unlike start, now has a monotonic reading.
}

// claimRound reports whether another queue has taken a round. If the saver cannot
// say, it is better that all sweep than that none does.
func (q *Queue) claimRound(ctx context.Context, name string) (release func(), taken bool) {
	var claim checkpoint.Claim
	err := guard(func() (err error) {
		claim, err = q.saver.Claim(ctx, name, checkpoint.Token{})
		return err
	})
	if err != nil {
		return func() {}, errors.Is(err, checkpoint.ErrClaimed)
	}
	return func() {
		// A claim that cannot be released frees itself with its connection.
		_ = guard(func() error { return claim.Release(ctx) })
	}, false
}

// claimDelay returns how far into a round a queue tries to claim it. One whose last
// sweep failed lets the others go first, since it may be alone in having lost its
// executor. Among equals, chance decides.
func (q *Queue) claimDelay(failed bool) time.Duration {
	part := rand.Float64() / 4
	if failed {
		part = (1 + rand.Float64()) / 2
	}
	return time.Duration(part * float64(q.config.Sweep))
}
