package bolt

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// Runs implements [checkpoint.RunSaver].
func (db *DB) Runs(ctx context.Context, q checkpoint.RunQuery) iter.Seq2[checkpoint.Run, error] {
	return func(yield func(checkpoint.Run, error) bool) {
		last := uint64(math.MaxUint64)
		if q.OldestFirst {
			last = 0
		}
		for size := firstListed; ; size = min(2*size, mostListed) {
			var page []listedRun
			err := ctx.Err()
			if err == nil {
				err = db.view(func(tx *bbolt.Tx) (err error) {
					page, err = nextRuns(tx, q, last, size)
					return err
				})
				err = fileError(db.path, err)
			}
			for _, r := range page {
				last = r.seq
				if !yield(r.run, fileError(db.path, r.err)) {
					return
				}
			}
			if err != nil {
				yield(checkpoint.Run{}, err)
			}
			if err != nil || len(page) < size {
				return
			}
		}
	}
}

// A runRef locates a run that a listing has yet to load.
type runRef struct {
	slot
	thread string
}

// A listedRun is a run, or why it could not be loaded.
type listedRun struct {
	seq uint64
	run checkpoint.Run
	err error
}

// nextRuns returns the n runs that a listing for q yields after the given Seq.
// It merges the stages in one transaction, so a run that moves between them is
// neither missed nor repeated.
func nextRuns(tx *bbolt.Tx, q checkpoint.RunQuery, last uint64, n int) (runs []listedRun, err error) {
	nextRefs := refsBefore
	if q.OldestFirst {
		nextRefs = refsAfter
	}
	var found []runRef
	for _, stage := range slotStages {
		if q.Match(slot{stage: stage}.run(q.Thread)) {
			more, intact := nextRefs(tx, q.Thread, slot{stage, last}, n)
			if !intact {
				return nil, corrupt("the list of runs may be missing one")
			}
			found = append(found, more...)
		}
	}
	slices.SortFunc(found, func(a, b runRef) int { return cmp.Compare(b.seq, a.seq) })
	if q.OldestFirst {
		slices.Reverse(found)
	}
	for _, f := range found[:min(n, len(found))] {
		r, err := runTable{tx, f.thread}.load(f.slot)
		if err != nil {
			err = fmt.Errorf("thread %q: %w", f.thread, err)
		}
		runs = append(runs, listedRun{f.seq, r, err})
	}
	return runs, nil
}

// slotKeys says where the keys that list a stage are, and what comes before their
// slots. They are the thread's own, or the index of stages if thread is empty.
func slotKeys(tx *bbolt.Tx, thread string, stage checkpoint.Stage) (b *bbolt.Bucket, prefix []byte) {
	if thread == "" {
		return tx.Bucket(bucketStages), nil
	}
	t := runTable{tx, thread}
	return t.bucket(stage), t.prefix()
}

// refsBefore returns at most n runs of one stage that come before from, newest
// first, and whether none can be missing.
func refsBefore(tx *bbolt.Tx, thread string, from slot, n int) (found []runRef, intact bool) {
	return scanRefs(tx, thread, from, n, false)
}

// refsAfter is like refsBefore, for the runs that come after from, oldest first.
func refsAfter(tx *bbolt.Tx, thread string, from slot, n int) (found []runRef, intact bool) {
	return scanRefs(tx, thread, slot{from.stage, from.seq + 1}, n, true)
}

// scanRefs walks a stage forwards from start, or backwards from just before it.
func scanRefs(tx *bbolt.Tx, thread string, start slot, n int, forwards bool) (found []runRef, intact bool) {
	b, prefix := slotKeys(tx, thread, start.stage)
	last := start.append(prefix)
	if !findable(b, last) {
		return nil, false
	}
	stage := last[:len(prefix)+1]
	c := b.Cursor()
	k, v := c.Seek(last)
	step := c.Next
	inOrder := func(k []byte) bool { return len(found) == 0 || bytes.Compare(k, last) > 0 }
	if !forwards {
		step = c.Prev
		inOrder = func(k []byte) bool { return bytes.Compare(k, last) < 0 }
		k, v = step()
	}
	for ; k != nil && len(found) < n; k, v = step() {
		if !keyIntact(k, v) || !inOrder(k) {
			return nil, false
		}
		rest := k[min(len(prefix), len(k)):]
		if !bytes.HasPrefix(k, stage) || len(rest) < slotSize {
			break
		}
		found = append(found, runRef{parseSlot(rest), cmp.Or(thread, string(rest[slotSize:]))})
		last = k
	}
	return found, true
}
