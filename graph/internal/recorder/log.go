package recorder

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// A Checkpoint identifies a checkpoint. The fields are those of [record.Commit].
type Checkpoint struct {
	Seq, Parent uint64
	Salt        uint64
	Step        int
	Source      record.Source
	Time        int64
	Run         uint64
}

// CheckpointOf returns the checkpoint that a commit records.
func CheckpointOf(c *record.Commit) Checkpoint {
	return Checkpoint{Seq: c.Seq, Parent: c.Parent, Salt: c.Salt, Step: c.Step, Source: c.Source, Time: c.Time, Run: c.Run}
}

// A Log records one run, outermost or child. The tasks of a step may call
// [Log.SaveTask] and [Log.SaveNote] at once. The rest is for use between steps.
type Log struct {
	Namespace string
	Plan      *planner.Plan

	// Head is the newest checkpoint. Its Step is -1 until there is one.
	Head Checkpoint

	// HeadHolder is the record of Head, if this log wrote it with only its changes.
	HeadHolder Holder

	// Bases has what the next deltas are made against: the head's large items or,
	// until a child's first commit, those of its parent's head.
	Bases channel.Bases

	// Foreign has the stored channels that the graph no longer declares.
	Foreign channel.Stored

	// Shared is set if the run began from a state that a [Cache] has too.
	Shared bool

	thread *Thread
	name   string
	size   size

	// A child run has a base, and until its first commit the changes that give
	// it its parent's channels.
	base      *record.Base
	inherited []channel.Change

	// outcomes has, for each task of the step, the Seq of the record that holds
	// its outcome, or 0.
	outcomes []uint64
	// storedNodes has, by index, the former names that tasks of the step are stored under.
	storedNodes map[int]string
	// renamedSends is set if a finished task's record has a Send under a former name.
	renamedSends bool
}

// NewLog returns the log of a run that has no checkpoint yet.
func (t *Thread) NewLog(namespace string, plan *planner.Plan) *Log {
	return &Log{Namespace: namespace, Plan: plan, Head: Checkpoint{Step: -1}, thread: t, name: record.LogOf(namespace)}
}

// Commit advances the plan to a checked draft, and queues the record of that
// checkpoint. Breakpoint is then asked whether the run must stop there. It may
// be nil.
func (l *Log) Commit(d *planner.Draft, source record.Source, breakpoint func() bool) (held bool) {
	l.Plan.Advance(d)
	held = breakpoint != nil && breakpoint()
	l.Head.Parent = l.Head.Seq
	l.Head.Salt = rand.Uint64()
	l.Head.Step++
	l.Head.Source = source
	if !l.thread.Saved() {
		return held
	}

	c := l.newCommit(held)
	l.size.noteGrowth(l.Plan.Scope.Schema, d)
	l.storeState(c, d)
	beginsRun := source == record.Input || len(d.Outcomes) == 0 && len(l.Plan.Tasks) > 0
	l.add(c, len(l.Plan.Tasks), beginsRun)
	return held
}

// newCommit returns the record of the head, without its state.
func (l *Log) newCommit(held bool) *record.Commit {
	c := &record.Commit{
		Parent: l.Head.Parent,
		Step:   l.Head.Step,
		Source: l.Head.Source,
		Time:   time.Now().UnixMicro(),
		Salt:   l.Head.Salt,
		Run:    l.Head.Run,
		Break:  held,
		Next:   storedTargets(l.Plan.Scope.Schema, l.Plan.Tasks),
		Exit:   l.storedExit(l.Plan.Exit),
	}
	for _, open := range l.Plan.OpenJoins() {
		c.Joins = append(c.Joins, record.Join{Node: open.To.Name, N: open.Nth, Arrived: open.Arrived})
	}
	for _, n := range l.Plan.Deferred {
		c.Deferred = append(c.Deferred, n.Name)
	}
	return c
}

// storeState gives c the state that a draft has reached, whole or as changes,
// and makes that the base of the next deltas.
func (l *Log) storeState(c *record.Commit, d *planner.Draft) {
	before := l.Bases
	if l.storeWholeIfDue(c) {
		l.Bases = channel.Bases{}.With(c.Changes, before)
		return
	}
	l.storeChanges(c, d)
	if c.Full {
		l.Bases = channel.Bases{}
	}
	for i, o := range d.Outcomes {
		if o != nil && l.outcomes[i] != 0 {
			l.Bases = l.Bases.With(l.storedChanges(o.Writes()), before)
		}
	}
	l.Bases = l.Bases.With(c.Changes, before)
	c.Changes = before.Shrink(c.Changes)
}

