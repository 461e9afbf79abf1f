package sim

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// This file has a crowd's schedule, and its checks.

const (
	scheduleID    = "job"
	scheduledText = "It is time."
)

// newSchedule returns one that fires each minute for a while, on a user's thread or on new ones.
func (c *crowd) newSchedule() *queue.Schedule {
	s := &queue.Schedule{ID: scheduleID, Cron: "* * * * *", Until: c.clock.Add(8 * time.Minute).Truncate(time.Minute)}
	options := graph.Options{Thread: pick(c.dice, "", c.users[0].thread), Events: graph.EventInterrupt}
	s.Request = queue.Request{Graph: "main", Input: agent.Ask(scheduledText), Options: options}
	c.book.scheduleErrands = []errand{pick(c.dice, errands...)}
	c.ledger.note("a schedule fires on thread %q until %s, for %v", options.Thread, s.Until.Format(time.TimeOnly), c.book.scheduleErrands)
	return s
}

// setSchedule sets it as each process starts, which must not disturb it.
func (c *crowd) setSchedule(l *life) {
	for c.schedule != nil && time.Until(c.schedule.Until) > time.Second && l.nap(time.Millisecond) {
		_, err := l.queue.SetSchedule(context.Background(), *c.schedule)
		if err != nil && !isStorageFault(err) {
			c.ledger.fail("the schedule is refused: %v", err)
		}
		if !isStorageFault(err) {
			return
		}
	}
}

// checkNoOverlap checks that no other firing's thread waits while this one's begins.
func (l *life) checkNoOverlap(thread string) {
	for head, err := range l.storage.Threads(context.Background(), checkpoint.Query{Status: checkpoint.Paused}) {
		if must(head, err).ID != thread && strings.HasPrefix(head.ID, scheduleID) {
			l.ledger.fail("the schedule fires on %s, though %s is paused", thread, head.ID)
		}
	}
}

// A firing is a run that the schedule has started.
type firing struct {
	queue.Run
	time time.Time
}

func (c *crowd) checkSchedule(l *life, outcomes []*outcome) {
	s, err := l.queue.Schedule(context.Background(), scheduleID)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return // No life was long enough to set it.
	}
	var firings []firing
	for _, o := range outcomes {
		firings = append(firings, c.firingsOf(o)...)
	}
	slices.SortFunc(firings, func(a, b firing) int { return a.time.Compare(b.time) })
	for i, f := range firings {
		c.ledger.count("schedule: fires")
		if i > 0 && f.time.Sub(firings[i-1].time) > time.Minute {
			c.ledger.count("schedule: skips or misses a firing")
		}
		if f.time.After(c.schedule.Until) {
			c.ledger.fail("the schedule fires for %v, after its end", f.time)
		}
	}
	for _, life := range c.book.lives {
		c.checkMadeUp(life, firings)
	}
	last := s.Last
	if s.Skipped != nil {
		last = s.Skipped
	}
	if err != nil || s.Err != nil || !s.Next.IsZero() || last == nil || !last.Time.Equal(c.schedule.Until) {
		c.ledger.fail("the schedule has not come to its last firing, but to %+v: %v", last, errors.Join(err, s.Err))
	}
}

// firingsOf returns a thread's, and checks that each has written its message once.
func (c *crowd) firingsOf(o *outcome) (firings []firing) {
	mayBeMissing := 0
	for _, run := range o.runs {
		at, err := time.Parse("20060102T1504Z", strings.TrimPrefix(run.ID, scheduleID+"-"))
		if err != nil {
			continue
		}
		firings = append(firings, firing{run, at})
		if run.Err != nil {
			mayBeMissing++
		}
	}
	written := len(o.places(func(text string) bool { return text == scheduledText }))
	if written > len(firings) || written < len(firings)-mayBeMissing {
		c.ledger.fail("%s has the schedule's message %d times, after %d firings", o.ID, written, len(firings))
	}
	return firings
}

// checkMadeUp checks that a life makes up only the latest of the firings that were missed
// before it. It may also finish one that was cut off.
func (c *crowd) checkMadeUp(life span, firings []firing) {
	madeUp := 0
	for _, f := range firings {
		within := !f.Created.Before(life.from.Truncate(time.Microsecond)) && !f.Created.After(life.to)
		if within && life.from.Sub(f.time) > time.Minute && !f.time.Equal(c.schedule.Until) {
			madeUp++
		}
	}
	if madeUp > 1 {
		c.ledger.fail("the process that started at %v makes up %d old firings", life.from, madeUp)
	}
}
