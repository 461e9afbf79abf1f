package graph

import (
	"time"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// A commit is stored whole once replaying it would cost snapshotRatio times
// its state. Measuring the state means encoding it, so that waits until the
// cost is measureRatio times the last measure; the gap between the two keeps
// the total work linear.
const (
	snapshotRatio = 3
	measureRatio  = 4
)

// saveTask adds task i's outcome to the journal.
func (r *run) saveTask(i int) {
	p := &r.tasks[i]
	rec := &record.Task{At: r.seq, Index: i, Status: p.status}
	if m := p.memo; m != nil {
		rec.Notes, m.unsaved = m.unsaved, nil
		for _, q := range m.open() {
			rec.Open = append(rec.Open, q.ID)
		}
	}
	if p.status == record.Failed {
		rec.Error = p.err.Error()
	}
	if t := p.result; t != nil {
		rec.Writes = r.changes(nil, t.writes(), true)
		rec.Next = r.storedTargets(t.next)
		rec.Exit, rec.Handled = r.storedExit(t.exit), t.handled
	}
	if seq := r.add(rec); p.result != nil {
		p.seq = seq
	}
}

// addNote adds a note of task i to the journal.
func (r *run) addNote(i int, n record.Note) {
	if r.session.saved() {
		r.add(&record.Task{At: r.seq, Index: i, Status: record.Unchanged, Notes: []record.Note{n}})
	}
}

func (r *run) add(rec *record.Task) uint64 {
	seq, cost := r.session.journal.Add(r.log, rec, "")
	r.replayCost.Add(int64(cost))
	return seq
}

// changes appends the stored form of ops. A reducer's inputs are left out
// unless something will have to fold them later: this step, or the parent.
func (r *run) changes(dst []channel.Change, ops []channel.Op, uncommitted bool) []channel.Change {
	for i := range ops {
		c := r.graph.schema.Defs[ops[i].Slot].Change(&ops[i])
		c.Up = r.outer != nil && r.up[ops[i].Slot] >= 0
		if c.Verb != channel.Fold || c.Up || uncommitted {
			dst = append(dst, c)
		}
	}
	return dst
}

func (r *run) storedTarget(to *target) record.Target {
	return record.Target{Node: to.node.name, Send: to.send, Args: r.graph.schema.Changes(to.args)}
}

func (r *run) storedTargets(targets []target) []record.Target {
	stored := make([]record.Target, len(targets))
	for i := range targets {
		stored[i] = r.storedTarget(&targets[i])
	}
	return stored
}

func (r *run) storedExit(e *exit) *record.Exit {
	if e == nil {
		return nil
	}
	return &record.Exit{Targets: r.outer.storedTargets(e.targets)}
}

// newCommit returns the record of the run's checkpoint, without its state.
func (r *run) newCommit() *record.Commit {
	r.time = time.Now().UnixMicro()
	c := &record.Commit{
		Parent: r.parent, Step: r.step, Source: r.source, Time: r.time, Salt: r.salt, Break: r.held,
		Joins: r.storedJoins(), Exit: r.storedExit(r.exit),
	}
	for i := range r.tasks {
		c.Next = append(c.Next, r.storedTarget(&r.tasks[i].target))
	}
	for _, index := range r.deferred {
		c.Deferred = append(c.Deferred, r.graph.nodes[index].name)
	}
	return c
}

// saveCommit adds the run's new checkpoint to the journal. It refers to the
// records of finished tasks instead of repeating them.
func (r *run) saveCommit(d *draft, finished []pending) {
	c := r.newCommit()
	r.noteGrowth(d, finished)
	if r.snapshotIfDue(c) {
		r.addCommit(c)
		return
	}
	c.DropSends = d.clean || r.exit != nil
	for i := range finished {
		switch p := &finished[i]; {
		case p.result == nil:
		case p.seq == 0:
			c.Changes = r.changes(c.Changes, p.result.writes(), false)
		default:
			c.Merged = append(c.Merged, p.seq)
			for _, to := range p.result.next {
				if to.send && !c.DropSends {
					c.Next = c.Next[:len(c.Next)-1]
				}
			}
		}
	}
	c.Changes = append(r.changes(c.Changes, d.own, false), r.graph.schema.Changes(d.folded)...)
	if c.Full = r.parent == 0; c.Full {
		c.Base, c.Changes = r.base, append(d.inherited, c.Changes...)
	}
	r.addCommit(c)
}

func (r *run) addCommit(c *record.Commit) {
	status := r.status()
	if c.Source == record.Update && len(r.tasks) > 0 && r.outer == nil {
		status = editedStatus
	}
	seq, cost := r.session.journal.Add(r.log, c, status)
	r.seq = seq
	if c.Full {
		r.replayCost.Store(0)
		r.liveCost = max(r.liveCost, cost)
	}
	r.replayCost.Add(int64(cost))
}

// noteGrowth counts what a step added to collections that only grew. That is
// certainly part of the state, so a conversation never needs measuring.
func (r *run) noteGrowth(d *draft, finished []pending) {
	defs := r.graph.schema.Defs
	if r.grown == nil {
		r.grown = make([]int, len(defs))
	}
	writes := make([]int, len(defs))
	count := func(ops []channel.Op) {
		for i := range ops {
			writes[ops[i].Slot]++
			r.grown[ops[i].Slot] += len(ops[i].Key) + len(ops[i].Data)
		}
	}
	for i := range finished {
		if out := finished[i].result; out != nil {
			count(out.writes())
		}
	}
	count(d.own)
	for slot, n := range writes {
		if n > 0 && defs[slot].Len(r.values[slot])-defs[slot].Len(r.spareValues[slot]) != n {
			r.grown[slot] = 0
		}
	}
}

// snapshotIfDue gives c the whole state, if that pays.
func (r *run) snapshotIfDue(c *record.Commit) (ok bool) {
	cost := int(r.replayCost.Load())
	known := r.liveCost
	for _, n := range r.grown {
		known += n
	}
	if cost <= measureRatio*known {
		return false
	}
	clear(r.grown)
	// A state that cannot be encoded whole is still stored change by change.
	r.liveCost = cost
	defer catch(new(error))
	changes, err := r.graph.schema.Snapshot(r.values)
	if err != nil {
		return false
	}
	r.owed = r.graph.schema.Compact(r.owed)
	changes, owed := r.foreign.Changes(changes), r.graph.schema.Changes(r.owed)
	r.liveCost = liveCost(channel.SizeOf(changes), owed, c.Next)
	if cost <= snapshotRatio*r.liveCost {
		return false
	}
	c.Full, c.Changes, c.Base, c.Owed = true, changes, r.base, owed
	return true
}

func liveCost(values int, owed []channel.Change, next []record.Target) int {
	n := record.Overhead + values + channel.SizeOf(owed)
	for _, to := range next {
		n += len(to.Node) + channel.SizeOf(to.Args)
	}
	return n
}
