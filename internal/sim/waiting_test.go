package sim

import (
	"context"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// This file has the moves that send signals and let time pass.

// sleeps reports whether the thread is paused for nothing but times and signals.
func (v *view) sleeps() bool {
	return v.status == checkpoint.Paused && len(v.interrupts) == 0 && len(v.waits) > 0
}

// due returns when the thread next has something to do by itself, or the zero time.
func (v *view) due() time.Time {
	if v.Snapshot == nil {
		return time.Time{}
	}
	return v.Due()
}

// stirsWithin reports whether some wait of a thread could end in so much time.
func (d *driver) stirsWithin(v *view, limit time.Duration) bool {
	return !v.due().IsZero() && time.Until(v.due()) <= limit || d.ledger.hasSignalFor(v.waits)
}

// awaitedSignals returns the name of each signal that a task waits for.
func (v *view) awaitedSignals() (names []string) {
	for _, w := range v.waits {
		if w.Kind == graph.WaitSignal {
			names = append(names, w.Key)
		}
	}
	return names
}

// endAWait brings about what a sleeping thread waits for.
func (d *driver) endAWait() {
	switch {
	case d.stirsWithin(d.view, 0):
		d.client.wake()
	case d.view.due().IsZero() || len(d.view.awaitedSignals()) > 0 && d.chance(50):
		d.signal()
	default:
		d.passTime()
	}
}

// passTime waits until the thread is due.
func (d *driver) passTime() {
	d.ledger.note("time passes")
	d.armFaults()
	time.Sleep(time.Until(d.view.due()))
}

// signal sends one, under faults unless they are healed.
func (d *driver) signal() {
	d.armFaults()
	d.deliver(d.chooseSignal())
}

// chooseSignal returns a new signal, or sometimes one that has been sent under an id.
func (d *driver) chooseSignal() *signal {
	repeatable := d.ledger.repeatableSignals()
	if !d.healed && len(repeatable) > 0 && d.chance(25) {
		d.ledger.count("signal: sent twice under an id")
		return pick(d.dice, repeatable...)
	}
	names := d.view.awaitedSignals()
	if len(names) == 0 || !d.healed && d.chance(20) {
		names = signalNames
	}
	return d.ledger.addSignal(pick(d.dice, names...), d.chance(70))
}

// deliver sends a signal. If that has an id, it does so again after each fault.
func (d *driver) deliver(s *signal) {
	d.requests++
	d.ledger.note("signal %s %s, with the id %q", s.name, s.value, s.id)
	for {
		err := d.client.signal(s.delivery())
		d.signalled(s, err)
		time.Sleep(time.Microsecond) // What the signal set off is not to race with the driver.
		if d.process.dead() {
			d.restart()
		}
		if s.id == "" || !isStorageFault(err) {
			return
		}
	}
}

// signalled checks what the sender of a signal is told.
func (w *world) signalled(s *signal, err error) {
	switch {
	case err == nil:
		w.ledger.acknowledged(s)
	case !isStorageFault(err):
		w.ledger.fail("signal %s is refused: %v", s.value, err)
	}
}

// nextToExpire returns the question whose deadline is the next thing due, or nil.
func (d *driver) nextToExpire() *question {
	for _, in := range d.view.interrupts {
		if in.Deadline.Equal(d.view.due()) && time.Until(in.Deadline) > typicalRun {
			return d.ledger.question(in.ID)
		}
	}
	return nil
}

// answerAtTheLastMoment sends an answer that races with its deadline.
func (d *driver) answerAtTheLastMoment() {
	q := d.nextToExpire()
	d.ledger.note("time passes until just before a deadline")
	time.Sleep(time.Until(q.Deadline) - d.within(pick(d.dice, time.Microsecond, typicalRun)))
	d.send(d.answer(q))
}

// answerWhileDown sends an answer, in time or not, while nothing executes. The
// program is back only after the deadline.
func (d *driver) answerWhileDown() {
	q := d.nextToExpire()
	d.ledger.note("the program stops until after a deadline")
	d.client.close()
	if d.chance(35) {
		time.Sleep(time.Until(q.Deadline))
	}
	r := d.answer(q)
	r.downtime = time.Until(q.Deadline) + d.within(time.Minute)
	d.send(r)
}

// dieWhilePaying answers a question that has a deadline, and kills the process if it pays.
// The next question is then in doubt, and has a deadline too.
func (d *driver) dieWhilePaying() {
	r := d.answer(d.nextToExpire())
	d.ledger.note("%s", r.name)
	d.faults.arm(&fault{killAfter, atPayment, 0, 1})
	d.client.send(r)
}

// checkUnclaimed checks that a thread which waits holds no claim.
func (d *driver) checkUnclaimed() {
	held, err := d.storage.Claim(context.Background(), thread, checkpoint.Token{})
	if err == nil {
		err = held.Release(context.Background())
	}
	if err != nil {
		d.ledger.fail("the thread waits, and cannot be claimed: %v", err)
	}
}
