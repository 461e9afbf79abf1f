package sim

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// A driver plays the people around a thread. Each of its moves starts with the
// thread at rest, and ends when it is at rest again.
type driver struct {
	*world
	dice
	process *process
	client  client
	code    code // of the next process

	view     *view
	marks    []mark // where the thread could be rolled back to, oldest first
	requests int

	// upgradedRuns counts a run once for each upgrade that makes it store its channels again.
	upgradedRuns int

	healed bool // There are no more faults, and people are helpful.
}

// A client is a way to call the graph.
type client interface {
	// open and close are called as each process starts and ends.
	open()
	close()

	// send delivers a request, waits until the thread is at rest, and has the
	// ledger conclude the requests that have ended.
	send(r *request)

	// signal sends one, once.
	signal(graph.Delivery) error

	// wake has a thread continued whose time or signal has come.
	wake()

	// rest ends each move. It waits for whatever the move has set going.
	rest()

	// moves adds those that only this client has.
	moves(add func(weight int, possible bool, move func()))

	// waiting reports whether some input has yet to run.
	waiting() bool
}

// maxHealingMoves is far more than any plan needs to end.
const maxHealingMoves = 200

func newDriver(seed uint64, l *ledger) *driver {
	w := &world{seed: seed, plan: generate(seed), storage: new(checkpoint.Memory), ledger: l}
	d := &driver{world: w, dice: newDice(seed, "driver"), view: new(view)}
	client := "direct"
	d.client = &direct{d}
	if d.chance(40) {
		client = "queued"
		d.client = &queued{driver: d, wakers: map[string]bool{}}
	}
	l.note("seed %d, %s: %v", seed, client, w.plan)
	l.count("client: " + client)
	return d
}

// drive plays a history: some moves with faults, and then as many without as
// the thread needs to end.
func (d *driver) drive() {
	d.process = d.start(d.code)
	d.client.open()
	defer d.client.close()
	moves := d.between(2, 10)
	if d.plan.waits {
		moves += 5 // Waits take moves of their own.
	}
	for range moves {
		d.play(d.anyMove)
	}
	d.healed = true
	d.ledger.note("all faults are healed")
	for n := 0; !d.ended() && !d.ledger.failed(); n++ {
		if n == maxHealingMoves {
			d.ledger.fail("the thread does not end")
		}
		d.play(d.helpfulMove)
	}
	d.audit()
}

func (d *driver) ended() bool {
	return d.view.Snapshot != nil && d.view.status == checkpoint.Done && !d.client.waiting()
}

// play makes a move, and inspects the thread after it.
func (d *driver) play(move func()) {
	if d.ledger.failed() {
		return
	}
	d.move.Add(1)
	time.Sleep(time.Millisecond)
	move()
	d.client.rest()
	d.look()
	if d.process.dead() {
		d.restart()
	}
	d.ledger.inspect(d.view, d.plan)
	d.ledger.checkInbox(d.storage)
	if d.view.sleeps() {
		d.checkUnclaimed()
	} else if d.view.status == checkpoint.Paused && len(d.view.interrupts) == 0 {
		d.ledger.atBreakpoint(d.nextWork())
	}
	d.mark()
}

