package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// A Thread reads a thread's logs. It is safe for concurrent use.
type Thread struct {
	Saver checkpoint.Saver
	ID    string

	// UpTo, unless it is 0, hides the checkpoints and task records with a higher Seq.
	UpTo uint64

	// known has, by log, a *Point that reading can go on from.
	known sync.Map

	// Sibling children inherit from the same commit, so it is replayed once.
	parents       sync.Map // parents has each *parent that has been used, by its Seq.
	cachedParents []*parent
}

// Read returns a reader of the records of log with Seq at most upTo, or of
// all if that is 0. The caller must close it.
func (t *Thread) Read(ctx context.Context, log string, upTo uint64) *Reader {
	l := &Reader{thread: t, log: log, at: map[uint64][]*Task{}, links: map[uint64]*link{}}
	l.next, l.stop = iter.Pull2(t.readPastDamage(ctx, log, cmp.Or(upTo, t.UpTo)))
	return l
}

// readPastDamage is the saver's Read, except that it goes on past a record that the
// saver finds damaged. The error then comes with that record's Seq, which is
// found by asking for less and less until the reading works again.
func (t *Thread) readPastDamage(ctx context.Context, log string, upTo uint64) iter.Seq2[checkpoint.Record, error] {
	return func(yield func(checkpoint.Record, error) bool) {
		var damage error // damage is the error of the record after upTo.
		for ; ; upTo-- {
			var failure error
			for r, err := range t.Saver.Read(ctx, t.ID, log, upTo) {
				if err != nil {
					failure = err
					break
				}
				if damage != nil && !yield(checkpoint.Record{Seq: upTo + 1}, damage) {
					return
				}
				if !yield(r, nil) || r.Seq == 1 {
					return
				}
				damage = nil
				upTo = r.Seq - 1
			}
			damage = cmp.Or(damage, failure)
			passable := errors.Is(failure, checkpoint.ErrCorrupt)
			if passable && upTo == 0 {
				head, _ := t.Saver.Thread(ctx, t.ID) // Without a head, the damage is final.
				upTo = head.Seq
			}
			if !passable || upTo <= 1 {
				break
			}
		}
		if damage != nil {
			yield(checkpoint.Record{}, damage)
		}
	}
}

// Head returns a log's newest commit without its state, or nil.
func (t *Thread) Head(ctx context.Context, log string) (*Point, error) {
	return t.headSince(ctx, log, nil)
}

// headSince is Head for a caller that may have read the log before, as known.
func (t *Thread) headSince(ctx context.Context, log string, known *Point) (*Point, error) {
	if known != nil && t.knownPoint(log) == nil {
		t.remember(log, known)
	}
	l := t.Read(ctx, log, 0)
	defer l.Close()
	l.known = t.knownPoint(log)
	p, err := l.Next()
	if p != nil {
		p.log = nil
	}
	return p, err
}

// remember lets later reads of a log go on from p, if its stamp allows that.
func (t *Thread) remember(log string, p *Point) {
	if p.last.stamp != 0 {
		t.known.Store(log, p.detached())
	}
}

func (t *Thread) knownPoint(log string) *Point {
	value, _ := t.known.Load(log)
	p, _ := value.(*Point)
	return p
}

// Loaded is a point with its state.
type Loaded struct {
	*Point
	State State
	Cost  int // of reading it
}

// Load returns the commit seq of log, with nothing known of its tasks. If seq
// is 0 it returns the newest, with its tasks, or nil if there is none.
func (t *Thread) Load(ctx context.Context, log string, seq uint64) (*Loaded, error) {
	l := t.Read(ctx, log, seq)
	defer l.Close()
	if seq == 0 {
		l.known = t.knownPoint(log)
	}
	p, err := l.Next()
	switch {
	case err != nil:
		return nil, err
	case seq != 0 && (p == nil || p.Seq != seq):
		return nil, fmt.Errorf("checkpoint %d: %w", seq, checkpoint.ErrNotFound)
	case p == nil:
		return nil, nil
	case p.log == nil:
		return t.loadState(ctx, log, p)
	}
	s, err := p.Replay(ctx)
	if err != nil {
		return nil, err
	}
	return &Loaded{p, s, l.Cost}, nil
}

// loadState completes a point that has no reader, without reading its tasks'
// records again. It does read the commit, which pruning may have rewritten.
func (t *Thread) loadState(ctx context.Context, log string, p *Point) (*Loaded, error) {
	l := t.Read(ctx, log, p.Seq)
	defer l.Close()
	c, err := find[*Commit](l, p.Seq)
	if err != nil {
		return nil, err
	}
	cost := p.size - l.Cost // The point's size counts the commit too.
	k, err := l.link(ctx, c)
	if err != nil {
		return nil, err
	}
	s, err := k.replay()
	if err != nil {
		return nil, err
	}
	return &Loaded{p, s, cost + l.Cost}, nil
}

// Records yields the records of a log that holds only Rs, newest first.
func Records[R Record](ctx context.Context, t *Thread, log string) iter.Seq2[R, error] {
	return func(yield func(R, error) bool) {
		for stored, err := range t.Saver.Read(ctx, t.ID, log, 0) {
			var rec Record
			if err == nil {
				rec, err = Decode(stored)
			}
			typed, ok := rec.(R)
			if err == nil && !ok {
				err = fmt.Errorf("%w: record %d does not belong in log %q", checkpoint.ErrCorrupt, stored.Seq, log)
			}
			if !yield(typed, err) || err != nil {
				return
			}
		}
	}
}

// Run returns the settings that are stored for a run, or nil.
func (t *Thread) Run(ctx context.Context, id uint64) ([]byte, error) {
	for r, err := range Records[*Run](ctx, t, RunLog) {
		switch {
		case err != nil:
			return nil, err
		case r.ID == id:
			return r.Data, nil
		case r.Seq < id: // This and the rest are from before the run began.
			return nil, nil
		}
	}
	return nil, nil
}

// Changes returns those in one commit or task record, as they are stored. There
// are none if the record is gone.
func (t *Thread) Changes(ctx context.Context, log string, seq uint64) ([]channel.Change, error) {
	for stored, err := range t.Saver.Read(ctx, t.ID, log, seq) {
		if err != nil || stored.Seq != seq {
			return nil, err
		}
		rec, err := Decode(stored)
		switch rec := rec.(type) {
		case *Commit:
			return rec.Changes, err
		case *Task:
			return rec.Writes, err
		}
		return nil, err
	}
	return nil, nil
}
