package postgres

import (
	"context"
	"encoding/hex"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/deepgraph-go/deepgraph/internal/watch"
)

// signals carries news of changes between processes.
//
// A transaction that notifies holds a server-wide lock while it commits. So
// writes do not notify, and announce does it for them afterwards. A process can
// die in between, which is why listen also signals every watcher at intervals.
type signals struct {
	watchers  watch.Set
	listening sync.Once
	interval  time.Duration

	mu     sync.Mutex
	unsent map[string]struct{} // unsent has the threads whose changes have yet to be announced.
	wake   chan struct{}       // wake tells announce that unsent has grown.
}

// Watch implements [checkpoint.RunSaver]. The first call opens a connection
// that all watchers share. Each is also signalled whenever that is opened, and
// every 15 seconds.
func (db *DB) Watch(ctx context.Context, thread string) <-chan struct{} {
	changes := db.signals.watchers.Watch(ctx, thread)
	db.signals.listening.Do(func() { db.spawn(db.keepListening) })
	return changes
}

// signal tells this process's watchers of a change at once, and leaves other
// processes to announce. It never blocks.
func (db *DB) signal(thread string) {
	s := &db.signals
	s.watchers.Signal(thread)
	s.mu.Lock()
	if s.unsent == nil {
		s.unsent = map[string]struct{}{}
	}
	s.unsent[thread] = struct{}{}
	s.mu.Unlock()
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// sender returns the word that starts this DB's notifications. A space and the
// thread's id in hexadecimal follow it.
func (db *DB) sender() string { return fmt.Sprintf("%x", db.owner.id) }

// announce notifies other processes of changes until db is closed, and once more then.
func (db *DB) announce() {
	for {
		select {
		case <-db.signals.wake:
			db.notify(internalTimeout)
		case <-db.open.Done():
			db.notify(time.Second)
			return
		}
	}
}

// notify announces the unsent threads. It does not try again after a failure,
// since other processes signal all their watchers at intervals anyway.
func (db *DB) notify(limit time.Duration) {
	s := &db.signals
	s.mu.Lock()
	threads := s.unsent
	s.unsent = nil
	s.mu.Unlock()
	if len(threads) == 0 {
		return
	}
	var payloads []string
	for thread := range threads {
		payloads = append(payloads, fmt.Sprintf("%s %x", db.sender(), thread))
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	_, _ = db.pool.Exec(ctx, `SELECT pg_notify('deepgraph', p) FROM unnest($1::text[]) p`, payloads)
}

// keepListening listens until db is closed. While it cannot, as in an outage or
// on a standby, it signals every watcher once a second, so that they poll.
func (db *DB) keepListening() {
	for {
		conn, err := db.connect(db.open)
		if err == nil {
			db.listen(conn)
			disconnect(conn)
		}
		stillOpen := db.sleep(time.Second)
		if !stillOpen {
			return
		}
		db.signals.watchers.SignalAll()
	}
}

// listen passes notifications to watchers until conn fails or db is closed.
func (db *DB) listen(conn *pgx.Conn) {
	for {
		// Repeating LISTEN is harmless, and shows that the connection still works.
		ctx, cancel := context.WithTimeout(db.open, internalTimeout)
		_, err := conn.Exec(ctx, `LISTEN deepgraph`)
		cancel()
		if err != nil {
			return
		}
		db.signals.watchers.SignalAll()
		err = db.relay(conn)
		if !pgconn.Timeout(err) {
			return
		}
	}
}

// relay passes on other processes' notifications for one interval.
func (db *DB) relay(conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(db.open, db.signals.interval)
	defer cancel()
	self := db.sender()
	for {
		n, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		sender, digits, _ := strings.Cut(n.Payload, " ")
		thread, err := hex.DecodeString(digits)
		if err == nil && sender != self {
			db.signals.watchers.Signal(string(thread))
		}
	}
}
