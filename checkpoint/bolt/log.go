package bolt

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"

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
		// been cut meanwhile. The key keeps out what was written in its place.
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
				for used := uint64(0); err == nil && at.key != 0; at, err = l.load(at.prev) {
					if used += at.size + recordCost; used > size && len(page) > 0 {
						break
					}
					data, err := l.data(at)
					if err != nil {
						return err
					}
					page = append(page, checkpoint.Record{Log: name, Seq: at.seq, Data: data})
				}
				next = link{key: at.key, seq: at.seq}
				return err
			})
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
		if names, intact = logNames(tx, thread); !intact {
			return corrupt("its logs cannot be listed")
		}
		return nil
	})
	if err != nil {
		return nil, db.threadError(thread, err)
	}
	return names, nil
}

func logNames(tx *bbolt.Tx, thread string) (names []string, intact bool) {
	prefix := threadKey(thread, kindTail, "")
	tails, intact := scan(tx.Bucket(bucketThreads), prefix)
	for _, e := range tails {
		names = append(names, string(e.key[len(prefix):]))
	}
	return names, intact
}

// deleteLogs works on damaged logs too, since that is how to be rid of them.
// Records behind a broken link stay in the file, out of reach.
func deleteLogs(tx *bbolt.Tx, thread string) error {
	names, _ := logNames(tx, thread)
	for _, name := range names {
		l := openLog(tx, thread, name)
		err := l.truncate(0)
		if errors.Is(err, checkpoint.ErrCorrupt) {
			err = l.setTail(0)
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

// A log is one chain of records, within a transaction.
type log struct {
	tx               *bbolt.Tx
	threads, records *bbolt.Bucket
	tailKey          []byte // which also names the log in its links' checksums
}

func openLog(tx *bbolt.Tx, thread, name string) log {
	l := log{tx, tx.Bucket(bucketThreads), tx.Bucket(bucketRecords), threadKey(thread, kindTail, name)}
	l.records.FillPercent = 1 // keys only rise
	return l
}

// tail returns the last link, which is zero in an empty log.
func (l log) tail() (link, error) {
	body, err := get(l.threads, l.tailKey, "its tail")
	if err != nil {
		return link{}, err
	}
	key, _ := binary.Uvarint(body)
	return l.load(key)
}

func (l log) setTail(key uint64) error {
	if key == 0 {
		return l.threads.Delete(l.tailKey)
	}
	return put(l.threads, l.tailKey, binary.AppendUvarint(nil, key))
}

// seek returns the last link whose key and seq are at most limit's, in
// O(log² n) steps.
func (l log) seek(limit link) (link, error) {
	beyond := func(k link) bool { return k.key > limit.key || k.seq > limit.seq }
	at, err := l.tail()
	for err == nil && beyond(at) {
		// A jump is only a short cut, so one that leads to damage is passed up.
		if far, err := l.load(at.jump); err == nil && beyond(far) {
			at = far
			continue
		}
		at, err = l.load(at.prev)
	}
	return at, err
}

func (l log) append(r checkpoint.Record) error {
	last, err := l.tail()
	if err != nil {
		return err
	}
	if r.Seq <= last.seq {
		return fmt.Errorf("%w: %d after %d", checkpoint.ErrOutOfOrder, r.Seq, last.seq)
	}
	k := link{seq: r.Seq, n: last.n + 1, prev: last.key}
	if k.key, err = l.records.NextSequence(); err != nil {
		return err
	}
	far := last
	for far.n > k.n&(k.n-1) {
		far, _ = l.load(far.jump) // zero after damage, which only costs the short cut
	}
	k.jump = far.key
	if err := l.store(k, r.Data); err != nil {
		return err
	}
	return l.setTail(k.key)
}

// truncate removes the records whose seq is at least from.
func (l log) truncate(from uint64) error {
	at, err := l.tail()
	for ; err == nil && at.key != 0 && at.seq >= from; at, err = l.load(at.prev) {
		if err := l.remove(at); err != nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	return l.setTail(at.key)
}
