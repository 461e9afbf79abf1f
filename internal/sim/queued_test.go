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

// queued is the client that calls the graph through a queue.
type queued struct {
	*driver
	queue *queue.Queue

	pending  []*request // those that the queue has stored, and that have yet to end
	rollback *request   // one that is to be rolled back, if it has not ended first
}

func (c *queued) open() {
	c.queue = must(queue.New(queue.Config{Graphs: map[string]*graph.Graph{"main": c.process.graph}}))
	time.Sleep(time.Microsecond) // Its first sweep is not to race with the driver.
}

// close shuts the queue down, and soon cancels what still runs.
func (c *queued) close() {
	grace := c.within(typicalRun)
	if c.process.dead() {
		grace = 0
	}
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	_ = c.queue.Shutdown(ctx) // Runs stay queued either way.
}

func (c *queued) waiting() bool { return len(c.pending) > 0 }

// idOf returns the id of a request's run.
func idOf(r *request) string {
	number, _, _ := strings.Cut(r.name, " ")
	return number
}

func (c *queued) send(r *request) {
	alone := !c.waiting()
	c.submit(r)
	if !c.healed && r.change == "" && c.chance(50) {
		time.Sleep(c.within(typicalRun))
		c.disturb(r, alone)
	}
	c.settle()
	c.collect(c.faults.disarm())
}

// retry makes a call as a careful user does: again after each storage fault,
// and to a new process if the old one is dead.
func (c *queued) retry(call func(context.Context) error) error {
	for {
		err := call(context.Background())
		if !c.process.dead() && !isStorageFault(err) {
			time.Sleep(time.Microsecond) // What the call set off is not to race with the driver.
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
		_, err := c.queue.Submit(ctx, queue.Request{Graph: "main", ID: idOf(r), Input: r.input, Options: r.options, IfBusy: r.ifBusy})
		return err
	})
	switch {
	case err != nil:
		c.ledger.conclude(r, err, nil)
	case !slices.Contains(c.pending, r):
		c.pending = append(c.pending, r)
	}
}

// disturb does something to a request that may still be at work. Alone says
// that the queue holds no other.
func (c *queued) disturb(r *request, alone bool) {
	if !slices.Contains(c.pending, r) {
		return
	}
	// The queue rolls back to the newest mark, if no other run comes between.
	mayRollBack := alone && len(c.marks) > 0
	switch n := c.IntN(10); {
	case n == 0:
		c.ledger.note("  it is submitted again")
		c.submit(r)
	case n == 1:
		c.ledger.note("  the process shuts down")
		c.restart()
	case n == 2:
		c.ledger.note("  it is cancelled")
		c.stop(r, (*queue.Queue).Cancel)
	case n == 3 && mayRollBack:
		c.ledger.note("  it is rolled back")
		c.rollback = r
		c.stop(r, (*queue.Queue).Rollback)
	case n < 6 && len(r.answers) > 0 && !r.invalid && !r.otherContext:
		c.contest(r)
	default:
		c.interject(r, mayRollBack)
	}
}

func (c *queued) stop(r *request, how func(*queue.Queue, context.Context, string, string) error) {
	r.stopped = true
	err := c.retry(func(ctx context.Context) error { return how(c.queue, ctx, thread, idOf(r)) })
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
func (c *queued) interject(r *request, mayRollBack bool) {
	next := c.newInput()
	next.ifBusy = pick(c.dice, queue.Enqueue, queue.Enqueue, queue.Reject, queue.Interrupt)
	if mayRollBack && next.options.Abandon && c.chance(30) {
		next.ifBusy = queue.Rollback
		c.rollback = r
	}
	if next.ifBusy == queue.Interrupt || next.ifBusy == queue.Rollback {
		for _, earlier := range c.pending {
			earlier.stopped = true
		}
	}
	c.ledger.note("  meanwhile %s, if busy: %s", next.name, next.ifBusy)
	c.submit(next)
}

// patience is how long a queue may take to come to rest.
const patience = time.Hour

// settle waits until the queue has nothing that it could execute.
func (c *queued) settle() {
	deadline := time.Now().Add(patience)
	for nap := 50 * time.Millisecond; time.Now().Before(deadline); nap += nap / 4 {
		time.Sleep(nap)
		c.revive()
		if c.atRest() {
			return
		}
	}
	c.ledger.fail("the queue does not finish its runs")
}

// atRest reports whether every run has ended, or is input behind a pause.
func (c *queued) atRest() bool {
	head, _ := c.storage.Thread(context.Background(), thread) // A missing thread is not paused.
	return !slices.ContainsFunc(c.pending, func(r *request) bool {
		run, err := c.queue.Run(context.Background(), thread, idOf(r))
		held := run.Waiting != nil && run.Waiting.Reason == queue.ForPause
		behindPause := held && r.starts && !r.options.Abandon && head.Status == checkpoint.Paused
		return err == nil && !run.Status.Ended() && !behindPause
	})
}

// collect concludes the requests that have ended.
func (c *queued) collect(struck []site) {
	// A storage fault is no reason for a queued run to fail.
	struck = slices.DeleteFunc(struck, func(at site) bool { return at != atCall })
	// Input waits behind a pause. Only failed or stopped work may get it refused.
	troubled := c.view.unfinished() && c.view.status != checkpoint.Paused
	var waiting, ended []*request
	errs := map[*request]error{}
	for _, r := range c.pending {
		run, err := c.queue.Run(context.Background(), thread, idOf(r))
		switch {
		case r == c.rollback && errors.Is(err, checkpoint.ErrNotFound):
			c.rolledBack(r)
		case err != nil:
			c.ledger.fail("%s was stored, and cannot be read: %v", r.name, err)
		case run.Status.Ended():
			ended = append(ended, r)
			errs[r] = c.follow(r)
			troubled = troubled || errs[r] != nil && !errors.Is(errs[r], graph.ErrUnfinished)
		default:
			c.ledger.count("request: waits behind a pause")
			waiting = append(waiting, r)
		}
	}
	for _, r := range ended {
		r.blocked = troubled && !r.options.Abandon
		c.ledger.conclude(r, errs[r], struck)
	}
	c.pending, c.rollback = waiting, nil
}

func (c *queued) rolledBack(r *request) {
	c.ledger.note("  %s is gone", r.name)
	next := c.pending[len(c.pending)-1]
	if next == r {
		c.forget(len(c.marks)-1, "")
		c.expectView(c.view, "a rollback")
	} else {
		c.forget(len(c.marks)-1, next.run.id)
	}
}

// follow returns the error of a run that has ended, and reads its events if it has all.
func (c *queued) follow(r *request) error {
	ctx := context.Background()
	if r.options.Events != 0 {
		_, err := c.queue.Wait(ctx, thread, idOf(r))
		return err
	}
	screens := map[int]*reader{} // by attempt
	for e, err := range c.queue.Stream(ctx, thread, idOf(r), queue.StreamOptions{}) {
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
