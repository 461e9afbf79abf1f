package sim

import (
	"context"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
)

// direct is the client that calls the graph itself.
type direct struct{ *driver }

// typicalRun is about how long a request works, and so when to disturb it.
const typicalRun = 5 * longestWait

func (*direct) open()         {}
func (*direct) close()        {}
func (*direct) waiting() bool { return false }

func (c *direct) send(r *request) {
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
	c.ledger.conclude(r, err, c.faults.disarm())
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