// anyMove makes one of the moves that are possible now, chosen by weight.
func (d *driver) anyMove() {
	if d.view.Snapshot == nil {
		d.helpfulMove()
		return
	}
	var moves []func()
	add := func(weight int, possible bool, move func()) {
		if possible {
			moves = append(moves, slices.Repeat([]func(){move}, weight)...)
		}
	}
	asks := d.view.status == checkpoint.Paused && len(d.view.interrupts) > 0
	add(24, true, d.helpfulMove)
	add(4, true, func() { d.send(d.newInput()) })
	add(4, len(d.ledger.questions) > 0, func() { d.send(d.invalidAnswer()) })
	add(2, d.view.unfinished() && d.view.Run.Context != nil, func() { d.send(d.resumeAsAnother()) })
	add(4, true, d.prune)
	add(2, true, d.copy)
	add(3, true, d.rollBack)
	add(6, d.marks[0].pruned, d.rollBack)
	add(6, d.ledger.hasTakenSignal(), d.rollBack)
	add(3, true, d.deploy)
	add(6, d.view.status == checkpoint.Running || d.view.status == checkpoint.Stopped, d.deploy)
	add(6, true, d.upgrade)
	add(6, asks, d.deployBreakingChange)
	add(4, d.plan.waits, d.signal)
	add(8, len(d.view.awaitedSignals()) > 0, d.signal)
	add(12, time.Until(d.view.due()) > 0, d.passTime)
	add(24, d.nextToExpire() != nil, d.dieWhilePaying)
	add(4, d.view.sleeps(), func() { d.send(d.resume()) })
	add(16, d.nextToExpire() != nil, d.answerAtTheLastMoment)
	add(24, d.nextToExpire() != nil, d.answerWhileDown)
	d.client.moves(add)
	pick(d.dice, moves...)()
}

// helpfulMove does what the thread needs next.
func (d *driver) helpfulMove() {
	switch {
	case d.nextToExpire() != nil && d.nextToExpire().Starts > 0 && d.chance(60):
		d.passTime() // No one dares to decide about what is in doubt.
	case d.view.sleeps():
		d.endAWait()
	case d.view.unfinished() || d.view.Snapshot != nil && d.view.status != checkpoint.Done:
		d.send(d.resume())
	default:
		d.send(d.newInput())
	}
}

// send sends a request, under faults unless they are healed.
func (d *driver) send(r *request) {
	d.ledger.note("%s", r.name)
	d.armFaults()
	if !d.healed && d.chance(15) {
		edit := time.AfterFunc(d.within(typicalRun), d.ledger.editShared)
		defer edit.Stop()
	}
	d.client.send(r)
}

func (d *driver) armFaults() {
	var armed []*fault
	for range pick(d.dice, 0, 1, 1, 1, 2) {
		if !d.healed {
			armed = append(armed, randomFault(d.dice))
		}
	}
	d.faults.arm(armed...)
}

// restart ends the process, and starts another with the driver's code.
func (d *driver) restart() { d.restartAfter(0) }

func (d *driver) restartAfter(downtime time.Duration) {
	d.client.close()
	time.Sleep(downtime)
	d.process = d.start(d.code)
	d.client.open()
}

func (d *driver) look() { d.view = d.read() }

// read reads the thread from the storage itself, past any fault.
func (w *world) read() *view {
	snap, err := graph.Archive{Saver: w.storage}.State(context.Background(), graph.Options{Thread: thread})
	if err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
		w.ledger.fail("the thread cannot be read: %v", err)
	}
	if err != nil {
		return &view{status: checkpoint.Done}
	}
	v := &view{Snapshot: snap, status: snap.Status, inputs: inputs.Get(snap), trail: w.ledger.layout.receipts(snap), interrupts: snap.Interrupts, waits: snap.Waits}
	if i := slices.IndexFunc(v.trail, func(item string) bool { return receiptIn(item) != item }); i >= 0 {
		w.ledger.fail("the trail has %q", v.trail[i])
		v.trail = nil
	}
	return v
}

// nextWork returns the work of the outermost graph's next step.
func (d *driver) nextWork() (ids []string) {
	if d.plan.flow != nil {
		for _, node := range d.view.Next() {
			ids = append(ids, d.view.latest()+":"+original(node))
		}
		return ids
	}
	messages := state.Messages.Get(d.view)
	for _, c := range messages[len(messages)-1].Calls() {
		ids = append(ids, d.call(c.ID).work())
	}
	return ids
}

// audit makes the checks that need the whole history.
func (d *driver) audit() {
	payload := 0
	for _, c := range d.calls.Range {
		payload += c.(*toolCall).size
	}
	d.ledger.checkStorage(d.storage, d.requests+d.upgradedRuns+d.plan.flow.subgraphs(), payload)
	d.checkOlderBuild()
	d.ledger.checkDecisions(graph.Archive{Saver: d.storage})
}
