package bolt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// anyStatus lists every thread, for a Query that names no status.
const anyStatus checkpoint.Status = ""

// indexKey returns a key that sorts by status, creation time and id.
func indexKey(status checkpoint.Status, t checkpoint.Thread) []byte {
	key := appendField(nil, string(status))
	key = appendTime(key, t.Created)
	return append(key, t.ID...)
}

// indexedID returns the id in a key of the index, if the key is intact.
func indexedID(key, v []byte) (string, bool) {
	if !keyIntact(key, v) {
		return "", false
	}
	d := decoder{rest: key}
	d.field() // Skip the status.
	if len(d.rest) < 8 {
		return "", false
	}
	return string(d.rest[8:]), true
}

// reindex lists t under its new status. A new thread has no old one.
func reindex(tx *bbolt.Tx, t checkpoint.Thread, was checkpoint.Status) (err error) {
	b := tx.Bucket(bucketIndex)
	if was == "" {
		err = put(b, indexKey(anyStatus, t), nil)
	} else {
		err = b.Delete(indexKey(was, t))
	}
	if err != nil {
		return err
	}
	return put(b, indexKey(t.Status, t), nil)
}

func unindex(tx *bbolt.Tx, t checkpoint.Thread) error {
	b := tx.Bucket(bucketIndex)
	return errors.Join(b.Delete(indexKey(anyStatus, t)), b.Delete(indexKey(t.Status, t)))
}

// unindexByID removes a thread's keys by searching the whole index. It is for
// when the head, which would give those keys, is damaged.
func unindexByID(tx *bbolt.Tx, id string) error {
	b := tx.Bucket(bucketIndex)
	var keys [][]byte
	err := b.ForEach(func(k, v []byte) error {
		if got, ok := indexedID(k, v); ok && got == id {
			keys = append(keys, k)
		}
		return nil
	})
	for _, k := range keys {
		err = errors.Join(err, b.Delete(k))
	}
	return err
}

// Heads and runs are read in pages that grow between these sizes.
const (
	firstListed = 16
	mostListed  = 1024
)

// Threads implements [checkpoint.Saver].
//
// Damage to a page's structure can hide threads or logs without failing any
// checksum. So a listing of all threads that is read to its end makes the same
// check of the file as [DB.Claim], and ends with [checkpoint.ErrCorrupt] if that
// finds damage.
func (db *DB) Threads(ctx context.Context, q checkpoint.Query) iter.Seq2[checkpoint.Thread, error] {
	return func(yield func(checkpoint.Thread, error) bool) {
		l := listing{db: db, query: q, prefix: appendField(nil, string(q.Status))}
		for size := firstListed; !l.done; size = min(2*size, mostListed) {
			l.page = l.page[:0]
			err := ctx.Err()
			if err == nil {
				err = db.view(func(tx *bbolt.Tx) error {
					l.fill(tx, size)
					return nil
				})
				err = fileError(db.path, err)
			}
			for _, item := range l.page {
				if !yield(item.head, item.err) {
					return
				}
			}
			if err != nil {
				yield(checkpoint.Thread{}, err)
				return
			}
		}
		if q.Status != anyStatus || len(q.Metadata) > 0 {
			return
		}
		if err := db.checkComplete(); err != nil {
			yield(checkpoint.Thread{}, fmt.Errorf("%s: threads or their logs may be missing: %w", db.path, err))
		}
	}
}

// checkComplete fails if damage may be hiding something from readers.
func (db *DB) checkComplete() error {
	if db.badHeader {
		return errBadHeader
	}
	return db.checkPages()
}

// A listing walks backwards through one status of the index. It reads each page
// in a transaction of its own, and holds none while the caller has the results.
type listing struct {
	db     *DB
	query  checkpoint.Query
	prefix []byte
	before []byte // before is the last key that was read.
	done   bool
	page   []listedThread
}

// A listedThread is a head, or why it could not be loaded.
type listedThread struct {
	head checkpoint.Thread
	err  error
}

// fill reads the next size entries, and adds those that match to the page.
func (l *listing) fill(tx *bbolt.Tx, size int) {
	damaged := func() {
		l.page = append(l.page, listedThread{err: fileError(l.db.path, corrupt("the index of threads may be missing one"))})
	}
	b := tx.Bucket(bucketIndex)
	if l.before == nil {
		// Start after the latest possible time of creation.
		l.before = append(bytes.Clone(l.prefix), bytes.Repeat([]byte{0xff}, 9)...)
	}
	if !findable(b, l.before) {
		damaged()
	}
	c := b.Cursor()
	c.Seek(l.before)
	for k, v := c.Prev(); k != nil; k, v = c.Prev() {
		id, ok := indexedID(k, v)
		if !ok || bytes.Compare(k, l.before) >= 0 {
			damaged()
			continue
		}
		if !bytes.HasPrefix(k, l.prefix) {
			break
		}
		l.before = append(l.before[:0], k...)
		l.add(tx, id)
		size--
		if size == 0 {
			return
		}
	}
	l.done = true
}

// add puts a thread on the page if it matches or is damaged. It has a guard of
// its own, so that one unreadable head does not end the listing.
func (l *listing) add(tx *bbolt.Tx, id string) {
	var t checkpoint.Thread
	err := guard(func() (err error) {
		t, err = loadHead(tx, id)
		return err
	})
	if errors.Is(err, checkpoint.ErrNotFound) {
		err = corrupt("its head is missing")
	}
	if err != nil || l.query.Match(t) {
		t.ID = id
		l.page = append(l.page, listedThread{t, l.db.threadError(id, err)})
	}
}
