package sim

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// This file waits for a queue to come to rest, and finds out how its runs have ended.

const (
	// patience is how long a queue may take to come to rest.
	patience = time.Hour

	// quiet is how far off all timers are when it has, so that none fires during the next move.
	quiet = time.Second

	// maxIdle is how long it may leave a thread that is due, if it meets no fault. That is
	// a little over one sweep, within which it finds what others have written.
	maxIdle = 20 * time.Second
)

func (c *queued) rest() {
	c.settle()
	c.collect(c.faults.disarm())
}

// settle waits until the queue has nothing that it could execute, now or soon.
func (c *queued) settle() {
	deadline := time.Now().Add(patience)
	idleSince := time.Now()
	for nap := 50 * time.Millisecond; time.Now().Before(deadline); nap += nap / 4 {
		time.Sleep(nap)
		c.revive()
		switch {
		case !c.idle():
			idleSince = time.Time{}
		case !c.due():
			return
		case idleSince.IsZero():
			idleSince = time.Now()
		case time.Since(idleSince) > maxIdle && !c.faults.haveStruck():
			c.ledger.fail("the thread is due, and the queue does not wake it")
			return
		}
	}
	c.ledger.fail("the queue does not finish its runs")
}

// idle reports whether every run has ended, is parked, or is input behind a pause.
func (c *queued) idle() bool {
	ctx := context.Background()
	head, _ := c.storage.Thread(ctx, thread) // A missing thread is not paused.
	asleep := false
	var held []string
	for run, err := range c.queue.Runs(ctx, queue.Query{Thread: thread, Open: true}) {
		switch {
		case err != nil || head.Status != checkpoint.Paused:
			return false
		case isParked(run):
			asleep = true
		case run.Waiting != nil && run.Waiting.Reason == queue.ForPause:
			held = append(held, run.ID)
		default:
			return false
		}
	}
	return asleep || !slices.ContainsFunc(c.pending, func(r *request) bool {
		return slices.Contains(held, r.id) && (!r.starts || r.options.Abandon)
	})
}

// due reports whether the queue has reason to wake the thread, now or soon.
func (c *queued) due() bool {
	for m, err := range c.storage.Due(context.Background()) {
		if time.Until(must(m, err).Due) <= quiet {
			return true
		}
	}
	if !c.plan.waits {
		return false
	}
	v := c.read()
	return v.status == checkpoint.Paused && c.stirsWithin(v, quiet)
}

func isParked(run queue.Run) bool {
	return run.Waiting != nil && (run.Waiting.Reason == queue.ForTime || run.Waiting.Reason == queue.ForSignal)
}

func (c *queued) parked(r *request) bool {
	run, err := c.queue.Run(context.Background(), thread, r.id)
	return err == nil && isParked(run)
}

// adoptWakers makes a request of each run that the queue has added to wake the thread.
func (c *queued) adoptWakers() {
	runs := c.queue.Runs(context.Background(), queue.Query{Thread: thread})
	for run, err := range runs {
		if strings.HasPrefix(must(run, err).ID, "#") || c.wakers[run.ID] {
			continue
		}
		c.wakers[run.ID] = true
		c.ledger.count("run added by the queue")
		r := c.newRequest("the queue's own run")
		r.id = run.ID
		r.queued = true
		r.stopped = c.interrupted || slices.ContainsFunc(c.pending, func(other *request) bool { return other.stopped })
		c.pending = append(c.pending, r)
	}
}

// collect concludes the requests that have ended.
func (c *queued) collect(struck []site) {
	c.adoptWakers()
	// A storage fault is no reason for a queued run to fail.
	struck = slices.DeleteFunc(struck, func(at site) bool { return at != atCall })
	// Input waits behind a pause. Only failed or stopped work may get it refused.
	troubled := c.view.unfinished() && c.view.status != checkpoint.Paused
	undone := c.onRollback.Swap(nil) == nil
	var waiting, ended []*request
	errs := map[*request]error{}
	for _, r := range c.pending {
		run, err := c.queue.Run(context.Background(), thread, r.id)
		switch {
		case r == c.rollback && errors.Is(err, checkpoint.ErrNotFound):
			c.rolledBack(r, undone)
		case err != nil:
			c.ledger.fail("%s was stored, and cannot be read: %v", r.name, err)
		case run.Status.Ended():
			ended = append(ended, r)
			errs[r] = c.follow(r)
			troubled = troubled || errs[r] != nil && !errors.Is(errs[r], graph.ErrUnfinished)
		case isParked(run):
			c.ledger.count("parked run")
			r.slept = true
			waiting = append(waiting, r)
		default:
			c.ledger.count("request: waits behind a pause")
			waiting = append(waiting, r)
		}
	}
	for _, r := range ended {
		r.blocked = troubled && r.starts && !r.options.Abandon
		c.ledger.conclude(r, errs[r], struck)
	}
	c.pending, c.rollback, c.interrupted = waiting, nil, false
}

// rolledBack records that a request's run is gone. Undone says that it had saved something.
func (c *queued) rolledBack(r *request, undone bool) {
	c.ledger.note("  %s is gone", r.name)
	c.marks = slices.DeleteFunc(c.marks, func(m mark) bool { return m.at.After(r.undoneTo.at) })
	if !undone {
		c.ledger.neverApplied(r)
	}
}

// follow returns the error of a run that has ended, and reads its events if it has all.
func (c *queued) follow(r *request) error {
	ctx := context.Background()
	snap, outcome := c.queue.Wait(ctx, thread, r.id)
	// A resume with no answers that a later sleep has passed continues whatever comes after.
	overBudget := errors.Is(outcome, graph.ErrBudget) && !r.starts && len(r.answers) == 0
	if c.wakers[r.id] || overBudget {
		r.run = c.runAt(snap)
	}
	if r.options.Events != 0 || c.wakers[r.id] {
		return outcome
	}
	screens := map[int]*reader{} // by attempt
	for e, err := range c.queue.Stream(ctx, thread, r.id, queue.StreamOptions{}) {
		if err != nil {
			return err
		}
		if screens[e.Attempt] == nil {
			screens[e.Attempt] = &reader{c.ledger, map[string]string{}}
		}
		screens[e.Attempt].read(&e.Event)
	}
	return nil
}

// runAt returns the run that a snapshot belongs to, or that the thread does if it is nil.
func (c *queued) runAt(snap *graph.Snapshot) *run {
	v := c.read()
	if snap != nil {
		v = &view{inputs: inputs.Get(snap)}
	}
	return c.ledger.runs[v.latest()]
}
