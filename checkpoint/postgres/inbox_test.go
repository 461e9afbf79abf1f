package postgres

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
)

func letter(key string, size int) checkpoint.Message {
	return checkpoint.Message{Key: key, To: "task", Due: time.Unix(1, 0), Data: make([]byte, size)}
}

func post(ctx context.Context, db *DB, thread string, messages ...checkpoint.Message) error {
	return db.AmendInbox(ctx, thread, nil, func(checkpoint.Agenda, checkpoint.Inbox) (checkpoint.Amendment, error) {
		return checkpoint.Amendment{Batch: checkpoint.Batch{Post: messages}}, nil
	})
}

func wantListed(t testing.TB, listing iter.Seq2[checkpoint.Message, error], want int) {
	t.Helper()
	n := 0
	for _, err := range listing {
		must(t, err)
		n++
	}
	if n != want {
		t.Fatalf("%d messages are listed, want %d", n, want)
	}
}

func TestMessagesShareATransaction(t *testing.T) {
	t.Parallel()
	db, ctx := mustOpen(t, servicetest.Database(t)), t.Context()
	c := hold(t, db, "held", plain)
	calls := []func() error{
		func() error { return post(ctx, db, "bad", letter(strings.Repeat("k", maxName+1), 0)) },
		func() error { return submit(ctx, db, "queued", "r") },
		func() error { return c.Write(ctx, checkpoint.Batch{Post: []checkpoint.Message{letter("b", 0)}}) },
	}
	for size := range 10 {
		thread := fmt.Sprint(size)
		must(t, post(ctx, db, thread, letter("a", size)))
		calls = append(calls, func() error {
			return db.AmendInbox(ctx, thread, []string{"a"}, func(_ checkpoint.Agenda, in checkpoint.Inbox) (checkpoint.Amendment, error) {
				if m := in.Found["a"]; m.Thread != thread || len(m.Data) != size || in.Addressed != 1 {
					t.Errorf("the plan for thread %s was shown %+v", thread, in)
				}
				return checkpoint.Amendment{Batch: checkpoint.Batch{Drop: []string{"a"}, Post: []checkpoint.Message{letter("b", 0)}}}, nil
			})
		})
	}
	results := inOneGroup(t, db, calls...)
	wantText(t, <-results[0], "a message's key has 1025 bytes")
	for _, result := range results[1:] {
		must(t, <-result)
	}
	wantListed(t, db.Due(ctx), 11)
	if n := value[int](t, db, `SELECT count(DISTINCT xmin::text) FROM deepgraph_messages`); n != 1 {
		t.Fatalf("the messages were posted in %d transactions", n)
	}
}

func TestMessagesArePagedByBytes(t *testing.T) {
	t.Parallel()
	db, ctx := mustOpen(t, servicetest.Database(t)), t.Context()
	c := hold(t, db, "t", plain)
	for i := range 5 {
		must(t, c.Write(ctx, checkpoint.Batch{Post: []checkpoint.Message{letter(fmt.Sprint(i), pageBytes/2)}}))
	}
	for _, to := range []string{"", "task"} {
		before := db.pool.Stat().AcquireCount()
		wantListed(t, db.Messages(ctx, "t", to), 5)
		if pages := db.pool.Stat().AcquireCount() - before; pages != 3 {
			t.Fatalf("read the messages in %d pages, want 3", pages)
		}
	}
}

