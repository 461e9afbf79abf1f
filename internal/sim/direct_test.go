package sim

import (
	"context"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// direct is the client that calls the graph itself.
type direct struct{ *driver }

// typicalRun is about how long a request works, and so when to disturb it.
const typicalRun = 5 * longestWait

func (*direct) open()         {}
func (*direct) close()        {}
func (*direct) waiting() bool { return false }

func (c *direct) rest() { c.faults.disarm() }

func (c *direct) signal(d graph.Delivery) error {
	return c.process.graph.Signal(context.Background(), thread, d)
}

func (c *direct) moves(add func(int, bool, func())) {
	add(3, c.view.status == checkpoint.Paused, c.wake)
}

func (c *direct) wake() {
	r := c.answer()
	if !c.view.sleeps() || c.chance(50) {
		r.input = graph.Wake()
		r.name += ", only to wake"
	}
	c.driver.send(r)
}

func (c *direct) send(r *request) {
	r.delivered()
	if !c.healed && c.plan.waits && c.view.Snapshot != nil && c.chance(30) {
		timer := c.signalLater()
		defer timer.Stop()
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if !c.healed && c.chance(15) {
		timer := c.stopLater(r, cancel)
		defer timer.Stop()
	}
	var err error
	if c.chance(30) {
		err = c.stream(ctx, r)
	} else {
		_, err = c.process.graph.Invoke(ctx, r.input, r.options)
	}
	if c.process.dead() {
		err = errKilled // No one hears what a dead process returns.
	}
	struck := c.faults.disarm()
	if len(struck) > 0 && c.process.dead() {
		struck = append(struck, atWrite) // Wherever the kill came, it has cut the request off.
	}
	c.ledger.conclude(r, err, struck)
}

// signalLater arranges for a signal to be sent while a request is at work.
func (c *direct) signalLater() *time.Timer {
	s := c.chooseSignal()
	c.requests++
	p := c.process
	return time.AfterFunc(c.within(typicalRun), func() {
		p.ledger.note("  meanwhile signal %s %s, with the id %q", s.name, s.value, s.id)
		p.signalled(s, p.graph.Signal(context.Background(), thread, s.delivery()))
	})
}

// stopLater arranges for a request to be cancelled or drained.
func (c *direct) stopLater(r *request, cancel func()) *time.Timer {
	r.stopped = true
	how, stop := "cancelled", cancel
	if c.chance(30) {
		drain := make(chan struct{})
		r.options.Drain = drain
		how, stop = "drained", func() { close(drain) }
	}
	return time.AfterFunc(c.within(typicalRun), func() {
		c.ledger.note("  it is %s", how)
		c.ledger.stopping()
		stop()
	})
}

func (c *direct) stream(ctx context.Context, r *request) (err error) {
	screen := reader{c.ledger, map[string]string{}}
	var e graph.Event
	for e, err = range c.process.graph.Stream(ctx, r.input, r.options) {
		screen.read(&e)
	}
	return err
}
