package recorder

import (
	"sync/atomic"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// A commit is stored whole once replaying it would cost wholeRatio times its
// state. Measuring the state means encoding it, so that waits until the cost is
// measureRatio times the last measure; the gap between the two keeps the total
// work linear.
const (
	wholeRatio   = 3
	measureRatio = 4
)

// size tracks, in bytes, what a log's head costs to load and what its state takes.
type size struct {
	replay   atomic.Int64 // replay is the cost of the records since the last Full commit.
	measured int          // measured is the size of the state when that was last known.

	// grown has, by slot, what has been added since then to channels that have
	// only grown. That is certainly still in the state, so a conversation never
	// needs measuring.
	grown []int
}

func (s *size) noteCommit(cost int, full bool) {
	if full {
		s.replay.Store(0)
		s.measured = max(s.measured, cost)
	}
	s.replay.Add(int64(cost))
}

func (s *size) noteGrowth(schema *channel.Schema, d *planner.Draft) {
	if s.grown == nil {
		s.grown = make([]int, len(schema.Defs))
	}
	writes := make([]int, len(schema.Defs))
	count := func(ops []channel.Op) {
		for _, op := range ops {
			writes[op.Slot]++
			s.grown[op.Slot] += len(op.Key) + len(op.Data)
		}
	}
	for _, o := range d.Outcomes {
		if o != nil {
			count(o.Writes())
		}
	}
	count(d.Writes)
	for slot, n := range writes {
		def := schema.Defs[slot]
		if n > 0 && def.Len(d.Values[slot])-def.Len(d.Before[slot]) != n {
			s.grown[slot] = 0
		}
	}
}

// storeWholeIfDue gives c the whole state if that pays, and reports whether it did.
func (l *Log) storeWholeIfDue(c *record.Commit) bool {
	cost := int(l.size.replay.Load())
	known := l.size.measured
	for _, n := range l.size.grown {
		known += n
	}
	if cost <= measureRatio*known {
		return false
	}
	clear(l.size.grown)

	changes, ok := l.wholeState()
	if !ok {
		l.size.measured = cost
		return false
	}
	handback := l.Plan.Scope.Schema.Changes(l.Plan.SharedWrites(nil))
	l.size.measured = wholeSize(channel.SizeOf(changes), handback, c.Next)
	if cost <= wholeRatio*l.size.measured {
		return false
	}
	c.Full = true
	c.Changes = changes
	c.Base = l.base
	c.Handback = handback
	return true
}

// wholeState returns the changes that build the state from nothing. A state
// whose marshalers now fail or panic is still stored change by change.
func (l *Log) wholeState() (changes []channel.Change, ok bool) {
	defer func() { _ = recover() }()
	changes, err := l.Plan.Scope.Schema.Snapshot(l.Plan.Values)
	return l.Foreign.Changes(changes), err == nil
}

// wholeSize returns about how many bytes a Full commit takes.
func wholeSize(values int, handback []channel.Change, next []record.Target) int {
	n := record.Overhead + values + channel.SizeOf(handback)
	for _, to := range next {
		n += len(to.Node) + channel.SizeOf(to.Args)
	}
	return n
}