// A connection keeps its plans, so those made from old statistics must still be good
// once threads have gone to sleep and one inbox has grown.
func TestPlansOutliveTheirStatistics(t *testing.T) {
	t.Parallel()
	for _, before := range []int{0, 3, 5000} {
		url, ctx := servicetest.Database(t), t.Context()
		db := mustOpen(t, url)
		servicetest.Exec(t, url, fmt.Sprintf(`
			ALTER TABLE deepgraph_runs SET (autovacuum_enabled = off);
			ALTER TABLE deepgraph_messages SET (autovacuum_enabled = off);
			INSERT INTO deepgraph_runs (thread, id, stage, data) SELECT ('old' || n)::bytea, 'r', 3, '' FROM generate_series(1, %[1]d) n;
			INSERT INTO deepgraph_messages SELECT ('old' || n)::bytea, 'k', 'task', now(), NULL, '' FROM generate_series(1, %[1]d) n;
			ANALYZE`, before))
		conn, err := db.connect(ctx)
		must(t, err)
		defer disconnect(conn)
		queries := []struct{ sql, args string }{
			{selectAgendaRuns, `('{7}')`},
			{listThreadRuns, `('{0,1}', 99999, 32, '7')`},
			{countAddressed, `('{large}')`},
			{selectFound, `('{large}', '{7}')`},
			{listMessages, `('large', '', 32, 1000)`},
			{listAddressed, `('large', '', 32, 1000, 'task', '-infinity')`},
			{listDue, `('-infinity', '', '', 32)`},
		}
		for i, q := range queries {
			_, err = conn.Exec(ctx, fmt.Sprintf(`PREPARE q%[1]d AS %s; EXECUTE q%[1]d%[3]s`, i, q.sql, q.args))
			must(t, err)
		}
		servicetest.Exec(t, url, `
			INSERT INTO deepgraph_runs (thread, id, stage, data) SELECT n::text::bytea, 'r', 0, '' FROM generate_series(1, 5000) n;
			INSERT INTO deepgraph_messages SELECT 'large', n::text::bytea, '', now(), now(), '' FROM generate_series(1, 5000) n`)
		for i, q := range queries {
			var plans []struct{ Plan node }
			must(t, conn.QueryRow(ctx, fmt.Sprintf(`EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) EXECUTE q%d%s`, i, q.args)).Scan(&plans))
			if p := plans[0].Plan; p.widest() > 100 || p.Hit+p.Read > 50 {
				t.Errorf("planned among %d rows, %s looked at %v rows in %d pages", before, q.sql, p.widest(), p.Hit+p.Read)
			}
		}
	}
}

// fire unparks a sleeper's run and clears its message's due time, and then drops the message.
func fire(ctx context.Context, db *DB, due checkpoint.Message) error {
	err := db.AmendInbox(ctx, due.Thread, []string{due.Key}, func(a checkpoint.Agenda, in checkpoint.Inbox) (checkpoint.Amendment, error) {
		m := in.Found[due.Key]
		m.Due = time.Time{}
		a.Open[0].Parked = false
		return checkpoint.Amendment{Batch: checkpoint.Batch{Post: []checkpoint.Message{m}}, Put: a.Open}, nil
	})
	if err != nil {
		return err
	}
	return db.Amend(ctx, due.Thread, nil, func(checkpoint.Agenda) (checkpoint.Amendment, error) {
		return checkpoint.Amendment{Batch: checkpoint.Batch{Drop: []string{due.Key}}}, nil
	})
}

// openSleepers returns a DB whose 100,000 threads each have a parked run and a message
// with a due time. Nothing vacuums the messages.
func openSleepers(b *testing.B) *DB {
	url := servicetest.Database(b)
	db := mustOpen(b, url)
	servicetest.Exec(b, url, `
		ALTER TABLE deepgraph_messages SET (autovacuum_enabled = off);
		INSERT INTO deepgraph_threads (id, status, created, updated) SELECT n::text::bytea, 'paused', now(), now() FROM generate_series(1, 100000) n;
		INSERT INTO deepgraph_runs (thread, id, stage, data) SELECT id, 'run', 0, '' FROM deepgraph_threads;
		INSERT INTO deepgraph_messages SELECT n::text::bytea, 'sleep', 'task', now(), to_timestamp(n % 10), '' FROM generate_series(1, 100000) n`)
	return db
}

// fireFirst fires the n earliest messages, 64 at a time.
func fireFirst(b *testing.B, db *DB, n int64) {
	var due []checkpoint.Message
	for m, err := range db.Due(b.Context()) {
		must(b, err)
		due = append(due, m)
		if int64(len(due)) == n {
			break
		}
	}
	var next atomic.Int64
	var wg sync.WaitGroup
	for range 64 {
		wg.Go(func() {
			for i := next.Add(1); i <= n; i = next.Add(1) {
				if err := fire(b.Context(), db, due[i-1]); err != nil {
					b.Error(err)
				}
			}
		})
	}
	wg.Wait()
}

func BenchmarkSleepers(b *testing.B) {
	db := openSleepers(b)
	firstDue := func(b *testing.B) {
		for b.Loop() {
			for _, err := range db.Due(b.Context()) {
				must(b, err)
				break
			}
		}
	}
	b.Run("first due", firstDue)
	b.Run("empty inbox", func(b *testing.B) {
		for b.Loop() {
			wantListed(b, db.Messages(b.Context(), "500x", "task"), 0)
		}
	})
	fireFirst(b, db, 10_000)
	b.Run("first due after 10,000 fired", firstDue)
	b.Run("fire 10,000", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			db := openSleepers(b)
			b.StartTimer()
			fireFirst(b, db, 10_000)
		}
	})
}
