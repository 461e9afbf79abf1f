package record

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// Overhead is what reading one more record costs, counted in bytes.
const Overhead = 128

// A Reader reads one log backwards, no further than it has to. A damaged record
// is an error only for what depends on it.
type Reader struct {
	// Cost is the size of the records read so far, with their overhead.
	Cost int

	thread *Thread
	log    string
	next   func() (checkpoint.Record, error, bool)
	stop   func()
	err    error // err is why the reading ended early.

	entries []entry            // entries are the records read so far, newest first.
	cursor  int                // cursor is where in entries Next goes on.
	at      map[uint64][]*Task // at has the task records by their commit.
	links   map[uint64]*link

	// known is a point that was read before, if any. The first Next reads no further
	// than its last record, and returns it with those that have come since.
	known *Point
}

type entry struct {
	seq uint64
	rec Record
	err error
}

// Close ends the reading. Points that the log has returned stay usable.
func (l *Reader) Close() { l.stop() }

// more reads one record, and reports whether there was one.
func (l *Reader) more() bool {
	if l.err != nil {
		return false
	}
	stored, err, ok := l.next()
	if !ok || err != nil && stored.Seq == 0 {
		l.err = err
		return false
	}
	l.Cost += len(stored.Data) + Overhead
	var rec Record
	if err == nil {
		rec, err = Decode(stored)
	}
	l.entries = append(l.entries, entry{stored.Seq, rec, err})
	if t, ok := rec.(*Task); ok {
		l.at[t.At] = append(l.at[t.At], t)
	}
	return true
}

// find returns the record with the given Seq, which must be an R.
func find[R Record](l *Reader, seq uint64) (rec R, err error) {
	for (len(l.entries) == 0 || l.entries[len(l.entries)-1].seq > seq) && l.more() {
		continue
	}
	i, ok := slices.BinarySearchFunc(l.entries, seq, func(e entry, seq uint64) int {
		return cmp.Compare(seq, e.seq)
	})
	switch {
	case !ok && l.err != nil:
		return rec, l.err
	case ok && l.entries[i].err != nil:
		return rec, l.entries[i].err
	case ok:
		rec, ok = l.entries[i].rec.(R)
	}
	if !ok {
		err = fmt.Errorf("%w: record %d is missing", checkpoint.ErrCorrupt, seq)
	}
	return rec, err
}

// Next returns the newest commit that it has not yet returned, or nil. After
// an error about one record it can be called again.
func (l *Reader) Next() (*Point, error) {
	known := l.known
	l.known = nil
	for newer := l.Cost; l.cursor < len(l.entries) || l.more(); newer = l.Cost {
		e := l.entries[l.cursor]
		l.cursor++
		if e.err != nil {
			return nil, e.err
		}
		if c, ok := e.rec.(*Commit); ok {
			return l.point(c)
		}
		if t, ok := e.rec.(*Task); ok && known.endsWith(t) {
			return known.continued(l.at[known.Seq], newer)
		}
	}
	err := l.err
	l.err = nil // the sequence has ended, and says so once
	return nil, err
}

// point joins a commit with the task records that have been read.
func (l *Reader) point(c *Commit) (*Point, error) {
	targets := slices.Clip(c.Next)
	for _, seq := range c.Merged {
		t, err := find[*Task](l, seq)
		if err != nil {
			return nil, err
		}
		for _, target := range t.Next {
			if target.Send && !c.DropSends {
				targets = append(targets, target)
			}
		}
	}
	p := &Point{Commit: c, Tasks: make([]TaskState, len(targets)), log: l, size: l.Cost}
	for i, target := range targets {
		p.Tasks[i].Target = target
	}
	if err := p.add(l.at[c.Seq]); err != nil {
		return nil, err
	}
	return p, nil
}
