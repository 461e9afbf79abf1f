package postgres

import (
	"context"
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/deepgraph-go/deepgraph/internal/watch"
)

// signals carries news of changes between processes. Each listens on a channel of
// its own, and hears only of the threads for which it has a row in deepgraph_watchers.
//
// A transaction that notifies holds a server-wide lock while it commits. So
// writes do not notify, and announce does it for them afterwards. A process can
// die in between, which is why listen also signals every watcher at intervals.
type signals struct {
	watchers  watch.Set
	interests interests
	listening sync.Once
	interval  time.Duration

	mu     sync.Mutex
	unsent map[string]struct{} // unsent has the threads whose changes have yet to be announced.
	wake   chan struct{}       // wake tells announce that unsent has grown.
}

func (s *signals) init() {
	s.interval = 15 * time.Second
	s.wake = make(chan struct{}, 1)
	s.interests.byThread = map[string]*interest{}
	s.interests.stale = map[string]*interest{}
	s.interests.wake = make(chan struct{}, 1)
}

// Watch implements [checkpoint.RunSaver]. The first call opens a connection
// that all watchers share. Each is also signalled once other processes know of
// it, and every 15 seconds.
func (db *DB) Watch(ctx context.Context, thread string) <-chan struct{} {
	s := &db.signals
	changes := s.watchers.Watch(ctx, thread)
	if len(thread) > maxName {
		return changes // There can be no such thread.
	}
	var delay time.Duration
	if db.owner.holds(thread) {
		delay = holderDelay
	}
	s.interests.add(thread, delay)
	context.AfterFunc(ctx, func() { s.interests.remove(thread) })
	s.listening.Do(func() {
		db.spawn(db.keepListening)
		db.spawn(db.keepRegistered)
	})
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
	poke(s.wake)
}

// announceGap is the least time between two announcements, so that changes share them.
const announceGap = 5 * time.Millisecond

// announce notifies other processes of changes until db is closed, and once more then.
func (db *DB) announce() {
	for {
		select {
		case <-db.signals.wake:
			db.notify(internalTimeout)
			db.sleep(announceGap)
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
	var ids [][]byte
	for thread := range threads {
		ids = append(ids, []byte(thread))
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	_, _ = db.pool.Exec(ctx, `SELECT pg_notify('deepgraph_' || to_hex(listener), encode(thread, 'hex'))
		FROM deepgraph_watchers WHERE thread = ANY ($1) AND listener <> $2`, ids, s.interests.currentListener())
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
	exec := func(sql string) error {
		ctx, cancel := context.WithTimeout(db.open, internalTimeout)
		defer cancel()
		_, err := conn.Exec(ctx, sql)
		return err
	}
	// This clears away the rows of listeners that are gone. If it may not, another will.
	_ = exec(`DELETE FROM deepgraph_watchers WHERE pg_try_advisory_xact_lock_shared(listener)`)

	id := 1 + rand.Int64N(math.MaxInt64)
	err := exec(fmt.Sprintf(`SELECT pg_advisory_lock(%d); LISTEN deepgraph_%x`, id, id))
	if err != nil {
		return
	}
	db.signals.interests.setListener(id)
	defer db.signals.interests.setListener(0)
	for pgconn.Timeout(db.relay(conn)) {
		err := exec(`SELECT`) // This shows that the connection still works.
		if err != nil {
			return
		}
		db.signals.watchers.SignalAll()
	}
}

// relay passes on other processes' notifications for one interval.
func (db *DB) relay(conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(db.open, db.signals.interval)
	defer cancel()
	for {
		n, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		thread, err := hex.DecodeString(n.Payload)
		if err == nil {
			db.signals.watchers.Signal(string(thread))
		}
	}
}
