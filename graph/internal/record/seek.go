package record

import (
	"context"
	"slices"

	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// This file reads a part of a log, at a cost that does not depend on the rest.

// ReadFrom returns a reader that starts at or a little after the commit seq, late
// enough to have the records of its tasks. With 0 it starts at the log's end.
func (t *Thread) ReadFrom(ctx context.Context, log string, seq uint64) *Reader {
	if seq == 0 {
		return t.Read(ctx, log, 0)
	}
	// A log is read backwards, so this tries ever later places until a newer commit
	// is behind one. Any error is left for the reader to meet.
	head, _ := t.Saver.Thread(ctx, t.ID)
	for span := uint64(16); seq < head.Seq && span < head.Seq-seq; span *= 4 {
		if next := t.commitBetween(ctx, log, seq, seq+span); next != 0 {
			return t.Read(ctx, log, next-1)
		}
	}
	return t.Read(ctx, log, 0)
}

// commitBetween returns the Seq of a commit that is after from and at most to, or 0.
func (t *Thread) commitBetween(ctx context.Context, log string, from, to uint64) uint64 {
	l := t.Read(ctx, log, to)
	defer l.Close()
	for l.more() {
		e := l.entries[len(l.entries)-1]
		if e.seq <= from {
			break
		}
		if _, ok := e.rec.(*Commit); ok {
			return e.seq
		}
	}
	return 0
}

// StepsBetween returns what changes the outermost run's state from the commit with
// the given Seq and salt to a later one, and the cost of reading that. Each step,
// oldest first, is the lists of changes that one commit makes. It reports false if
// it finds no such way within maxCost, or the way passes a Full commit.
func (t *Thread) StepsBetween(ctx context.Context, from, salt, to uint64, maxCost int) (steps [][][]channel.Change, cost int, ok bool) {
	l := t.Read(ctx, RootLog, to)
	defer l.Close()
	c, err := find[*Commit](l, to)
	for err == nil && c.Seq > from && c.Parent >= from && !c.Full && l.Cost <= maxCost {
		var k *link
		k, err = l.newLink(ctx, c)
		if err != nil {
			break
		}
		var step [][]channel.Change
		for _, task := range k.merged {
			step = append(step, task.Writes)
		}
		steps = append(steps, append(step, c.Changes))
		cost = l.Cost
		c, err = find[*Commit](l, c.Parent)
	}
	slices.Reverse(steps)
	return steps, cost, err == nil && c.Seq == from && c.Salt == salt
}
