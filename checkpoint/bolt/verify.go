package bolt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// verify checks every page of a closed file, and the checksums of all that it holds.
func verify(ctx context.Context, path string) error {
	db, _, err := openReadOnly(path)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }() // Nothing was written.
	if err := db.checkComplete(); err != nil {
		return err
	}
	err = db.view(func(tx *bbolt.Tx) error {
		for _, name := range slices.Concat(buckets, format2Buckets) {
			if err := verifyBucket(ctx, tx, name); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, checkpoint.ErrCorrupt) {
		return fmt.Errorf("%w; %s", err, salvage)
	}
	return err
}

// verifyBucket checks a bucket's seals. Records and chunks have none, and are checked
// through the tails that lead to them.
func verifyBucket(ctx context.Context, tx *bbolt.Tx, name []byte) error {
	b := tx.Bucket(name)
	if b == nil || bytes.Equal(name, bucketRecords) || bytes.Equal(name, bucketChunks) {
		return nil
	}
	return b.ForEach(func(key, v []byte) error {
		if _, ok := unseal(key, v); !ok {
			return corrupt("the entry %.80q of bucket %q fails its checksum", key, name)
		}
		thread, kind, logName := parseThreadKey(key)
		if kind != kindTail || !bytes.Equal(name, bucketThreads) {
			return ctx.Err()
		}
		if err := openLog(tx, thread, logName).verify(); err != nil {
			return fmt.Errorf("thread %q: %w", thread, logError(logName, err))
		}
		return ctx.Err()
	})
}

func (l log) verify() error {
	at, err := l.last()
	for err == nil && at.key != 0 {
		if _, err := l.data(at); err != nil {
			return err
		}
		at, err = l.load(at.prev)
	}
	return err
}

// parseThreadKey is the inverse of threadKey. The kind is zero if key is not of that form.
func parseThreadKey(key []byte) (thread string, kind byte, name string) {
	d := decoder{rest: key}
	id := d.field()
	if len(d.rest) == 0 {
		return "", 0, ""
	}
	return string(id), d.rest[0], string(d.rest[1:])
}