// storeChanges gives c what the draft changed. It refers to the records of
// tasks that have their own, instead of repeating their writes and Sends.
func (l *Log) storeChanges(c *record.Commit, d *planner.Draft) {
	if c.Parent == 0 {
		c.Full = true
		c.Base = l.base
		c.Changes = l.inherited
		l.inherited = nil
	}
	c.DropSends = d.Restart || l.Plan.Exit != nil || l.renamedSends
	for i, o := range d.Outcomes {
		switch {
		case o == nil:
		case l.outcomes[i] == 0:
			c.Changes = l.appendCommitted(c.Changes, o.Writes())
		default:
			c.Merged = append(c.Merged, l.outcomes[i])
			if !c.DropSends {
				c.Next = c.Next[:len(c.Next)-countSends(o.Next)]
			}
		}
	}
	c.Changes = l.appendCommitted(c.Changes, d.Writes)
	c.Changes = append(c.Changes, l.Plan.Scope.Schema.Changes(d.Folded)...)
	c.Changes = append(c.Changes, d.Upgraded...)
}

func countSends(targets []planner.Target) int {
	sends := 0
	for _, to := range targets {
		if to.Send {
			sends++
		}
	}
	return sends
}

// add queues a commit whose step has so many tasks, and makes it the head.
func (l *Log) add(c *record.Commit, tasks int, beginsRun bool) {
	if beginsRun && l.name == record.RootLog {
		c.Run = l.thread.journal.NextSeq()
	}
	seq, cost := l.thread.addCommit(l.name, c, tasks)
	c.Seq = seq
	l.Head = CheckpointOf(c)
	l.HeadHolder = Holder{}
	if !c.Full {
		l.HeadHolder = Holder{Seq: seq, Changes: c.Changes}
	}
	l.size.noteCommit(cost, c.Full)
	l.outcomes = slices.Grow(l.outcomes[:0], tasks)[:tasks]
	clear(l.outcomes)
	l.storedNodes = nil
	l.renamedSends = false
}

// addCommit queues a commit. That of an outermost run sets the thread's status
// in the same write, so that a kill cannot part the two.
func (t *Thread) addCommit(log string, c *record.Commit, tasks int) (seq uint64, cost int) {
	var status checkpoint.Status
	switch {
	case log != record.RootLog:
	case tasks == 0 && len(c.Joins) > 0:
		status = checkpoint.Failed
	case tasks == 0:
		status = checkpoint.Done
	case c.Break, c.Source == record.Update, c.Source == record.Fork:
		status = checkpoint.Paused
	default:
		status = checkpoint.Running
	}
	return t.journal.Add(status, record.Entry{Log: log, Record: c})
}

// storedChange returns the stored form of a write.
func (l *Log) storedChange(op *channel.Op) channel.Change {
	change := l.Plan.Scope.Schema.Defs[op.Slot].Change(op)
	change.Up = l.Plan.Scope.Shares(op.Slot)
	return change
}

func (l *Log) storedChanges(ops []channel.Op) []channel.Change {
	changes := make([]channel.Change, len(ops))
	for i := range ops {
		changes[i] = l.storedChange(&ops[i])
	}
	return changes
}

// appendCommitted appends the stored form of writes that a commit holds. It has
// each reducer's result, so an input is left out unless the parent must fold it.
func (l *Log) appendCommitted(dst []channel.Change, ops []channel.Op) []channel.Change {
	for i := range ops {
		change := l.storedChange(&ops[i])
		if change.Verb != channel.Fold || change.Up {
			dst = append(dst, change)
		}
	}
	return dst
}

func storedTargets(schema *channel.Schema, targets []planner.Target) []record.Target {
	stored := make([]record.Target, len(targets))
	for i, to := range targets {
		stored[i] = record.Target{Node: to.Node.Name, Send: to.Send, Args: schema.Changes(to.Args)}
	}
	return stored
}

func (l *Log) storedExit(e *planner.Exit) *record.Exit {
	if e == nil {
		return nil
	}
	return &record.Exit{Targets: storedTargets(l.Plan.Scope.Parent.Schema, e.Targets)}
}
