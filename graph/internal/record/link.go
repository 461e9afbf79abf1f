package record

import (
	"context"
	"slices"

	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// A link is a commit with everything that replaying it takes.
type link struct {
	*Commit
	prev   *link // nil if Full
	merged []*Task
	parent channel.Stored // what it inherits from
}

// link reads the chain of commits from c back to a Full one.
func (l *Reader) link(ctx context.Context, c *Commit) (*link, error) {
	w := walker{origin: l, reader: l}
	defer w.close()
	var chain []*link
	for l.links[c.Seq] == nil {
		k, err := w.reader.newLink(ctx, c)
		if err != nil {
			return nil, err
		}
		chain = append(chain, k)
		if c.Full {
			break
		}
		c, err = w.parentOf(ctx, c)
		if err != nil {
			return nil, err
		}
	}
	last := l.links[c.Seq]
	for _, k := range slices.Backward(chain) {
		k.prev, last = last, k
		l.links[k.Seq] = k
	}
	return last, nil
}

// newLink returns the link of c, without the one before it.
func (l *Reader) newLink(ctx context.Context, c *Commit) (_ *link, err error) {
	k := &link{Commit: c}
	for _, seq := range c.Merged {
		t, err := find[*Task](l, seq)
		if err != nil {
			return nil, err
		}
		k.merged = append(k.merged, t)
	}
	if c.Full && c.Base != nil && slices.ContainsFunc(c.Changes, needsParent) {
		k.parent, err = l.thread.inherited(ctx, c.Base)
	}
	return k, err
}

// needsParent reports whether a change of a child's Full commit refers to the parent's state.
func needsParent(c channel.Change) bool { return c.Verb == channel.Inherit || c.Delta }

// maxDetour is what reading other branches may cost before it pays to skip them.
const maxDetour = 4 << 10

// A walker follows commits to their parents. To skip other branches it starts a
// reader of its own, since the origin may yet be asked for those.
type walker struct{ origin, reader *Reader }

func (w *walker) parentOf(ctx context.Context, c *Commit) (*Commit, error) {
	if k := w.origin.links[c.Parent]; k != nil {
		return k.Commit, nil
	}
	if w.reader.isFar(c.Parent) {
		w.close()
		w.reader = w.origin.thread.Read(ctx, w.origin.log, c.Parent)
	}
	return find[*Commit](w.reader, c.Parent)
}

// close ends the walker's own reader, if it has one, and charges its cost to the origin.
func (w *walker) close() {
	if w.reader != w.origin {
		w.reader.Close()
		w.origin.Cost += w.reader.Cost
	}
}

// isFar reads on towards a commit. It reports whether it gave up, because other
// commits are still in the way after maxDetour.
func (l *Reader) isFar(seq uint64) bool {
	start := l.Cost
	for len(l.entries) > 0 {
		oldest := l.entries[len(l.entries)-1]
		_, isCommit := oldest.rec.(*Commit)
		switch {
		case oldest.seq <= seq:
			return false
		case isCommit && l.Cost-start > maxDetour:
			return true
		case !l.more():
			return false
		}
	}
	return false
}
