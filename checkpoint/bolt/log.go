package bolt

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/bits"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// Records are read in pages that grow between these sizes, in bytes. Each
// record counts for recordCost more than its data.
const (
	firstPage  = 4 << 10
	largePage  = 1 << 20
	recordCost = 256
)

// Read implements [checkpoint.Saver].
func (db *DB) Read(ctx context.Context, thread, name string, upTo uint64) iter.Seq2[checkpoint.Record, error] {
	return func(yield func(checkpoint.Record, error) bool) {
		// Each page finds its place again from the tail, since the log may have
		// been truncated meanwhile. Keys only rise, so the limit on the key
		// skips any records that were written in place of those removed.
		next := link{key: math.MaxUint64, seq: cmp.Or(upTo, math.MaxUint64)}
		var page []checkpoint.Record
		for size := uint64(firstPage); next.key != 0; size = min(2*size, largePage) {
			if err := ctx.Err(); err != nil {
				yield(checkpoint.Record{}, err)
				return
			}
			page = page[:0]
			err := db.view(func(tx *bbolt.Tx) error {
				l := openLog(tx, thread, name)
				at, err := l.seek(next)
				used := uint64(0)
				for err == nil && at.key != 0 {
					used += at.size + recordCost
					if used > size && len(page) > 0 {
						break
					}
					var data []byte
					data, err = l.data(at)
					if err != nil {
						return err
					}
					page = append(page, checkpoint.Record{Log: name, Seq: at.seq, Data: data})
					at, err = l.load(at.prev)
				}
				next = link{key: at.key, seq: at.seq}
				return err
			})
			// The records that were read before an error are still good.
			for _, r := range page {
				if !yield(r, nil) {
					return
				}
			}
			if err != nil {
				yield(checkpoint.Record{}, db.threadError(thread, logError(name, err)))
				return
			}
		}
	}
}

// Logs implements [checkpoint.Saver].
func (db *DB) Logs(ctx context.Context, thread string) ([]string, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var names []string
	err := db.view(func(tx *bbolt.Tx) error {
		var intact bool
		names, intact = logNames(tx, thread)
		if !intact {
			return corrupt("its logs cannot be listed")
		}
		return nil
	})
	if err == nil {
		err = db.checkNothingHidden(thread)
	}
	if err != nil {
		return nil, db.threadError(thread, err)
	}
	return names, nil
}

// logNames returns the names of a thread's logs, and whether those are surely all.
func logNames(tx *bbolt.Tx, thread string) (names []string, intact bool) {
	prefix := threadKey(thread, kindTail, "")
	tails, intact := scan(tx.Bucket(bucketThreads), prefix)
	for _, e := range tails {
		names = append(names, string(e.key[len(prefix):]))
	}
	return names, intact
}

// deleteLogs deletes a thread's logs. It accepts damaged ones, since deleting is
// the remedy for damage. Records behind a broken link stay in the file.
func deleteLogs(tx *bbolt.Tx, thread string) error {
	names, _ := logNames(tx, thread)
	for _, name := range names {
		l := openLog(tx, thread, name)
		err := l.truncate(0)
		if errors.Is(err, checkpoint.ErrCorrupt) {
			err = l.setTail(tail{})
		}
		if err != nil {
			return logError(name, err)
		}
	}
	return nil
}

func logError(name string, err error) error {
	return fmt.Errorf("log %q: %w", name, err)
}

// A log is one chain of records, within a transaction. The records of all logs
// share one bucket. Each links to the one before it in its own log, and the
// log's tail names the last.
type log struct {
	tx               *bbolt.Tx
	threads, records *bbolt.Bucket
	tailKey          []byte // tailKey also identifies the log in its links' checksums.
}

func openLog(tx *bbolt.Tx, thread, name string) log {
	l := log{tx, tx.Bucket(bucketThreads), tx.Bucket(bucketRecords), threadKey(thread, kindTail, name)}
	l.records.FillPercent = 1 // Keys only rise, so pages need no room for insertions.
	return l
}

