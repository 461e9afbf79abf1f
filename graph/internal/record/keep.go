package record

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// TaskRecords yields those that have been read. Changing one changes what Keep returns.
func (l *Reader) TaskRecords() iter.Seq[*Task] {
	return func(yield func(*Task) bool) {
		for _, e := range l.entries {
			if t, ok := e.rec.(*Task); ok && !yield(t) {
				return
			}
		}
	}
}

// Keep returns the records of a log called name that has only the given
// points, under their old Seqs. A point whose parent goes is stored whole.
func (l *Reader) Keep(ctx context.Context, name string, points []*Point) ([]checkpoint.Record, error) {
	kept := map[uint64]bool{}
	for _, p := range points {
		kept[p.Seq] = true
	}
	var records []checkpoint.Record
	for _, p := range points {
		c := p.Commit
		if !c.Full && !kept[c.Parent] {
			s, err := p.Replay(ctx)
			if err != nil {
				return nil, err
			}
			c = p.Whole(s)
		}
		records = append(records, Encode(name, c.Seq, c))
		for _, t := range l.at[p.Seq] {
			records = append(records, Encode(name, t.Seq, t))
		}
	}
	slices.SortFunc(records, func(a, b checkpoint.Record) int { return cmp.Compare(a.Seq, b.Seq) })
	return records, nil
}
