package postgres

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

// An owner is a DB as the holder of claims. From its first claim on, it keeps
// one advisory lock on a connection of its own, which tells the server that all
// of them are alive. Safety does not rest on that lock: each write checks its
// claim's number.
type owner struct {
	id int64 // id is the key of the advisory lock.

	// connLock guards conn and started. It is a channel, so that a context can
	// end the wait for it.
	connLock chan struct{}
	conn     *pgx.Conn
	started  bool // started is set once the lock has been held, and stayAlive is running.

	// hasLock is set while the lock is believed to be held.
	hasLock atomic.Bool

	mu      sync.Mutex
	last    int64            // last is the number of the latest claim.
	held    map[int64]string // held has the thread of each claim that is held or being taken.
	threads map[string]int   // threads counts those claims by their threads.

	// A sweep releases the claims that the server still has but held does not.
	// One is due while sweepsDone is behind sweepsAsked. They are counters, so
	// that a request made during a sweep is not lost.
	sweepsAsked, sweepsDone int
}

// add numbers a new claim. It counts as held from now, so that a sweep cannot
// release it while it is being taken.
func (o *owner) add(thread string) (number int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.last++
	o.held[o.last] = thread
	o.threads[thread]++
	return o.last
}

func (o *owner) holds(thread string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.threads[thread] > 0
}

// drop forgets a claim. Unless it is sure that the server does not have the
// claim, it asks for a sweep.
func (o *owner) drop(number int64, sure bool) {
	o.mu.Lock()
	thread := o.held[number]
	delete(o.held, number)
	o.threads[thread]--
	if o.threads[thread] == 0 {
		delete(o.threads, thread)
	}
	o.mu.Unlock()
	if !sure {
		o.requestSweep()
	}
}

// requestSweep makes the next reconcile sweep.
func (o *owner) requestSweep() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sweepsAsked++
}

func (o *owner) needsSweep() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.sweepsAsked != o.sweepsDone
}

// stayAlive reconciles once a second, until db is closed.
func (db *DB) stayAlive() {
	for round := 1; db.sleep(time.Second); round++ {
		if round%30 == 0 {
			db.owner.requestSweep() // A claim that got no answer may be granted after its sweep.
		}
		_ = db.reconcile(context.Background()) // If this fails, the next round tries again.
	}
}

// reconcile makes sure that the lock is held, and that the server has no claim of
// ours that we have dropped.
func (db *DB) reconcile(ctx context.Context) error {
	o := &db.owner
	select {
	case o.connLock <- struct{}{}:
		defer func() { <-o.connLock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if db.open.Err() != nil {
		return ErrClosed
	}
	// The caller's context is not used from here on. Cancelling a statement
	// closes its connection, which would drop the lock.
	ctx, cancel := context.WithTimeout(context.Background(), internalTimeout)
	defer cancel()
	err := db.relock(ctx)
	if err == nil {
		err = db.sweep(ctx)
	}
	return ownTimeout(err)
}

// relock takes the advisory lock on a new connection, unless the present one
// still answers. The caller holds connLock.
func (db *DB) relock(ctx context.Context) error {
	o := &db.owner
	if o.conn != nil {
		err := o.conn.Ping(ctx)
		if err == nil {
			return nil
		}
		o.hasLock.Store(false)
		disconnect(o.conn)
		o.conn = nil
		db.pool.Reset()
		o.requestSweep() // A standby that took over may have missed a release.
	}
	conn, err := db.connect(ctx)
	if err != nil {
		return err
	}
	// The server may not yet know that our last connection is gone, so end any
	// session that still has our lock.
	var b pgx.Batch
	b.Queue(`SELECT pg_terminate_backend(pid) FROM pg_catalog.pg_locks
		WHERE $2 AND locktype = 'advisory' AND mode = 'ExclusiveLock' AND objsubid = 1
		AND (classid::bigint << 32 | objid::bigint) = $1`, o.id, o.started)
	b.Queue(`SELECT pg_advisory_lock($1)`, o.id)
	if err := conn.SendBatch(ctx, &b).Close(); err != nil {
		err = classify(ctx, conn, err)
		disconnect(conn)
		return err
	}
	o.conn = conn
	o.hasLock.Store(true)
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
	asked := o.sweepsAsked
	last := o.last
	if asked == o.sweepsDone {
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
		o.sweepsDone = asked
		o.mu.Unlock()
	}
	return err
}

// close frees every claim. It unlocks before it disconnects, so that the claims
// are free by the time it returns.
func (o *owner) close() {
	o.connLock <- struct{}{}
	defer func() { <-o.connLock }()
	o.hasLock.Store(false)
	if o.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_, _ = o.conn.Exec(ctx, `SELECT pg_advisory_unlock_all()`) // If this fails, disconnecting unlocks.
		disconnect(o.conn)
	}
}
