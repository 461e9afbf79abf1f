package queue

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/backoff"
)

// A clock fires one kind of message as each comes due. It follows the saver's index
// and holds only the next time, so it costs the same however many threads wait.
//
// Firing is one transaction that drops or postpones the message, so it does no harm
// if several processes try.
type clock struct {
	q    *Queue
	name string

	// takes picks the clock's messages by their keys, and fire acts on one that is due.
	takes func(key string) bool
	fire  func(context.Context, checkpoint.Message) error

	mu     sync.Mutex
	posted time.Time     // posted is the earliest due time that has been stored since the last look began.
	nudged chan struct{} // nudged is signalled when posted changes.
}

// startClocks starts those of a queue whose saver has an inbox. Notices have their own,
// so that a slow hook holds up no timer.
func (q *Queue) startClocks() {
	isTimer := func(key string) bool { return !isNotice(key) }
	q.clocks = []*clock{{name: "timers", takes: isTimer, fire: q.fire}}
	if q.config.Notify != nil {
		q.clocks = append(q.clocks, &clock{name: "notices", takes: isNotice, fire: q.fireNotice})
	}
	for _, c := range q.clocks {
		c.q = q
		c.nudged = make(chan struct{}, 1)
	}
	for _, c := range q.clocks {
		q.work.Go(func() { c.run(q.drain) })
	}
}

// expect tells the clocks of messages that this process has just stored. They find
// those of other processes within one [Config.Sweep].
func (q *Queue) expect(messages ...checkpoint.Message) {
	for _, m := range messages {
		for _, c := range q.clocks {
			if !m.Due.IsZero() && c.takes(m.Key) {
				c.nudge(m.Due)
			}
		}
	}
}

func (c *clock) nudge(due time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.posted.IsZero() && c.posted.Before(due) {
		return
	}
	c.posted = due
	select {
	case c.nudged <- struct{}{}:
	default:
	}
}

// takePosted returns the earliest time of the nudges since it was last called.
func (c *clock) takePosted() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	posted := c.posted
	c.posted = time.Time{}
	return posted
}

// run fires messages until ctx ends.
func (c *clock) run(ctx context.Context) {
	retry := backoff.Policy{Initial: 100 * time.Millisecond, Max: c.q.config.Sweep}
	for failures := 0; ctx.Err() == nil; {
		wait := c.q.config.Sweep
		var next time.Time
		err := guard(func() (err error) {
			next, err = c.fireDue(ctx)
			return err
		})
		if err != nil && ctx.Err() == nil {
			failures++
			wait = retry.Delay(failures)
			c.q.log(slog.LevelWarn, "some "+c.name+" could not be fired, and will be tried again", "error", err)
		} else {
			failures = 0
		}
		if !next.IsZero() {
			wait = min(wait, time.Until(next))
		}
		c.sleep(ctx, wait)
	}
}

// sleep waits for the given time, or for an earlier one that a nudge brings.
func (c *clock) sleep(ctx context.Context, wait time.Duration) {
	end := time.Now().Add(wait)
	timer := time.NewTimer(wait)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			return
		case <-ctx.Done():
			return
		case <-c.nudged:
		}
		posted := c.takePosted()
		if !posted.IsZero() && time.Until(posted) < time.Until(end) {
			end = time.Now().Add(time.Until(posted))
			timer.Reset(time.Until(end))
		}
	}
}

// firedTogether is how many messages are fired at once, so that they share commits.
const firedTogether = 256

// turnRetry is how soon a clock looks again while another process is firing.
const turnRetry = 250 * time.Millisecond

// fireDue fires the messages that are due, and returns when to look again, or the zero
// time. One that fails does not keep it from the others.
func (c *clock) fireDue(ctx context.Context) (next time.Time, last error) {
	takeTurn := sync.OnceValues(func() (release func(), taken bool) { return c.claimTurn(ctx) })
	release := func() {}
	var group errgroup.Group
	group.SetLimit(firedTogether)
	defer func() {
		if err := group.Wait(); err != nil {
			last = err
		}
		release()
	}()

	for m, err := range c.q.inbox.Due(ctx) {
		switch {
		case err != nil:
			last = err
			continue
		case m.Due.After(time.Now()):
			return m.Due, last
		case !c.takes(m.Key):
			continue
		}
		var taken bool
		release, taken = takeTurn()
		if taken {
			return time.Now().Add(turnRetry), last
		}
		group.Go(func() error { return guard(func() error { return c.fireOrReplace(ctx, m) }) })
	}
	return time.Time{}, last
}

// claimTurn saves the queues on one database from all firing the same messages. As
// with sweeps, a process that hangs spoils only the round that it holds.
func (c *clock) claimTurn(ctx context.Context) (release func(), taken bool) {
	if _, isLocal := c.q.config.Executor.(*local); isLocal {
		return func() {}, false
	}
	round, _ := c.q.round(time.Now())
	return c.q.claimRound(ctx, round+"-"+c.name)
}
