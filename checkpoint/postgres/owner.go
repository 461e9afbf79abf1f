package postgres

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

// An owner is a DB as the holder of claims. From its first claim on, it keeps
// one advisory lock on a connection of its own, which tells the server that all
// of them are alive. Safety does not rest on that lock: each write checks its
// claim's number.
type owner struct {
	id int64 // the lock's key

	turn    chan struct{} // a mutex for the next two, which a context can stop waiting for
	conn    *pgx.Conn
	started bool

	mu     sync.Mutex
	last   int64              // the latest claim's number
	held   map[int64]struct{} // claims held or being taken
	doubts int                // counts the times that the server may have kept one that we dropped
	swept  int                // how many of those a sweep has settled
}

func (o *owner) add() (number int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.last++
	o.held[o.last] = struct{}{}
	return o.last
}

// drop forgets a claim, and sure says that the server has too.
func (o *owner) drop(number int64, sure bool) {
	o.mu.Lock()
	delete(o.held, number)
	o.mu.Unlock()
	if !sure {
		o.doubt()
	}
}

// doubt asks for a sweep.
func (o *owner) doubt() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.doubts++
}

func (o *owner) inDoubt() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.doubts != o.swept
}

// stayAlive notices a lost lock, and takes it again.
func (db *DB) stayAlive() {
	for round := 1; db.sleep(time.Second); round++ {
		if round%30 == 0 {
			db.owner.doubt() // a claim that got no answer can land after its sweep
		}
		_ = db.revive(context.Background()) // the next round tries again
	}
}

// revive makes sure that the lock is held, and that the server has no claim of
// ours that we have dropped.
func (db *DB) revive(ctx context.Context) error {
	o := &db.owner
	select {
	case o.turn <- struct{}{}:
		defer func() { <-o.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if db.open.Err() != nil {
		return ErrClosed
	}
	// Not the caller's context: ending a statement would drop the lock.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	err := db.relock(ctx)
	if err == nil {
		err = db.sweep(ctx)
	}
	return ownTimeout(err)
}

func (db *DB) relock(ctx context.Context) error {
	o := &db.owner
	if o.conn != nil {
		if o.conn.Ping(ctx) == nil {
			return nil
		}
		disconnect(o.conn)
		o.conn = nil
		db.pool.Reset()
		o.doubt() // a standby that took over may have missed a release
	}
	conn, err := db.connect(ctx)
	if err != nil {
		return err
	}
	// The server may not yet know that our last connection is gone.
	var b pgx.Batch
	b.Queue(`SELECT pg_terminate_backend(pid) FROM pg_catalog.pg_locks
		WHERE $2 AND locktype = 'advisory' AND mode = 'ExclusiveLock' AND objsubid = 1
		AND (classid::bigint << 32 | objid::bigint) = $1`, o.id, o.started)
	b.Queue(`SELECT pg_advisory_lock($1)`, o.id)
	if err := typed(ctx, conn, conn.SendBatch(ctx, &b).Close()); err != nil {
		disconnect(conn)
		return err
	}
	o.conn = conn
	if !o.started {
		o.started = true
		db.spawn(db.stayAlive)
	}
	return nil
}

// sweep releases the claims whose Claim or Release failed with no answer.
func (db *DB) sweep(ctx context.Context) error {
	o := &db.owner
	o.mu.Lock()
	doubts, last := o.doubts, o.last
	if doubts == o.swept {
		o.mu.Unlock()
		return nil
	}
	held := slices.AppendSeq([]int64{}, maps.Keys(o.held))
	o.mu.Unlock()

	err := db.write(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, `SELECT deepgraph_release(thread, owner, number) FROM deepgraph_claims
			WHERE owner = $1 AND number <= $2 AND number NOT IN (SELECT unnest($3::bigint[]))`, o.id, last, held)
		return err
	})
	if err == nil {
		o.mu.Lock()
		o.swept = doubts
		o.mu.Unlock()
	}
	return err
}

// leave frees every claim. Merely disconnecting would do so a moment later.
func (o *owner) leave() {
	o.turn <- struct{}{}
	defer func() { <-o.turn }()
	if o.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_, _ = o.conn.Exec(ctx, `SELECT pg_advisory_unlock_all()`) // or it goes with the connection
		disconnect(o.conn)
	}
}
