package recorder

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// A Branch describes a checkpoint that follows a stored one without a step in
// between, and so has the same tasks.
type Branch struct {
	From   *record.Point
	Source record.Source

	// Tasks, if not nil, is what the new checkpoint knows of From's tasks, which
	// then keep their ids. Otherwise they start afresh.
	Tasks []record.TaskState
}

// commit returns the branch's record, with no changes.
func (b Branch) commit() *record.Commit {
	c := &record.Commit{
		Parent:   b.From.Seq,
		Step:     b.From.Step + 1,
		Source:   b.Source,
		Time:     time.Now().UnixMicro(),
		Salt:     b.From.Salt,
		Run:      b.From.Run,
		Next:     b.From.Targets(),
		Joins:    b.From.Joins,
		Deferred: b.From.Deferred,
		Exit:     b.From.Exit,
	}
	if b.Tasks == nil {
		c.Salt = rand.Uint64()
	}
	return c
}

// copyTasks queues the progress of a branch's tasks under its commit.
func (t *Thread) copyTasks(log string, commit uint64, tasks []record.TaskState) {
	for i := range tasks {
		if !tasks[i].Touched() {
			continue
		}
		copied := tasks[i].Task
		copied.At = commit
		copied.Index = i
		t.Add(record.Entry{Log: log, Record: &copied})
	}
}

// Branch queues a branch of the given log that changes no channel, and so needs
// no program.
func (t *Thread) Branch(log string, b Branch) {
	c := b.commit()
	seq, _ := t.addCommit(log, c, len(c.Next))
	t.copyTasks(log, seq, b.Tasks)
}

// Branch queues a branch from the log's head, with the writes and targets of a
// checked draft. The branch's tasks must be those of a [Restored], since deltas
// against the old state would not fit. Restore the log again before running it.
func (l *Log) Branch(b Branch, d *planner.Draft) {
	d.KeepTasks = true
	l.Plan.Advance(d)
	c := b.commit()
	for _, to := range storedTargets(l.Plan.Scope.Schema, d.Input.Next) {
		sameNode := func(other record.Target) bool {
			return !other.Send && l.Plan.Scope.Program.CurrentName(other.Node) == to.Node
		}
		if to.Send || !slices.ContainsFunc(c.Next, sameNode) {
			c.Next = append(c.Next, to)
		}
	}
	l.storeState(c, d)
	beginsRun := len(b.From.Tasks) == 0 && len(c.Next) > 0
	l.add(c, len(c.Next), beginsRun)

	tasks := slices.Clone(b.Tasks)
	for i := range tasks {
		tasks[i].Writes = l.Bases.Shrink(tasks[i].Writes)
	}
	l.thread.copyTasks(l.name, l.Head.Seq, tasks)
}
