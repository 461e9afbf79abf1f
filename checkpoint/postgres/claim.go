package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/lazyclaim"
)

// A claim holds its thread for as long as the thread's row of deepgraph_claims
// has its owner's id and its number.
type claim struct {
	db     *DB
	thread string
	number int64

	// lazy is set until the first amendment, which is to take the claim. See
	// package lazyclaim.
	lazy atomic.Bool

	release  sync.Once
	released atomic.Bool // released is set even if Release could not reach the server.
}

// errUnowned means that the server refused a claim because our advisory lock is
// not held, as is also the case before a DB's first claim.
var errUnowned = fmt.Errorf("%w: the connection that keeps this process's claims alive was lost", checkpoint.ErrUnavailable)

// Claim implements [checkpoint.Saver]. A takeover that fails with
// [checkpoint.ErrUnavailable] may have used up its token.
func (db *DB) Claim(ctx context.Context, thread string, token checkpoint.Token) (checkpoint.Claim, error) {
	if err := checkName("a thread's id", thread); err != nil {
		return nil, db.wrap(err)
	}
	if token == (checkpoint.Token{}) && lazyclaim.Allowed(ctx) && db.owner.hasLock.Load() && ctx.Err() == nil {
		c := &claim{db: db, thread: thread, number: db.owner.add(thread)}
		c.lazy.Store(true)
		return c, nil
	}
	stale := db.owner.needsSweep()
	c, err := db.claim(ctx, thread, token)
	// The holder may be a claim of ours that could not be released.
	if errors.Is(err, errUnowned) || stale && errors.Is(err, checkpoint.ErrClaimed) {
		err = db.reconcile(ctx)
		if err == nil {
			c, err = db.claim(ctx, thread, token)
		}
	}
	return c, db.threadError(thread, err)
}

// claim asks the server once for a claim.
func (db *DB) claim(ctx context.Context, thread string, token checkpoint.Token) (checkpoint.Claim, error) {
	number := db.owner.add(thread)
	sure := true // If the connection is lost, the claim may have been granted all the same.
	var answer string
	err := db.write(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		err := conn.QueryRow(ctx, `SELECT deepgraph_claim($1, $2, $3, $4, $5)`,
			[]byte(thread), db.owner.id, number, token.Generation, token.Attempt).Scan(&answer)
		sure = !conn.IsClosed()
		return err
	})
	switch {
	case err != nil:
	case answer == "granted":
		return &claim{db: db, thread: thread, number: number}, nil
	case answer == "claimed":
		err = checkpoint.ErrClaimed
	case answer == "fenced":
		err = checkpoint.ErrFenced
	default:
		err = errUnowned
	}
	db.owner.drop(number, sure)
	return nil, err
}

// Claimed implements [checkpoint.ClaimReader].
func (db *DB) Claimed(ctx context.Context, thread string) (bool, error) {
	var claimed bool
	err := db.read(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `SELECT coalesce(
			(SELECT NOT pg_try_advisory_xact_lock_shared(owner) FROM deepgraph_claims WHERE thread = $1), false)`, []byte(thread)).Scan(&claimed)
	})
	return claimed, db.threadError(thread, err)
}

func (c *claim) Write(ctx context.Context, b checkpoint.Batch) error {
	return c.db.threadError(c.thread, c.write(ctx, b))
}

func (c *claim) write(ctx context.Context, b checkpoint.Batch) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case c.released.Load():
		return checkpoint.ErrFenced
	case !b.Changes():
		return c.check(ctx)
	}
	write := &change{thread: c.thread, claim: c, Amendment: checkpoint.Amendment{Batch: b}}
	if err := checkAmendment(&write.Amendment); err != nil {
		return cmp.Or(c.check(ctx), err)
	}
	if err := c.db.commit(ctx, write); err != nil {
		return err
	}
	return write.err
}

// check fails unless c still holds its thread. It takes no lock and commits nothing.
func (c *claim) check(ctx context.Context) error {
	return c.db.read(ctx, func(conn *pgx.Conn) error {
		var held bool
		err := conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM deepgraph_claims
			WHERE thread = $1 AND (owner, number) IS NOT DISTINCT FROM ($2::bigint, $3::bigint))`, c.args()...).Scan(&held)
		if err == nil && !held {
			return checkpoint.ErrFenced
		}
		return err
	})
}

// Release need not be repeated if it fails: the DB goes on trying.
func (c *claim) Release(ctx context.Context) (err error) {
	c.release.Do(func() {
		c.released.Store(true)
		if c.lazy.Load() {
			c.db.owner.drop(c.number, true)
			return
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), internalTimeout)
		defer cancel()
		err = c.db.write(ctx, func(ctx context.Context, conn *pgx.Conn) error {
			_, err := conn.Exec(ctx, `SELECT deepgraph_release($1, $2, $3)`, c.args()...)
			return err
		})
		c.db.owner.drop(c.number, err == nil)
	})
	if errors.Is(err, ErrClosed) {
		return nil
	}
	return c.db.threadError(c.thread, ownTimeout(err))
}

// forget notes that an amendment has released the claim.
func (c *claim) forget() {
	c.release.Do(func() {
		c.released.Store(true)
		c.db.owner.drop(c.number, true)
	})
}

// args names the claim's thread, its owner and its number.
func (c *claim) args() []any { return []any{[]byte(c.thread), c.db.owner.id, c.number} }
