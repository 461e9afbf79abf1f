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
// A transaction that notifies holds a server-wide lock while it commits, so
// writes do not: announce does, afterwards. A process can die in between, which
// is why listen also signals every watcher at intervals.
type signals struct {
	watchers  watch.Set
	listening sync.Once
	interval  time.Duration

	mu     sync.Mutex
	unsent map[string]struct{}
	wake   chan struct{}
}

// Watch implements [checkpoint.RunSaver]. The first call opens a connection
// that all watchers share. Each is also signalled whenever that is opened, and
// every 15 seconds.
func (db *DB) Watch(ctx context.Context, thread string) <-chan struct{} {
	changes := db.signals.watchers.Watch(ctx, thread)
	db.signals.listening.Do(func() { db.spawn(db.keepListening) })
	return changes
}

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

// sender starts this DB's payloads. The thread's id follows, in hexadecimal.
func (db *DB) sender() string { return fmt.Sprintf("%x", db.owner.id) }

func (db *DB) announce() {
	for {
		select {
		case <-db.signals.wake:
			db.notify(patience)
		case <-db.open.Done():
			db.notify(time.Second)
			return
		}
	}
}

// notify sends what is unsent. If that fails, the listeners' interval covers it.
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

// keepListening leaves watchers to poll once a second where it cannot listen,
// as on a standby. They find out about an outage by reading.
func (db *DB) keepListening() {
	for {
		if conn, err := db.connect(db.open); err == nil {
			db.listen(conn)
			disconnect(conn)
		}
		if !db.sleep(time.Second) {
			return
		}
		db.signals.watchers.SignalAll()
	}
}

// listen returns when conn fails or db is closed.
func (db *DB) listen(conn *pgx.Conn) {
	for {
		// Saying it again shows that the connection still works.
		ctx, cancel := context.WithTimeout(db.open, patience)
		_, err := conn.Exec(ctx, `LISTEN deepgraph`)
		cancel()
		if err != nil {
			return
		}
		db.signals.watchers.SignalAll()
		if err := db.relay(conn); !pgconn.Timeout(err) {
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
		if thread, err := hex.DecodeString(digits); err == nil && sender != self {
			db.signals.watchers.Signal(string(thread))
		}
	}
}
