package bolt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// The index holds a list for each status, under its name, and these. A thread that
// is asleep is not in the list of those that are paused.
const (
	allList     = ""
	asleepList  = "\x00asleep"
	ownerPrefix = "\x00owner " // The owner's name follows.
)

// A place says which lists have a thread. It is zero for one that does not exist.
type place struct {
	status checkpoint.Status
	asleep bool
	owner  string
}

func placeOf(t checkpoint.Thread) place {
	return place{t.Status, t.Asleep, t.Metadata[checkpoint.OwnerKey]}
}

func (p place) lists() []string {
	if p.status == "" {
		return nil
	}
	lists := []string{allList, string(p.status)}
	if p.asleep {
		lists[1] = asleepList
	}
	if p.owner != "" {
		lists = append(lists, ownerPrefix+p.owner)
	}
	return lists
}

// listsFor returns lists that together have each thread which q selects, once.
func listsFor(q checkpoint.Query) []string {
	owner := q.Metadata[checkpoint.OwnerKey]
	switch {
	case owner != "":
		return []string{ownerPrefix + owner}
	case q.Status == checkpoint.Paused && !q.SkipAsleep:
		return []string{string(q.Status), asleepList}
	}
	return []string{string(q.Status)}
}

// indexKey returns a key that sorts by list, creation time and id.
func indexKey(list string, t checkpoint.Thread) []byte {
	key := appendField(nil, list)
	key = appendTime(key, t.Created)
	return append(key, t.ID...)
}

// indexedID returns the id in a key of the index, if the key is intact.
func indexedID(key, v []byte) (string, bool) {
	if !keyIntact(key, v) {
		return "", false
	}
	d := decoder{rest: key}
	d.field() // Skip the list's name.
	if len(d.rest) < 8 {
		return "", false
	}
	return string(d.rest[8:]), true
}

// reindex moves t from the lists that it was in to those that it now belongs in.
func reindex(tx *bbolt.Tx, t checkpoint.Thread, was place) (err error) {
	now := placeOf(t)
	if now.asleep || now.owner != "" {
		err = upgradeFormat(tx) // Code that reads only format 1 would not keep these lists in step.
	}
	b := tx.Bucket(bucketIndex)
	from, to := was.lists(), now.lists()
	for _, list := range from {
		if !slices.Contains(to, list) {
			err = errors.Join(err, b.Delete(indexKey(list, t)))
		}
	}
	for _, list := range to {
		if !slices.Contains(from, list) {
			err = errors.Join(err, put(b, indexKey(list, t), nil))
		}
	}
	return err
}

func unindex(tx *bbolt.Tx, t checkpoint.Thread) (err error) {
	for _, list := range placeOf(t).lists() {
		err = errors.Join(err, tx.Bucket(bucketIndex).Delete(indexKey(list, t)))
	}
	return err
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
		// Start after the latest possible time of creation.
		l := listing{db: db, query: q, before: bytes.Repeat([]byte{0xff}, timeSize+1)}
		for size := firstListed; !l.done; size = min(2*size, mostListed) {
			l.page = l.page[:0]
			err := ctx.Err()
			if err == nil {
				err = db.view(func(tx *bbolt.Tx) error { return l.fill(tx, size) })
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
		if q.Status != "" || len(q.Metadata) > 0 {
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

// A listing walks backwards through lists of the index. It reads each page
// in a transaction of its own, and holds none while the caller has the results.
type listing struct {
	db     *DB
	query  checkpoint.Query
	before []byte // before is the time and id in the last key that was read.
	done   bool
	page   []listedThread
}

// A listedThread is a head, or why it could not be loaded.
type listedThread struct {
	head checkpoint.Thread
	err  error
}

// fill reads the next size entries, and adds those that match to the page.
func (l *listing) fill(tx *bbolt.Tx, size int) error {
	var found [][]byte
	var err error
	for _, list := range listsFor(l.query) {
		// An unreadable page of the index must not hide the keys that come before it.
		err = errors.Join(err, guard(func() error {
			l.readList(tx, list, size, func(position []byte) { found = append(found, position) })
			return nil
		}))
	}
	slices.SortFunc(found, func(a, b []byte) int { return bytes.Compare(b, a) })
	l.done = len(found) < size
	for _, position := range found[:min(size, len(found))] {
		l.before = append(l.before[:0], position...)
		l.add(tx, string(position[timeSize:]))
	}
	return err
}

// readList calls found with the time and id in each of a list's next size keys.
func (l *listing) readList(tx *bbolt.Tx, list string, size int, found func([]byte)) {
	damaged := func() {
		l.page = append(l.page, listedThread{err: fileError(l.db.path, corrupt("the index of threads may be missing one"))})
	}
	b := tx.Bucket(bucketIndex)
	prefix := appendField(nil, list)
	before := slices.Concat(prefix, l.before)
	if !findable(b, before) {
		damaged()
	}
	c := b.Cursor()
	c.Seek(before)
	for k, v := c.Prev(); k != nil && size > 0; k, v = c.Prev() {
		_, ok := indexedID(k, v)
		if !ok || bytes.Compare(k, before) >= 0 {
			damaged()
			continue
		}
		if !bytes.HasPrefix(k, prefix) {
			break
		}
		before = k
		found(k[len(prefix):])
		size--
	}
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
