package sim

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// This file has the moves of the thread's operator.

// A mark is a thread at rest, as it once was.
type mark struct {
	head   checkpoint.Thread
	view   *view
	at     time.Time
	pruned bool // The thread has been pruned since.
}

func (d *driver) mark() {
	head, err := d.storage.Thread(context.Background(), thread)
	if err == nil {
		d.marks = append(d.marks, mark{head: head, view: d.view, at: time.Now()})
	}
}

// tidy calls the archive under faults, and again for as long as they strike.
func (d *driver) tidy(call func(context.Context, graph.Archive) error) error {
	d.armFaults()
	defer d.faults.disarm()
	for p := d.process; ; {
		err := call(context.Background(), graph.Archive{Saver: p.saver})
		if !isStorageFault(err) {
			return err
		}
		if p.dead() {
			p = d.start(d.code) // It has no queue, which might wake the thread between two tries.
		}
	}
}

// prune must change nothing that the thread shows.
func (d *driver) prune() {
	keep := pick(d.dice, 1, 1, 2, 4)
	d.ledger.note("prune, keeping %d", keep)
	d.ledger.count("operator: prune")
	err := d.tidy(func(ctx context.Context, a graph.Archive) error { return a.Prune(ctx, thread, keep) })
	if err != nil {
		d.ledger.fail("pruning fails: %v", err)
	}
	for i := range d.marks {
		d.marks[i].pruned = true
	}
	d.expectView(d.view, "pruning")
}

// copy must make a thread with the same inputs and nothing to do, or else none at
// all, and must leave the original as it is.
func (d *driver) copy() {
	const copied = "copy"
	d.ledger.note("copy the thread")
	d.ledger.count("operator: copy")
	check := func() {
		snap, err := graph.Archive{Saver: d.storage}.State(context.Background(), graph.Options{Thread: copied})
		if err == nil && (snap.Status != checkpoint.Done || len(snap.Tasks) > 0 || !slices.Equal(inputs.Get(snap), d.view.inputs)) {
			d.ledger.fail("the copy is %s, with inputs %v and %d tasks", snap.Status, inputs.Get(snap), len(snap.Tasks))
		}
	}
	err := d.tidy(func(ctx context.Context, a graph.Archive) error {
		defer check()
		return a.Saver.(*saver).process.graph.Copy(ctx, thread, copied, nil)
	})
	if err != nil && !errors.Is(err, checkpoint.ErrExists) { // The reply to its write may have been lost.
		d.ledger.fail("copying fails: %v", err)
	}
	if err := (graph.Archive{Saver: d.storage}).Delete(context.Background(), copied); err != nil {
		d.ledger.fail("the copy cannot be deleted: %v", err)
	}
	d.expectView(d.view, "copying")
}

// rollBack must restore a mark, or else be refused because of a prune.
func (d *driver) rollBack() {
	i := d.IntN(len(d.marks))
	to := d.marks[i]
	if d.client.waiting() {
		return // The input that waits would start on the way.
	}
	d.ledger.note("roll back to where the thread was %s, %d moves ago", to.view.status, len(d.marks)-1-i)
	err := d.tidy(func(ctx context.Context, a graph.Archive) error { return a.Rollback(ctx, to.head, nil) })
	switch {
	case err == nil:
		d.ledger.count("operator: rollback")
		d.ledger.rolledBack(to, "")
		d.marks = d.marks[:i+1]
		d.expectView(to.view, "a rollback")
		d.view = to.view
	case errors.Is(err, checkpoint.ErrNotFound) && to.pruned:
		d.ledger.note("  it is refused")
		d.ledger.count("operator: refused rollback")
		d.expectView(d.view, "a refused rollback")
	default:
		d.ledger.fail("a rollback fails: %v", err)
	}
}

func (w *world) expectView(want *view, after string) {
	if got := w.read(); !got.same(want) {
		w.ledger.fail("after %s the thread is %s with %v, %v and %d questions, and should be %s with %v, %v and %d", after,
			got.status, got.inputs, got.trail, len(got.interrupts), want.status, want.inputs, want.trail, len(want.interrupts))
	}
}

const month = 30 * 24 * time.Hour

// deploy starts a version in which every bill and quote has changed.
func (d *driver) deploy() {
	d.code.surcharge++
	downtime := pick(d.dice, 0, month)
	d.ledger.note("deploy a surcharge of %d, after %v", d.code.surcharge, downtime)
	d.ledger.count("operator: deploy")
	d.restartAfter(downtime)
}

// deployBreakingChange changes something on the way to a question, and has the
// question answered. That must be refused. It then puts the old code back.
func (d *driver) deployBreakingChange() {
	q := d.ledger.question(pick(d.dice, d.view.interrupts...).ID)
	changes := changesThatBreak(q)
	// After a rollback the call may have started, and any answer then only
	// leads to a question about that.
	rolledBack := slices.ContainsFunc(q.answers, func(a *answer) bool { return a.fate == undone })
	// Other tasks are not to wake under the changed code.
	if len(changes) == 0 || rolledBack || d.stirsWithin(d.view, 3*time.Minute) {
		return
	}
	d.code.change = pick(d.dice, changes...)
	d.ledger.note("deploy %s", d.code.change)
	d.ledger.count("operator: deploy " + string(d.code.change))
	d.expectForeseen(q)
	d.restart()

	r := d.answer(q)
	r.change = d.code.change
	d.send(r)
	d.look()
	switch fate := r.answers[0].fate; {
	case fate == accepted:
		d.ledger.fail("an answer to %s is accepted under %s", q.Work, r.change)
	case fate == refused && (d.view.status != checkpoint.Paused || !d.view.waitsFor(q.ID)):
		d.ledger.fail("after %s the thread is %s, and %s should still wait under the same id", r.change, d.view.status, q.Work)
	}

	d.code.change = ""
	d.ledger.note("deploy the old code")
	d.restart()
}

func changesThatBreak(q *question) (changes []change) {
	if q.byAgent && !q.delegates {
		changes = append(changes, renamedTools, changedSchemas)
	}
	if strings.Contains(q.Work, ">") || q.delegates {
		changes = append(changes, renamedSubagents)
	}
	if strings.Contains(q.Work, "/") {
		changes = append(changes, renamedChildren)
	}
	return changes
}
