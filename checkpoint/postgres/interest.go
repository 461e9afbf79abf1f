package postgres

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

// interests keeps the rows of deepgraph_watchers in step with this DB's watchers.
// A watcher can miss a change until its row is there, and so is signalled then.
type interests struct {
	mu       sync.Mutex
	byThread map[string]*interest
	stale    map[string]*interest // stale has those whose row may have to come or go.
	wake     chan struct{}        // wake tells keepRegistered that stale has grown.

	// listener is the id of the listening connection, or 0 while there is none.
	listener int64
}

// An interest is a thread that is watched, or that still has a row.
type interest struct {
	watchers int
	hasRow   bool

	// due is when the row is needed.
	due time.Time
}

// holderDelay is how long a process that holds a thread watches it without a row.
// It makes nearly all the changes itself, and a short run is over by then.
const holderDelay = 250 * time.Millisecond

// add counts a watcher, which needs the row after the given delay.
func (in *interests) add(thread string, delay time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	due := time.Now().Add(delay)
	i := in.byThread[thread]
	if i == nil {
		i = &interest{due: due}
		in.byThread[thread] = i
	}
	i.watchers++
	if due.Before(i.due) {
		i.due = due
	}
	if !i.hasRow {
		in.stale[thread] = i
	}
	if !i.hasRow && delay == 0 {
		poke(in.wake)
	}
}

func (in *interests) remove(thread string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	i := in.byThread[thread]
	i.watchers--
	if i.watchers == 0 {
		in.stale[thread] = i
	}
}

// setListener notes that a connection has begun or ceased to listen. The rows of
// an earlier one are of no use.
func (in *interests) setListener(id int64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.listener = id
	for thread, i := range in.byThread {
		i.hasRow = false
		in.stale[thread] = i
	}
	poke(in.wake)
}

func (in *interests) currentListener() int64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.listener
}

// take returns the rows to add and to remove now, and counts them as done.
func (in *interests) take() (listener int64, add, remove [][]byte) {
	in.mu.Lock()
	defer in.mu.Unlock()
	now := time.Now()
	for thread, i := range in.stale {
		switch {
		case i.watchers == 0:
			delete(in.byThread, thread)
			if i.hasRow {
				remove = append(remove, []byte(thread))
			}
		case i.hasRow:
		case in.listener == 0 || i.due.After(now):
			continue
		default:
			i.hasRow = true
			add = append(add, []byte(thread))
		}
		delete(in.stale, thread)
	}
	return in.listener, add, remove
}

// keepRegistered stores the changes of interest until db is closed. While it
// cannot, as without the right to write, it has the watchers poll once a second.
func (db *DB) keepRegistered() {
	in := &db.signals.interests
	ticker := time.NewTicker(holderDelay / 2)
	defer ticker.Stop()
	for {
		select {
		case <-in.wake:
		case <-ticker.C:
		case <-db.open.Done():
			return
		}
		listener, add, remove := in.take()
		for db.register(listener, add, remove) != nil && listener == in.currentListener() {
			stillOpen := db.sleep(time.Second)
			if !stillOpen {
				return
			}
			db.signals.watchers.SignalAll()
			in.forgetUnwatched()
		}
		for _, thread := range add {
			db.signals.watchers.Signal(string(thread))
		}
	}
}

// forgetUnwatched drops the interests that have neither a watcher nor a row.
func (in *interests) forgetUnwatched() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for thread, i := range in.stale {
		if i.watchers == 0 && !i.hasRow {
			delete(in.stale, thread)
			delete(in.byThread, thread)
		}
	}
}

func (db *DB) register(listener int64, add, remove [][]byte) error {
	if len(add)+len(remove) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(db.open, internalTimeout)
	defer cancel()
	return db.write(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, `WITH removed AS (DELETE FROM deepgraph_watchers WHERE thread = ANY ($3) AND listener = $1)
			INSERT INTO deepgraph_watchers SELECT unnest($2::bytea[]), $1 ON CONFLICT DO NOTHING`, listener, add, remove)
		return err
	})
}

// poke signals a channel that has room for one signal, without waiting.
func poke(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
