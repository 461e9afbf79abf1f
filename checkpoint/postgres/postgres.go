// Package postgres stores threads in PostgreSQL 14 or later, for any number of
// processes at once.
//
// [Open] returns a [checkpoint.StoreSaver], and creates its tables if they are
// missing. While the server cannot be reached, calls fail with
// [checkpoint.ErrUnavailable]; once it is back they work again, and so does
// every claim that nobody took in the meantime.
//
// It keeps state in its sessions, so connect directly or through a pooler in
// session mode. Open refuses any other mode.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// internalTimeout limits the calls that no caller's context limits.
const internalTimeout = 10 * time.Second

// A DB is a pool of connections to one database. It implements
// [checkpoint.StoreSaver].
type DB struct {
	pool     *pgxpool.Pool
	name     string
	readOnly bool

	owner   owner
	commits commitQueue
	signals signals

	// open is a context that Close cancels, which ends the goroutines.
	open       context.Context
	stop       context.CancelFunc
	mu         sync.Mutex // mu keeps spawn from starting a goroutine once Close is waiting.
	goroutines sync.WaitGroup
	closing    sync.Once
}

// Open connects to the database at a postgres:// or postgresql:// URL, and
// creates or upgrades its tables. Several processes may do so at once. It fails
// with [checkpoint.ErrNewerFormat] if a later release has upgraded them.
//
// What the URL leaves out comes from the PG* variables and ~/.pgpass. Besides
// the usual parameters it takes search_path, for the schema, and
// pool_max_conns, which defaults to 10. The context covers only the opening.
func Open(ctx context.Context, url string) (*DB, error) {
	return open(ctx, url, false)
}

// OpenReadOnly is like [Open], but never writes, and so also suits a standby.
// It fails with [checkpoint.ErrNotFound] if the tables are missing. Claim and
// Amend fail with [checkpoint.ErrReadOnly].
func OpenReadOnly(ctx context.Context, url string) (*DB, error) {
	return open(ctx, url, true)
}

func open(ctx context.Context, url string, readOnly bool) (*DB, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	c := config.ConnConfig
	db := &DB{
		name:     "postgres://" + net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))) + "/" + c.Database,
		readOnly: readOnly,
		owner:    owner{id: rand.Int64(), connLock: make(chan struct{}, 1), held: map[int64]string{}, threads: map[string]int{}},
	}
	config.AfterConnect = db.checkingSessionsOnce(config.AfterConnect)
	db.signals.init()
	db.open, db.stop = context.WithCancel(context.Background())
	db.pool, err = pgxpool.NewWithConfig(db.open, config)
	if err != nil {
		db.stop()
		return nil, db.wrap(err)
	}
	if err := db.migrate(ctx, formats); err != nil {
		return nil, errors.Join(db.wrap(err), db.Close())
	}
	db.spawn(db.announce)
	return db, nil
}

// String names the server and the database, without the credentials.
func (db *DB) String() string { return db.name }

// Close waits for the calls in progress, frees db's claims and disconnects.
// Later calls on db and its claims fail with [ErrClosed], except Close and
// Release.
func (db *DB) Close() error {
	db.closing.Do(func() {
		db.mu.Lock()
		db.stop()
		db.mu.Unlock()
		db.goroutines.Wait()
		db.pool.Close()
		db.owner.close()
	})
	return nil
}

// spawn starts a goroutine for Close to wait for, unless db is closed.
func (db *DB) spawn(fn func()) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.open.Err() == nil {
		db.goroutines.Go(fn)
	}
}

// sleep waits for d, and reports whether db is still open.
func (db *DB) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-db.open.Done():
		return false
	}
}

// read calls fn with a connection from the pool, and classifies its error.
func (db *DB) read(ctx context.Context, fn func(*pgx.Conn) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if db.open.Err() != nil {
		return ErrClosed
	}
	conn, err := db.acquire(ctx)
	if err != nil {
		if db.open.Err() != nil {
			return ErrClosed
		}
		return connectError(ctx, err)
	}
	defer conn.Release()
	err = fn(conn.Conn())
	err = classify(ctx, conn.Conn(), err)
	if conn.Conn().IsClosed() && errors.Is(err, checkpoint.ErrUnavailable) {
		db.pool.Reset() // The other connections are probably dead too, and each would fail a call.
	}
	return err
}

// acquire waits for one of the pool's connections if the server has no room for
// another. The pool itself would fail every call that finds them all in use.
func (db *DB) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	const tooManyConnections = "53300"
	deadline := time.Now().Add(internalTimeout)
	for {
		conn, err := db.pool.Acquire(ctx)
		server, ok := errors.AsType[*pgconn.PgError](err)
		if !ok || server.Code != tooManyConnections {
			return conn, err
		}
		pool := db.pool.Stat()
		if pool.AcquiredConns()+pool.IdleConns() == 0 || time.Now().After(deadline) {
			return nil, err
		}
		stillOpen := db.sleep(rand.N(100 * time.Millisecond))
		if !stillOpen {
			return nil, err
		}
	}
}

// writeGrace is how much longer a write may take than its context allows. A
// statement that is abandoned halfway loses its connection, and might still be
// applied after the caller's next one.
const writeGrace = 2 * time.Second

// write is like read, for statements that change something.
func (db *DB) write(ctx context.Context, fn func(context.Context, *pgx.Conn) error) error {
	if db.readOnly {
		return fmt.Errorf("%w: it was opened with OpenReadOnly", checkpoint.ErrReadOnly)
	}
	err := db.read(ctx, func(conn *pgx.Conn) error {
		longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		stop := context.AfterFunc(ctx, func() { time.AfterFunc(writeGrace, cancel) })
		defer stop()
		return fn(longer, conn)
	})
	return denied(err)
}

// connect makes a connection outside the pool.
func (db *DB) connect(ctx context.Context) (*pgx.Conn, error) {
	conn, err := db.dial(ctx)
	if err != nil {
		return nil, err
	}
	if err := db.pool.Config().AfterConnect(ctx, conn); err != nil {
		err = classify(ctx, conn, err)
		disconnect(conn)
		return nil, err
	}
	return conn, nil
}

// dial is connect without the session's settings.
func (db *DB) dial(ctx context.Context) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, db.pool.Config().ConnConfig)
	if err != nil {
		return nil, connectError(ctx, err)
	}
	return conn, nil
}

func disconnect(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // The socket is closed even if this fails.
}
