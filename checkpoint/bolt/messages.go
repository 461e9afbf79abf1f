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

// Message implements [checkpoint.InboxSaver].
func (db *DB) Message(ctx context.Context, thread, key string) (checkpoint.Message, error) {
	var m checkpoint.Message
	if err := ctx.Err(); err != nil {
		return m, err
	}
	err := db.view(func(tx *bbolt.Tx) (err error) {
		m, err = inbox{tx, thread}.load(key)
		return err
	})
	if err != nil {
		return m, db.threadError(thread, messageError(key, err))
	}
	return m, nil
}

// Messages implements [checkpoint.InboxSaver].
func (db *DB) Messages(ctx context.Context, thread, to string) iter.Seq2[checkpoint.Message, error] {
	prefix := inbox{thread: thread}.prefix(kindMessage)
	if to != "" {
		prefix = inbox{thread: thread}.addressPrefix(to)
	}
	load := func(tx *bbolt.Tx, listed []byte) (checkpoint.Message, error) {
		key := string(listed[len(prefix):])
		if to != "" {
			key = parseAddressKey(listed).Key
		}
		m, err := inbox{tx, thread}.load(key)
		if errors.Is(err, checkpoint.ErrNotFound) {
			err = corrupt("it is missing")
		}
		if err != nil {
			return checkpoint.Message{Thread: thread, Key: key}, fmt.Errorf("thread %q: %w", thread, messageError(key, err))
		}
		return m, nil
	}
	return db.listMessages(ctx, messageList{bucketInbox, prefix, load})
}

// Due implements [checkpoint.InboxSaver].
func (db *DB) Due(ctx context.Context) iter.Seq2[checkpoint.Message, error] {
	load := func(_ *bbolt.Tx, listed []byte) (checkpoint.Message, error) { return parseDueKey(listed), nil }
	return db.listMessages(ctx, messageList{bucketDue, nil, load})
}

// A messageList is the keys of a bucket that have a prefix. Each stands for the
// message that load returns.
type messageList struct {
	bucket []byte
	prefix []byte
	load   func(tx *bbolt.Tx, key []byte) (checkpoint.Message, error)
}

// A listedMessage is a message, or why it could not be loaded.
type listedMessage struct {
	message checkpoint.Message
	err     error
}

// listMessages reads each page in a transaction of its own, and holds none while
// the caller has the results. Pages grow as those of a log do.
func (db *DB) listMessages(ctx context.Context, l messageList) iter.Seq2[checkpoint.Message, error] {
	return func(yield func(checkpoint.Message, error) bool) {
		from := l.prefix
		for size := firstPage; ; size = min(2*size, largePage) {
			var page []listedMessage
			err := ctx.Err()
			if err == nil {
				err = db.view(func(tx *bbolt.Tx) error {
					page, from = l.page(tx, from, size)
					return nil
				})
				err = fileError(db.path, err)
			}
			if err != nil {
				yield(checkpoint.Message{}, err)
				return
			}
			for _, item := range page {
				if !yield(item.message, fileError(db.path, item.err)) {
					return
				}
			}
			if from == nil {
				return
			}
		}
	}
}

// page returns about size bytes of messages, starting at the key from. It also
// returns where the next page starts, or nil if this is the last.
func (l messageList) page(tx *bbolt.Tx, from []byte, size int) (page []listedMessage, next []byte) {
	b := tx.Bucket(l.bucket)
	if b == nil {
		return nil, nil
	}
	damaged := func() {
		page = append(page, listedMessage{err: corrupt("a list of messages may be missing one")})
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
		from = k
		m, err := l.load(tx, k)
		page = append(page, listedMessage{m, err})
		size -= len(m.Data) + recordCost
		if size <= 0 {
			return page, append(bytes.Clone(k), 0)
		}
	}
	return page, nil
}
