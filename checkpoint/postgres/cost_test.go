package postgres

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
)

// A node is one step of a plan, from EXPLAIN ANALYZE.
type node struct {
	Rows     float64 `json:"Actual Rows"`
	Filtered float64 `json:"Rows Removed by Filter"`
	Loops    float64 `json:"Actual Loops"`
	Hit      int     `json:"Shared Hit Blocks"`
	Read     int     `json:"Shared Read Blocks"`
	Plans    []node
}

// widest returns the most rows that any step looked at.
func (n node) widest() float64 {
	rows := (n.Rows + n.Filtered) * n.Loops
	for _, child := range n.Plans {
		rows = max(rows, child.widest())
	}
	return rows
}

func TestCostFollowsTheAnswer(t *testing.T) {
	t.Parallel()
	url, ctx := servicetest.Database(t), t.Context()
	db := mustOpen(t, url+"&pool_max_conns=1")
	// What is sought is the oldest, so the wrong index would pass all the rest.
	servicetest.Exec(t, url, `
		ALTER TABLE deepgraph_threads SET (autovacuum_enabled = off);
		ALTER TABLE deepgraph_records SET (autovacuum_enabled = off);
		ALTER TABLE deepgraph_runs SET (autovacuum_enabled = off);
		ALTER TABLE deepgraph_messages SET (autovacuum_enabled = off);
		ALTER TABLE deepgraph_items SET (autovacuum_enabled = off);
		INSERT INTO deepgraph_items SELECT ARRAY['users', (n % 5000)::text::bytea], n::text::bytea, 1, NULL, '' FROM generate_series(1, 20000) n;
		INSERT INTO deepgraph_messages SELECT n::text::bytea, 'k', 'task', now(), to_timestamp(n / 10000), '' FROM generate_series(2, 20000) n;
		INSERT INTO deepgraph_messages SELECT '1', n::text::bytea, CASE WHEN n > 19997 THEN 'task' ELSE '' END::bytea, now(), NULL, ''
		FROM generate_series(1, 20000) n;
		INSERT INTO deepgraph_runs (thread, id, stage, data) SELECT ('p' || n)::bytea, 'r', 0, '' FROM generate_series(1, 20000) n;
		INSERT INTO deepgraph_threads (id, status, created, updated)
		SELECT n::text::bytea, CASE WHEN n <= 3 THEN 'paused' ELSE 'done' END, to_timestamp(n), now() FROM generate_series(1, 20000) n;
		INSERT INTO deepgraph_threads (id, status, created, updated, asleep, metadata)
		SELECT ('s' || n)::bytea, 'paused', to_timestamp(20000 + n), now(), true,
			jsonb_build_object('deepgraph.owner', CASE WHEN n <= 3 THEN 'ana' ELSE 'bo' END) FROM generate_series(1, 20000) n;
		INSERT INTO deepgraph_records SELECT '1', (n % 3)::text::bytea, n, '' FROM generate_series(1, 20000) n;
		INSERT INTO deepgraph_runs (thread, id, stage, data)
		SELECT CASE WHEN n <= 10000 THEN '1' ELSE n::text::bytea END, n::text::bytea, CASE WHEN n <= 3 THEN 1 ELSE 3 END, ''
		FROM generate_series(1, 20000) n`)

	for _, statistics := range []string{`SELECT`, `ANALYZE`} {
		servicetest.Exec(t, url, statistics)
		for _, c := range []struct {
			sql, args string
			rows      float64
		}{
			{selectHead, `('7')`, 1},
			{listThreads, `('infinity', '', '{}', 32)`, 32},
			{listThreads, `(to_timestamp(100), '', '{}', 32)`, 32},
			{listByStatus, `('infinity', '', '{}', 32, 'paused')`, 32},
			{listByStatus, `(to_timestamp(20000), '', '{}', 32, 'paused')`, 3},
			{listAwake, `('infinity', '', '{}', 32)`, 3},
			{listByOwner, `('infinity', '', '{"deepgraph.owner": "ana"}', 32, 'ana', '')`, 3},
			{listByOwner, `('infinity', '', '{"deepgraph.owner": "ana"}', 32, 'ana', 'done')`, 0},
			{listByOwner, `('infinity', '', '{"deepgraph.owner": "bo"}', 32, 'bo', 'paused')`, 32},
			{listByOwner, `('infinity', '', '{"deepgraph.owner": "cy"}', 32, 'cy', '')`, 0},
			{listByStatus, `('infinity', '', '{}', 32, 'failed')`, 0},
			{listByStatus, `(to_timestamp(100), '', '{}', 32, 'done')`, 32},
			{listLogs, `('1')`, 3},
			{listRecords, `('1', '2', 500, 32, 1000)`, 32},
			{selectRun, `('1', '5000')`, 1},
			{selectAgendaHeads, `('{7,8}')`, 2},
			{selectAgendaRuns, `('{1,10001}')`, 3},
			{selectAgendaRuns, `('{p7}')`, 1},
			{selectItem, `('{users,7}', '7', now())`, 1},
			{listItems, `('{users,7}', '', '{users,7,NULL}', now(), 32, 1000, false)`, 4},
			{listItems, `('{users,3}', '3', '{NULL}', now(), 32, 1000, true)`, 32},
			{selectMessage, `('1', '5000')`, 1},
			{selectFound, `('{1,7}', '{5000,k}')`, 2},
			{countAddressed, `('{1,7,none}')`, 3},
			{listMessages, `('1', '5', 32, 1000)`, 32},
			{listAddressed, `('1', '', 32, 1000, 'task', '-infinity')`, 3},
			{listAddressed, `('none', '', 32, 1000, 'task', '-infinity')`, 0},
			{listDue, `('-infinity', '', '', 32)`, 32},
			{listDue, `(to_timestamp(1), '19000', 'k', 32)`, 32},
			{countOpen, ``, 1},
			{listRuns, `('{1}', 99999, 32)`, 3},
			{listRuns, `('{1,2,3}', 99999, 32)`, 32},
			{listThreadRuns, `('{1,2,3}', 99999, 32, '1')`, 32},
			{listThreadRuns, `('{3}', 99999, 32, '10001')`, 1},
			{listThreadRuns, `('{0,1}', 99999, 32, 'p7')`, 1},
			{listRunsUp, `('{2}', 0, 32)`, 0},
			{listRunsUp, `('{3}', 15000, 32)`, 32},
			{listThreadRunsUp, `('{1,2,3}', 0, 32, '1')`, 32},
			{listThreadRunsUp, `('{3}', 0, 32, '10001')`, 1},
		} {
			conn, err := db.connect(ctx)
			must(t, err)
			_, err = conn.Exec(ctx, `PREPARE q AS `+c.sql)
			must(t, err)
			var plans []struct{ Plan node }
			must(t, conn.QueryRow(ctx, `EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) EXECUTE q`+c.args).Scan(&plans))
			disconnect(conn)
			if p := plans[0].Plan; p.Rows != c.rows || p.widest() > 100 || p.Hit+p.Read > 50 {
				t.Errorf("after %s, %s with %s gave %v rows, want %v, from %v rows in %d pages", statistics, c.sql, c.args, p.Rows, c.rows, p.widest(), p.Hit+p.Read)
			}
		}
	}
}