// A tail is all that appending needs to know of a log, so that it reads no
// record. It is zero for an empty log.
type tail struct {
	seq uint64 // seq is the Seq of the last record.
	n   uint64 // n is the number of records.

	// keys has the keys of the records that repeated jumps from the last one
	// reach, oldest first, and then that record's own. There is one for each
	// bit that is set in n.
	keys []uint64
}

// key returns the last of the keys, or zero if there are none.
func (t tail) key() uint64 {
	if len(t.keys) == 0 {
		return 0
	}
	return t.keys[len(t.keys)-1]
}

// tail loads the log's tail. Its keys are kept in buf, to save an allocation.
func (l log) tail(buf *[64]uint64) (tail, error) {
	body, err := get(l.threads, l.tailKey, "its tail")
	if body == nil {
		return tail{}, err
	}
	d := decoder{rest: body}
	t := tail{seq: d.number(), n: d.number(), keys: buf[:0]}
	for len(d.rest) > 0 {
		t.keys = append(t.keys, d.number())
	}
	if d.bad || len(t.keys) != bits.OnesCount64(t.n) {
		return tail{}, corrupt("its tail is malformed")
	}
	return t, nil
}

// setTail stores t. An empty log has no entry, and so is not listed.
func (l log) setTail(t tail) error {
	if t.n == 0 {
		return l.threads.Delete(l.tailKey)
	}
	v := newValue(8 + 4*len(t.keys))
	v = binary.AppendUvarint(v, t.seq)
	v = binary.AppendUvarint(v, t.n)
	for _, key := range t.keys {
		v = binary.AppendUvarint(v, key)
	}
	return putValue(l.threads, l.tailKey, v)
}

// last returns the last link, which is zero in an empty log.
func (l log) last() (link, error) {
	t, err := l.tail(new([64]uint64))
	if err != nil {
		return link{}, err
	}
	return l.load(t.key())
}

// seek returns the last link whose key and seq are at most limit's, in
// O(log² n) steps.
func (l log) seek(limit link) (link, error) {
	beyond := func(k link) bool { return k.key > limit.key || k.seq > limit.seq }
	at, err := l.last()
	for err == nil && beyond(at) {
		// A jump is only a short cut, so one that leads to damage is ignored.
		far, jumpErr := l.load(at.jump)
		if jumpErr == nil && beyond(far) {
			at = far
			continue
		}
		at, err = l.load(at.prev)
	}
	return at, err
}

// append adds records to the end of the log. Their Seqs must rise.
func (l log) append(records []checkpoint.Record) error {
	t, err := l.tail(new([64]uint64))
	if err != nil {
		return err
	}
	for _, r := range records {
		if r.Seq <= t.seq {
			return fmt.Errorf("%w: %d after %d", checkpoint.ErrOutOfOrder, r.Seq, t.seq)
		}
		k := link{seq: r.Seq, n: t.n + 1, prev: t.key()}
		k.key, err = l.records.NextSequence()
		if err != nil {
			return err
		}
		// Record n jumps to record n&(n-1), which has one bit fewer set.
		t.keys = t.keys[:bits.OnesCount64(k.n)-1]
		k.jump = t.key()
		if err := l.store(k, r.Data); err != nil {
			return err
		}
		t = tail{k.seq, k.n, append(t.keys, k.key)}
	}
	return l.setTail(t)
}

// truncate removes the records whose seq is at least from.
func (l log) truncate(from uint64) error {
	at, err := l.last()
	removed := cut{newest: at.key}
	later := isDeferring(l.tx)
	for err == nil && at.key != 0 && at.seq >= from {
		if !later {
			if err := l.remove(at); err != nil {
				return err
			}
		}
		removed.count++
		at, err = l.load(at.prev)
	}
	if err == nil && later {
		err = l.deferCut(removed)
	}
	if err != nil {
		return err
	}
	t := tail{at.seq, at.n, make([]uint64, bits.OnesCount64(at.n))}
	for i := range slices.Backward(t.keys) {
		t.keys[i] = at.key
		at, _ = l.load(at.jump) // Damage gives a zero link, which only loses the short cut.
	}
	return l.setTail(t)
}
