package bolt

import (
	"bytes"
	"context"
	"errors"
	"iter"

	"go.etcd.io/bbolt"
)

// A keyRange is the keys of a bucket that have a prefix, starting at from. Each stands
// for what load returns, and is passed over if that is errExpired.
type keyRange[T any] struct {
	what         string // what names the things that are listed, in errors.
	bucket       []byte
	prefix, from []byte
	load         func(tx *bbolt.Tx, key []byte) (T, error)
	size         func(T) int
}

// A loaded is one thing of a keyRange, or why it could not be loaded.
type loaded[T any] struct {
	value T
	err   error
}

// all reads each page in a transaction of its own, and holds none while the
// caller has the results. Pages grow as those of a log do.
func (l keyRange[T]) all(ctx context.Context, db *DB) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		from := l.from
		for size := firstPage; ; size = min(2*size, largePage) {
			var page []loaded[T]
			err := ctx.Err()
			if err == nil {
				err = db.view(func(tx *bbolt.Tx) error {
					page, from = l.page(tx, from, size)
					return nil
				})
				err = fileError(db.path, err)
			}
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range page {
				if !yield(item.value, fileError(db.path, item.err)) {
					return
				}
			}
			if from == nil {
				return
			}
		}
	}
}

// page returns about size bytes of the range, starting at the key from. It also
// returns where the next page starts, or nil if this is the last.
func (l keyRange[T]) page(tx *bbolt.Tx, from []byte, size int) (page []loaded[T], next []byte) {
	b := tx.Bucket(l.bucket)
	if b == nil {
		return nil, nil
	}
	damaged := func() {
		page = append(page, loaded[T]{err: corrupt("a list of %s may be missing one", l.what)})
	}
	if !findable(b, from) {
		damaged()
	}
	c := b.Cursor()
	for k, v := c.Seek(from); k != nil; k, v = c.Next() {
		if !keyIntact(k, v) || bytes.Compare(k, from) < 0 {
			damaged()
			continue
		}
		if !bytes.HasPrefix(k, l.prefix) {
			break
		}
		// A page ends only once the next key is seen to be in order, since damage can put
		// a later entry in an earlier one's place.
		if size <= 0 {
			return page, append(bytes.Clone(from), 0)
		}
		from = k
		value, err := l.load(tx, k)
		if !errors.Is(err, errExpired) {
			page = append(page, loaded[T]{value, err})
		}
		size -= l.size(value) + recordCost
	}
	return page, nil
}
