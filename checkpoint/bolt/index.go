package bolt

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"iter"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// anyStatus lists every thread, for a Query that names no status.
const anyStatus checkpoint.Status = ""

// indexKey sorts by status, creation time and id.
func indexKey(status checkpoint.Status, t checkpoint.Thread) []byte {
	key := appendField(nil, string(status))
	key = binary.BigEndian.AppendUint64(key, uint64(t.Created.UnixMicro())^1<<63)
	return append(key, t.ID...)
}

// indexedID returns the id in a key of the index, if the key is intact.
func indexedID(key, v []byte) (string, bool) {
	if !keyIntact(key, v) {
		return "", false
	}
	d := decoder{rest: key}
	if d.field(); len(d.rest) < 8 {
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

// unindexByID searches the whole index, for want of a readable head.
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
func (db *DB) Threads(ctx context.Context, q checkpoint.Query) iter.Seq2[checkpoint.Thread, error] {
	return func(yield func(checkpoint.Thread, error) bool) {
		l := listing{db: db, query: q, prefix: appendField(nil, string(q.Status))}
		for size := firstListed; !l.done; size = min(2*size, mostListed) {
			l.page = l.page[:0]
			err := ctx.Err()
			if err == nil {
				err = fileError(db.path, db.view(func(tx *bbolt.Tx) error { l.fill(tx, size); return nil }))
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
	}
}

// A listing walks backwards through one status of the index.
type listing struct {
	db     *DB
	query  checkpoint.Query
	prefix []byte
	before []byte // the last key read
	done   bool
	page   []listed
}

type listed struct {
	head checkpoint.Thread
	err  error
}

// fill reads the next size entries, and adds those that match to the page.
func (l *listing) fill(tx *bbolt.Tx, size int) {
	damaged := func() {
		l.page = append(l.page, listed{err: fileError(l.db.path, corrupt("the index of threads may be missing one"))})
	}
	b := tx.Bucket(bucketIndex)
	if l.before == nil {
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
		if size--; size == 0 {
			return
		}
	}
	l.done = true
}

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
		l.page = append(l.page, listed{t, l.db.threadError(id, err)})
	}
}
