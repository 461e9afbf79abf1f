package sim

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// queued is the client that calls the graph through a queue.
type queued struct {
	*driver
	queue *queue.Queue

	pending  []*request // those that the queue has stored, and that have yet to end
	rollback *request   // one that is to be rolled back, if it has not ended first

	wakers      map[string]bool // the ids of the runs that the queue has added by itself
	interrupted bool            // This move has sent input that stops all runs before it.
}

func (c *queued) open() {
	c.queue = must(queue.New(queue.Config{Graphs: map[string]*graph.Graph{"main": c.process.graph}}))
	time.Sleep(time.Microsecond) // Its first sweep is not to race with the driver.
}

// close shuts the queue down, and soon cancels what still runs.
func (c *queued) close() {
	c.ledger.stopping()
	grace := c.within(typicalRun)
	if c.process.dead() {
		grace = 0
	}
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	_ = c.queue.Shutdown(ctx) // Runs stay queued either way.
}

func (c *queued) waiting() bool { return len(c.pending) > 0 }

func (c *queued) signal(d graph.Delivery) error {
	return c.queue.Signal(context.Background(), thread, d)
}

// wake does nothing, since a queue needs no asking.
func (*queued) wake() {}

func (c *queued) moves(add func(int, bool, func())) {
	add(16, c.view.sleeps() && c.waiting(), c.stopParked)
}

// stopParked cancels or rolls back the run that a sleeping thread belongs to.
func (c *queued) stopParked() {
	i := slices.IndexFunc(c.pending, c.parked)
	if i < 0 {
		return
	}
	r := c.pending[i]
	c.armFaults()
	if r.undoneTo != nil && len(c.pending) == 1 && c.chance(60) {
		c.ledger.note("%s is rolled back in its sleep", r.name)
		c.ledger.count("parked run: rolled back")
		c.expectRollback(r, "")
		c.stop(r, (*queue.Queue).Rollback)
		return
	}
	c.ledger.note("%s is cancelled in its sleep", r.name)
	c.ledger.count("parked run: cancelled")
	c.stop(r, (*queue.Queue).Cancel)
}

// expectRollback has the ledger told as soon as a request's work is undone, since
// the thread may then wake at once. The given input may follow.
func (c *queued) expectRollback(r *request, next string) {
	c.rollback = r
	c.onRollback.Store(new(func() {
		c.ledger.note("  its work is undone")
		c.ledger.rolledBack(*r.undoneTo, next)
		c.expectView(r.undoneTo.view, "a rollback")
	}))
}

func (c *queued) send(r *request) {
	// The queue rolls back to the newest mark, if no other run comes between.
	for _, earlier := range c.pending {
		if !c.parked(earlier) { // It may be waiting behind a pause that r ends.
			earlier.undoneTo = nil
		}
	}
	if !c.waiting() && len(c.marks) > 0 && r.downtime == 0 && !c.stirsWithin(c.view, time.Second) {
		r.undoneTo = new(c.marks[len(c.marks)-1])
	}
	c.submit(r)
	switch {
	case r.downtime > 0:
		c.restartAfter(r.downtime)
	case !c.healed && r.change == "" && c.chance(50):
		time.Sleep(c.within(typicalRun))
		c.disturb(r)
	}
	c.rest()
}

// retry makes a call as a careful user does: again after each storage fault,
// and to a new process if the old one is dead.
func (c *queued) retry(call func(context.Context) error) error {
	for {
		err := call(context.Background())
		time.Sleep(time.Microsecond) // What the call set off, which may be a kill, is not to race with the driver.
		if !c.process.dead() && !isStorageFault(err) {
			return err
		}
		time.Sleep(time.Millisecond)
		c.revive()
	}
}

func (c *queued) revive() {
	if c.process.dead() {
		c.restart()
	}
}

func (c *queued) submit(r *request) {
	r.queued = true
	if c.chance(75) {
		r.options.Events = graph.EventInterrupt // Recording all of them is slow.
	}
	err := c.retry(func(ctx context.Context) error {
		r.delivered()
		_, err := c.queue.Submit(ctx, queue.Request{Graph: "main", ID: r.id, Input: r.input, Options: r.options, IfBusy: r.ifBusy})
		return err
	})
	switch {
	case err != nil:
		c.ledger.conclude(r, err, nil)
	case !slices.Contains(c.pending, r):
		r.mayBeLate = false // The queue has found it in time.
		c.pending = append(c.pending, r)
	}
}

// disturb does something to a request that may still be at work.
func (c *queued) disturb(r *request) {
	if !slices.Contains(c.pending, r) {
		return
	}
	switch n := c.IntN(10); {
	case c.plan.waits && c.view.Snapshot != nil && c.chance(30):
		c.deliver(c.chooseSignal())
	case n == 0:
		c.ledger.note("  it is submitted again")
		c.submit(r)
	case n == 1:
		c.ledger.note("  the process shuts down")
		c.restart()
	case n == 2:
		c.ledger.note("  it is cancelled")
		c.stop(r, (*queue.Queue).Cancel)
	case n == 3 && r.undoneTo != nil:
		c.ledger.note("  it is rolled back")
		c.expectRollback(r, "")
		c.stop(r, (*queue.Queue).Rollback)
	case n < 6 && len(r.answers) > 0 && !r.invalid && !r.otherContext:
		c.contest(r)
	default:
		c.interject(r)
	}
}

func (c *queued) stop(r *request, how func(*queue.Queue, context.Context, string, string) error) {
	c.ledger.stopping()
	r.stopped = true
	for _, other := range c.pending { // Runs that share their work end together.
		other.stopped = other.stopped || other.slept || r.slept && !other.starts
	}
	err := c.retry(func(ctx context.Context) error { return how(c.queue, ctx, thread, r.id) })
	if err != nil && (c.rollback != r || !errors.Is(err, checkpoint.ErrNotFound)) {
		c.ledger.fail("%s cannot be stopped: %v", r.name, err)
	}
}

// contest sends a second answer to a question that a request answers.
func (c *queued) contest(r *request) {
	rival := c.answer(r.answers[0].question)
	rival.invalid = true
	c.ledger.note("  meanwhile %s", rival.name)
	c.submit(rival)
}

// interject sends new input while a request is at work.
func (c *queued) interject(r *request) {
	next := c.newInput()
	next.ifBusy = pick(c.dice, queue.Enqueue, queue.Enqueue, queue.Reject, queue.Interrupt)
	// After a brief wait, the run at work may be one that the queue has added.
	if r.undoneTo != nil && !c.plan.brief && next.options.Abandon && c.chance(30) {
		next.ifBusy = queue.Rollback
		c.expectRollback(r, next.run.id)
	}
	if next.ifBusy == queue.Interrupt || next.ifBusy == queue.Rollback {
		c.ledger.stopping()
		c.interrupted = true
		for _, earlier := range c.pending {
			earlier.stopped = true
		}
	}
	c.ledger.note("  meanwhile %s, if busy: %s", next.name, next.ifBusy)
	c.submit(next)
}
