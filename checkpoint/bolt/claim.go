package bolt

import (
	"context"
	"encoding/binary"
	"sync"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A claim is the right to write one thread, for as long as it is the one in
// db.holders. It need not be stored, since the file's lock keeps other
// processes out.
type claim struct {
	db     *DB
	thread string

	// Writes hold writing for reading, so that Release can wait for them.
	// Otherwise a write that had passed its check could be committed after the
	// next holder had read the thread.
	writing sync.RWMutex

	// leaving is set while an amendment that releases the claim is being committed,
	// and is closed afterwards. Readers can see a commit a moment before its writer
	// learns of it, so a claimant waits for this instead of failing. db.mu guards it.
	leaving chan struct{}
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

// acquire makes c the thread's holder. Only a takeover writes to the file.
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
	for holder := db.holders[c.thread]; holder != nil; holder = db.holders[c.thread] {
		leaving := holder.leaving
		if leaving == nil {
			return checkpoint.ErrClaimed
		}
		db.mu.Unlock()
		<-leaving
		db.mu.Lock()
	}
	db.holders[c.thread] = c
	return nil
}

// leave makes claimants wait until the function that it returns is called.
func (c *claim) leave() (stop func()) {
	leaving := make(chan struct{})
	c.db.mu.Lock()
	defer c.db.mu.Unlock()
	c.leaving = leaving
	return func() {
		c.db.mu.Lock()
		defer c.db.mu.Unlock()
		c.leaving = nil
		close(leaving)
	}
}

// takeOver stores token if it is the thread's highest. The holder changes once
// tx has committed and before the next transaction begins, so each write of the
// old holder is either visible to the new one or fenced.
func (c *claim) takeOver(tx *bbolt.Tx, token checkpoint.Token) (wrote bool, err error) {
	b := tx.Bucket(bucketThreads)
	key := threadKey(c.thread, kindToken, "")
	body, err := get(b, key, "its token")
	if err != nil {
		return false, err
	}
	d := decoder{rest: body}
	highest := checkpoint.Token{Generation: d.number(), Attempt: d.number()}
	if token.Compare(highest) <= 0 {
		return false, checkpoint.ErrFenced
	}
	tx.OnCommit(func() {
		c.db.mu.Lock()
		defer c.db.mu.Unlock()
		c.db.holders[c.thread] = c
	})
	body = binary.AppendUvarint(nil, token.Generation)
	body = binary.AppendUvarint(body, token.Attempt)
	return true, put(b, key, body)
}

// check fails unless c still holds its thread and the DB is usable.
func (c *claim) check() error {
	c.db.mu.Lock()
	defer c.db.mu.Unlock()
	if c.db.holders[c.thread] != c {
		return checkpoint.ErrFenced
	}
	return c.db.checkUsable()
}

func (c *claim) Write(ctx context.Context, b checkpoint.Batch) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.writing.RLock()
	defer c.writing.RUnlock()
	err := c.check()
	if err == nil && b.Changes() {
		err = c.db.commit(func(tx *bbolt.Tx) (bool, error) {
			// A takeover may have been committed while this change was queued.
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
	c.drop()
	return nil
}

// drop frees the thread, if c still holds it.
func (c *claim) drop() {
	c.db.mu.Lock()
	defer c.db.mu.Unlock()
	if c.db.holders[c.thread] == c {
		delete(c.db.holders, c.thread)
	}
}

// applyBatch deletes, changes the inbox, truncates, appends and updates the head.
// After an error, tx must be rolled back.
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
		if err := (inbox{tx, thread}).removeAll(); err != nil {
			return err
		}
	}
	if err := (inbox{tx, thread}).change(b.Drop, b.Post); err != nil {
		return err
	}
	if !b.Stores() {
		return nil
	}
	for name, from := range b.Truncate {
		if err := openLog(tx, thread, name).truncate(from); err != nil {
			return logError(name, err)
		}
	}
	// Consecutive records of one log share an update of its tail.
	for rest := b.Append; len(rest) > 0; {
		name := rest[0].Log
		n := 1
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
