package bolt

import (
	"context"
	"encoding/binary"
	"sync"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A claim lives in memory, since the file's lock keeps other processes out.
type claim struct {
	db     *DB
	thread string

	// Release waits for the writes in progress, or one that had passed the
	// fence could land after the next holder has read the thread.
	writing sync.RWMutex
}

// Claim implements [checkpoint.Saver].
//
// The first call reads the whole file once, because writing beside a damaged
// page could spread the damage. If it finds one, every call fails with
// [checkpoint.ErrCorrupt], and reading still works.
func (db *DB) Claim(ctx context.Context, thread string, token checkpoint.Token) (checkpoint.Claim, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c := &claim{db: db, thread: thread}
	if err := c.acquire(token); err != nil {
		return nil, db.threadError(thread, err)
	}
	return c, nil
}

// Claimed implements [checkpoint.ClaimReader]. No other process can hold a claim
// while this one has the file open.
func (db *DB) Claimed(ctx context.Context, thread string) (bool, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.holders[thread] != nil, ctx.Err()
}

func (c *claim) acquire(token checkpoint.Token) error {
	db := c.db
	if err := db.checkWritable(); err != nil {
		return err
	}
	if token != (checkpoint.Token{}) {
		return db.commit(func(tx *bbolt.Tx) (bool, error) { return c.takeOver(tx, token) })
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.holders[c.thread] != nil {
		return checkpoint.ErrClaimed
	}
	db.holders[c.thread] = c
	return nil
}

// takeOver changes the holder between two commits, so each write of the old
// holder is either visible to the new one or fenced.
func (c *claim) takeOver(tx *bbolt.Tx, token checkpoint.Token) (wrote bool, err error) {
	b, key := tx.Bucket(bucketThreads), threadKey(c.thread, kindToken, "")
	body, err := get(b, key, "its token")
	if err != nil {
		return false, err
	}
	d := decoder{rest: body}
	if token.Compare(checkpoint.Token{Generation: d.number(), Attempt: d.number()}) <= 0 {
		return false, checkpoint.ErrFenced
	}
	tx.OnCommit(func() {
		c.db.mu.Lock()
		defer c.db.mu.Unlock()
		c.db.holders[c.thread] = c
	})
	return true, put(b, key, binary.AppendUvarint(binary.AppendUvarint(nil, token.Generation), token.Attempt))
}

func (c *claim) check() error {
	c.db.mu.Lock()
	defer c.db.mu.Unlock()
	if c.db.holders[c.thread] != c {
		return checkpoint.ErrFenced
	}
	return c.db.usable()
}

func (c *claim) Write(ctx context.Context, b checkpoint.Batch) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.writing.RLock()
	defer c.writing.RUnlock()
	err := c.check()
	if err == nil && (b.Delete || b.Stores()) {
		err = c.db.commit(func(tx *bbolt.Tx) (bool, error) {
			if err := c.check(); err != nil {
				return false, err
			}
			return true, applyBatch(tx, c.thread, b)
		})
	}
	if err == nil && b.Delete {
		c.db.watchers.Signal(c.thread)
	}
	return c.db.threadError(c.thread, err)
}

func (c *claim) Release(context.Context) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.db.mu.Lock()
	defer c.db.mu.Unlock()
	if c.db.holders[c.thread] == c {
		delete(c.db.holders, c.thread)
	}
	return nil
}

func applyBatch(tx *bbolt.Tx, thread string, b checkpoint.Batch) error {
	if b.Delete {
		if err := deleteLogs(tx, thread); err != nil {
			return err
		}
		if err := (runTable{tx, thread}).removeAll(); err != nil {
			return err
		}
		if err := deleteHead(tx, thread); err != nil {
			return err
		}
	}
	if !b.Stores() {
		return nil
	}
	for name, from := range b.Truncate {
		if err := openLog(tx, thread, name).truncate(from); err != nil {
			return logError(name, err)
		}
	}
	for rest := b.Append; len(rest) > 0; {
		name, n := rest[0].Log, 1
		for n < len(rest) && rest[n].Log == name {
			n++
		}
		if err := openLog(tx, thread, name).append(rest[:n]); err != nil {
			return logError(name, err)
		}
		rest = rest[n:]
	}
	return updateHead(tx, thread, b)
}
