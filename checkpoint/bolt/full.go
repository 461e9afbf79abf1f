package bolt

import (
	"encoding/binary"
	"errors"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// bbolt copies each page that it changes, and a thread shares its pages with others. So
// removing many records at once takes room, just when there is none.
//
// A change that finds the disk full is therefore tried again in another way: it only
// moves the tails, and notes what they have cut off. Those records are then removed a
// few at a time, in commits that reuse the pages which the ones before have freed. If
// that is cut short, the next such change goes on with it.

var (
	// bucketCuts has each cut under the key of its newest record. It exists only while there are any.
	bucketCuts = []byte("cuts")

	// keyDeferring is in that bucket during a transaction that is to note its cuts.
	keyDeferring = []byte("deferring")
)

// A cut is a run of records that a log no longer has.
type cut struct{ newest, count uint64 }

func isDeferring(tx *bbolt.Tx) bool {
	b := tx.Bucket(bucketCuts)
	return b != nil && b.Get(keyDeferring) != nil
}

func (l log) deferCut(c cut) error {
	if c.count == 0 {
		return nil
	}
	body := append(binary.AppendUvarint(nil, c.count), l.tailKey...)
	return put(l.tx.Bucket(bucketCuts), recordKey(c.newest), body)
}

// commitWhenFull tries again a change that has failed with full, if it removes records.
func (db *DB) commitWhenFull(apply applyFunc, full error) error {
	err := db.update(func(tx *bbolt.Tx) error {
		cuts, err := tx.CreateBucketIfNotExists(bucketCuts)
		if err != nil {
			return err
		}
		if err := put(cuts, keyDeferring, nil); err != nil {
			return err
		}
		if _, err := apply(tx); err != nil {
			return err
		}
		if err := cuts.Delete(keyDeferring); err != nil {
			return err
		}
		if first, _ := cuts.Cursor().First(); first == nil {
			return full
		}
		return nil
	})
	db.removeCuts()
	return err
}

// mostRemoved bounds the records that one of those commits removes.
const mostRemoved = 1024

// removeCuts removes as many records in each commit as there is room for. A failure
// leaves the rest for later, and costs only their space.
func (db *DB) removeCuts() {
	for n := 1; n > 0; {
		err := db.update(func(tx *bbolt.Tx) error { return removeFromCut(tx, n) })
		switch {
		case err == nil:
			n = min(2*n, mostRemoved)
		case errors.Is(err, checkpoint.ErrFull):
			n /= 2
		default:
			return
		}
	}
}

// removeFromCut removes up to n records of one cut, or fails with errUnchanged if there is none.
func removeFromCut(tx *bbolt.Tx, n int) error {
	cuts := tx.Bucket(bucketCuts)
	if cuts == nil {
		return errUnchanged
	}
	key, v := cuts.Cursor().First()
	if key == nil {
		return tx.DeleteBucket(bucketCuts)
	}
	body, intact := unseal(key, v)
	if err := cuts.Delete(key); err != nil || !intact {
		return err
	}
	d := decoder{rest: body}
	c := cut{newest: binary.BigEndian.Uint64(key), count: d.number()}
	thread, _, name := parseThreadKey(d.rest)
	l := openLog(tx, thread, name)
	for ; n > 0 && c.count > 0; n-- {
		at, err := l.load(c.newest)
		if err != nil {
			return nil //nolint:nilerr // Records behind a broken link stay in the file.
		}
		if err := l.remove(at); err != nil {
			return err
		}
		c = cut{at.prev, c.count - 1}
	}
	return l.deferCut(c)
}
