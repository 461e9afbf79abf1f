package bolt

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"time"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// Thread implements [checkpoint.Saver].
func (db *DB) Thread(ctx context.Context, id string) (checkpoint.Thread, error) {
	var t checkpoint.Thread
	if err := ctx.Err(); err != nil {
		return t, err
	}
	err := db.view(func(tx *bbolt.Tx) (err error) {
		t, err = loadHead(tx, id)
		return err
	})
	return t, db.threadError(id, db.checkMissing(err))
}

// loadHead returns a head that stays valid after the transaction.
func loadHead(tx *bbolt.Tx, id string) (checkpoint.Thread, error) {
	t, err := peekHead(tx.Bucket(bucketThreads), threadKey(id, kindHead, ""), id)
	t.Data = bytes.Clone(t.Data)
	return t, err
}

// peekHead returns a head whose Data is valid only in the transaction.
func peekHead(threads *bbolt.Bucket, key []byte, id string) (checkpoint.Thread, error) {
	body, err := get(threads, key, "its head")
	switch {
	case err != nil:
		return checkpoint.Thread{}, err
	case body == nil:
		return checkpoint.Thread{}, checkpoint.ErrNotFound
	}
	return decodeHead(id, body)
}

// updateHead applies b to a thread's head, which it creates if need be, and
// keeps the index in step.
func updateHead(tx *bbolt.Tx, id string, b checkpoint.Batch) error {
	threads := tx.Bucket(bucketThreads)
	key := threadKey(id, kindHead, "")
	t, err := peekHead(threads, key, id)
	if err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
		return err
	}
	t.ID = id
	was := placeOf(t)
	t.Apply(b)
	if placeOf(t) != was {
		if err := reindex(tx, t, was); err != nil {
			return err
		}
	}
	v := appendHead(newValue(48+len(t.Data)), t)
	return putValue(threads, key, v)
}

// deleteHead deletes a thread's head and its entries in the index, even if the
// head is damaged.
func deleteHead(tx *bbolt.Tx, id string) error {
	t, err := loadHead(tx, id)
	switch {
	case errors.Is(err, checkpoint.ErrNotFound):
		return nil
	case err != nil:
		err = unindexByID(tx, id)
	default:
		err = unindex(tx, t)
	}
	if err != nil {
		return err
	}
	return tx.Bucket(bucketThreads).Delete(threadKey(id, kindHead, ""))
}

// flagAsleep is stored among a head's metadata, with the empty value that no real pair has.
const flagAsleep = "asleep"

func appendHead(b []byte, t checkpoint.Thread) []byte {
	b = appendField(b, string(t.Status))
	b = binary.AppendUvarint(b, uint64(t.Created.UnixMicro()))
	b = binary.AppendUvarint(b, uint64(t.Updated.UnixMicro()))
	b = binary.AppendUvarint(b, t.Seq)
	b = appendField(b, t.Data)
	for k, v := range t.Metadata {
		b = appendField(appendField(b, k), v)
	}
	if t.Asleep {
		b = appendField(appendField(b, flagAsleep), "")
	}
	return b
}

func decodeHead(id string, body []byte) (checkpoint.Thread, error) {
	d := decoder{rest: body}
	t := checkpoint.Thread{
		ID:      id,
		Status:  checkpoint.Status(d.field()),
		Created: time.UnixMicro(int64(d.number())).UTC(),
		Updated: time.UnixMicro(int64(d.number())).UTC(),
		Seq:     d.number(),
	}
	data := d.field()
	if len(data) > 0 {
		t.Data = data
	}
	for len(d.rest) > 0 {
		k := string(d.field())
		v := string(d.field())
		switch {
		case k == flagAsleep && v == "":
			t.Asleep = true
		case t.Metadata == nil:
			t.Metadata = map[string]string{k: v}
		default:
			t.Metadata[k] = v
		}
	}
	if d.bad {
		return checkpoint.Thread{}, corrupt("its head is malformed")
	}
	return t, nil
}
