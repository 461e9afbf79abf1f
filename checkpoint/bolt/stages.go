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
		before := uint64(math.MaxUint64)
		for size := firstListed; ; size = min(2*size, mostListed) {
			var page []listedRun
			err := ctx.Err()
			if err == nil {
				err = fileError(db.path, db.view(func(tx *bbolt.Tx) (err error) {
					page, err = runsBefore(tx, q, before, size)
					return err
				}))
			}
			for _, r := range page {
				if before = r.seq; !yield(r.run, fileError(db.path, r.err)) {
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

// A filed run is one that a listing has yet to load.
type filed struct {
	slot
	thread string
}

// A listedRun is a run, or why it could not be loaded.
type listedRun struct {
	seq uint64
	run checkpoint.Run
	err error
}

// runsBefore returns the last n runs that match q and have a Seq below before.
// It merges the stages in one transaction, so a run that moves between them is
// neither missed nor repeated.
func runsBefore(tx *bbolt.Tx, q checkpoint.RunQuery, before uint64, n int) (runs []listedRun, err error) {
	var found []filed
	for stage := checkpoint.Open; stage <= checkpoint.Closed; stage++ {
		if q.Stage == 0 || q.Stage == stage {
			more, intact := filedBefore(tx, q.Thread, slot{stage, before}, n)
			if !intact {
				return nil, corrupt("the list of runs may be missing one")
			}
			found = append(found, more...)
		}
	}
	slices.SortFunc(found, func(a, b filed) int { return cmp.Compare(b.seq, a.seq) })
	for _, f := range found[:min(n, len(found))] {
		r, err := runTable{tx, f.thread}.load(f.slot)
		if err != nil {
			err = fmt.Errorf("thread %q: %w", f.thread, err)
		}
		runs = append(runs, listedRun{f.seq, r, err})
	}
	return runs, nil
}

// filedBefore walks back at most n steps through one stage: of a thread, or of
// the index if thread is empty.
func filedBefore(tx *bbolt.Tx, thread string, from slot, n int) (found []filed, intact bool) {
	b, prefix := tx.Bucket(bucketStages), []byte(nil)
	if t := (runTable{tx, thread}); thread != "" {
		b, prefix = t.bucket(from.stage), t.prefix()
	}
	last := from.append(prefix)
	if !findable(b, last) {
		return nil, false
	}
	stage := last[:len(prefix)+1]
	c := b.Cursor()
	c.Seek(last)
	for k, v := c.Prev(); k != nil && len(found) < n; k, v = c.Prev() {
		if !keyIntact(k, v) || bytes.Compare(k, last) >= 0 {
			return nil, false
		}
		rest := k[min(len(prefix), len(k)):]
		if !bytes.HasPrefix(k, stage) || len(rest) < slotSize {
			break
		}
		found, last = append(found, filed{parseSlot(rest), cmp.Or(thread, string(rest[slotSize:]))}), k
	}
	return found, true
}