func TestReadPagesLargeRecordsByBytes(t *testing.T) {
	t.Parallel()
	db, ctx := mustOpen(t, servicetest.Database(t)), t.Context()
	var b checkpoint.Batch
	for seq := range uint64(5) {
		b.Append = append(b.Append, checkpoint.Record{Seq: seq + 1, Data: make([]byte, pageBytes/2)})
	}
	must(t, hold(t, db, "t", plain).Write(ctx, b))
	before, n := db.pool.Stat().AcquireCount(), 0
	for _, err := range db.Read(ctx, "t", "", 0) {
		must(t, err)
		n++
	}
	if pages := db.pool.Stat().AcquireCount() - before; n != 5 || pages != 3 {
		t.Fatalf("read %d records in %d pages, want 5 in 3", n, pages)
	}
}

// A turn is two writes, of 350 and 1,300 bytes, with 150 bytes of head data.
func BenchmarkTurns(b *testing.B) {
	for _, threads := range []int{1, 8, 64} {
		b.Run(fmt.Sprint(threads), func(b *testing.B) {
			db, data := mustOpen(b, servicetest.Database(b)), make([]byte, 1300)
			claims := make([]checkpoint.Claim, threads)
			for i := range claims {
				claims[i] = hold(b, db, fmt.Sprint(i), plain)
			}
			var wg sync.WaitGroup
			var turns atomic.Int64
			b.ResetTimer()
			for _, c := range claims {
				wg.Go(func() {
					for seq := uint64(0); turns.Add(1) <= int64(b.N); {
						for _, size := range []int{350, 1300} {
							seq++
							batch := checkpoint.Batch{Append: []checkpoint.Record{{Seq: seq, Data: data[:size]}}, Data: data[:150]}
							if err := c.Write(b.Context(), batch); err != nil {
								b.Error(err)
								return
							}
						}
					}
				})
			}
			wg.Wait()
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "turns/s")
		})
	}
}

func BenchmarkCheck(b *testing.B) {
	c := hold(b, mustOpen(b, servicetest.Database(b)), "t", plain)
	for b.Loop() {
		must(b, c.Write(b.Context(), checkpoint.Batch{}))
	}
}

func BenchmarkClaimAndRelease(b *testing.B) {
	db := mustOpen(b, servicetest.Database(b))
	for b.Loop() {
		must(b, hold(b, db, "t", plain).Release(b.Context()))
	}
}
