package bolt

import (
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
	return db.listMessages(ctx, bucketInbox, prefix, load)
}

// Due implements [checkpoint.InboxSaver].
func (db *DB) Due(ctx context.Context) iter.Seq2[checkpoint.Message, error] {
	load := func(_ *bbolt.Tx, listed []byte) (checkpoint.Message, error) { return parseDueKey(listed), nil }
	return db.listMessages(ctx, bucketDue, nil, load)
}

// listMessages yields what load returns for each key of a bucket that has a prefix.
func (db *DB) listMessages(ctx context.Context, bucket, prefix []byte, load func(*bbolt.Tx, []byte) (checkpoint.Message, error)) iter.Seq2[checkpoint.Message, error] {
	size := func(m checkpoint.Message) int { return len(m.Data) }
	l := keyRange[checkpoint.Message]{what: "messages", bucket: bucket, prefix: prefix, from: prefix, load: load, size: size}
	return l.all(ctx, db)
}
