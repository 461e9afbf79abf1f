package postgres

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

const (
	selectRuns = `SELECT thread, id, seq, stage, data FROM deepgraph_runs `
	selectRun  = selectRuns + `WHERE thread = $1 AND id = $2`
	selectOpen = selectRuns + `WHERE thread = $1 AND stage = 1 ORDER BY seq`
	countOpen  = `SELECT count(*) FROM deepgraph_runs WHERE stage = 1`

	// A listing merges a page from each stage that it asks for.
	eachStage      = `SELECT r.* FROM unnest($1::smallint[]) s, LATERAL (` + selectRuns + `WHERE stage = s AND seq <= $2 `
	mergeStages    = `ORDER BY seq DESC LIMIT $3) r ORDER BY seq DESC LIMIT $3`
	listRuns       = eachStage + mergeStages
	listThreadRuns = eachStage + `AND thread = $4 ` + mergeStages

	// This is one statement because the server would wait for ever on a process
	// that froze between two statements of a pipeline. The release deletes the
	// thread's row of deepgraph_claims if it existed only to be locked.
	applyAmendment = `SELECT ` + callWrite + `, deepgraph_put_runs($1, $18, $19, $20, $21, $22, $23), deepgraph_release($1, NULL, NULL)`
)

func scanRun(row pgx.CollectableRow) (r checkpoint.Run, err error) {
	var thread, id []byte
	err = row.Scan(&thread, &id, &r.Seq, &r.Stage, &r.Data)
	r.Thread = string(thread)
	r.ID = string(id)
	r.Data = nilIfEmpty(r.Data)
	return r, err
}

// Amend implements [checkpoint.RunSaver]. It calls plan once, under the
// thread's lock. If that takes over five seconds the server takes the lock
// back, and Amend fails with [checkpoint.ErrUnavailable].
func (db *DB) Amend(ctx context.Context, thread string, held checkpoint.Claim, plan func(checkpoint.Agenda) (checkpoint.Amendment, error)) error {
	if err := errors.Join(ctx.Err(), checkName("a thread's id", thread)); err != nil {
		return db.wrap(err)
	}
	c, ours := held.(*claim)
	if held != nil && (!ours || c.db != db || c.thread != thread || c.released.Load()) {
		return db.threadError(thread, checkpoint.ErrFenced)
	}
	var planErr error
	err := db.write(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		defer func() {
			const idle = 'I'
			if conn.PgConn().TxStatus() != idle {
				_, _ = conn.Exec(ctx, `ROLLBACK`) // If this fails, the pool closes the connection.
			}
		}()
		agenda, err := begin(ctx, conn, thread, c)
		if err != nil {
			return err
		}
		var a checkpoint.Amendment
		a, planErr = plan(agenda)
		if planErr != nil || !a.Changes() {
			return nil
		}
		args, err := amendArgs(thread, c, a)
		if err != nil {
			return err
		}
		if err := allowTransfer(ctx, conn, a); err != nil {
			return err
		}
		defer db.signal(thread) // Even a commit that fails may have been applied.
		var b pgx.Batch
		b.Queue(applyAmendment, args...)
		b.Queue(`COMMIT`)
		return conn.SendBatch(ctx, &b).Close()
	})
	if planErr != nil {
		return planErr
	}
	return db.threadError(thread, err)
}

// begin starts a transaction, locks the thread and reads it, in one round trip.
func begin(ctx context.Context, conn *pgx.Conn, thread string, c *claim) (checkpoint.Agenda, error) {
	var agenda checkpoint.Agenda
	heads := []head{{Thread: checkpoint.Thread{ID: thread}}} // The stored head follows, if there is one.
	var b pgx.Batch
	b.Queue(`BEGIN`)
	b.Queue(`SELECT deepgraph_lock($1, $2, $3)`, holderArgs(thread, c)...)
	b.Queue(selectHead, []byte(thread)).Query(func(rows pgx.Rows) (err error) {
		heads, err = pgx.AppendRows(heads, rows, scanHead)
		return err
	})
	b.Queue(selectOpen, []byte(thread)).Query(func(rows pgx.Rows) (err error) {
		agenda.Open, err = pgx.AppendRows(agenda.Open, rows, scanRun)
		return err
	})
	if err := conn.SendBatch(ctx, &b).Close(); err != nil {
		return agenda, err
	}
	h := heads[len(heads)-1]
	agenda.Head = h.Thread
	return agenda, h.damage
}

// slowestLink is the fewest bytes a second at which an amendment gets through.
const slowestLink = 256 << 10

// allowTransfer gives a large amendment the time to reach the server, which
// counts a transaction as idle until all of its next statement has come.
func allowTransfer(ctx context.Context, conn *pgx.Conn, a checkpoint.Amendment) error {
	size := batchSize(a.Batch)
	for _, r := range a.Put {
		size += len(r.ID) + len(r.Data)
	}
	if size < slowestLink {
		return nil
	}
	_, err := conn.Exec(ctx, fmt.Sprintf(`SET LOCAL idle_in_transaction_session_timeout = '%ds'`, 5+size/slowestLink))
	return err
}

// amendArgs returns the arguments of applyAmendment.
func amendArgs(thread string, c *claim, a checkpoint.Amendment) ([]any, error) {
	var remove, ids, data [][]byte
	var seqs []uint64
	var stages []int16
	for _, id := range a.Remove {
		remove = append(remove, []byte(id))
	}
	for _, r := range a.Put {
		if err := checkName("a run's id", r.ID); err != nil {
			return nil, err
		}
		if r.Stage < checkpoint.Open || r.Stage > checkpoint.Closed {
			return nil, fmt.Errorf("run %q: there is no stage %d", r.ID, r.Stage)
		}
		ids = append(ids, []byte(r.ID))
		seqs = append(seqs, r.Seq)
		stages = append(stages, int16(r.Stage))
		data = append(data, r.Data)
	}
	args, err := writeArgs(thread, c, a.Batch)
	return append(args, time.Now(), remove, ids, seqs, stages, data), err
}

// Run implements [checkpoint.RunSaver].
func (db *DB) Run(ctx context.Context, thread, id string) (checkpoint.Run, error) {
	r, err := only(query(ctx, db, scanRun, selectRun, []byte(thread), []byte(id)))
	if err != nil {
		return r, db.threadError(thread, fmt.Errorf("run %q: %w", id, err))
	}
	return r, nil
}

// Runs implements [checkpoint.RunSaver].
func (db *DB) Runs(ctx context.Context, q checkpoint.RunQuery) iter.Seq2[checkpoint.Run, error] {
	stages := []int16{int16(checkpoint.Open), int16(checkpoint.Ended), int16(checkpoint.Closed)}
	if q.Stage != 0 {
		stages = []int16{int16(q.Stage)}
	}
	return pages(func(last *checkpoint.Run, limit int) ([]checkpoint.Run, bool, error) {
		sql := listRuns
		args := []any{stages, int64(math.MaxInt64), limit}
		if last != nil {
			args[1] = last.Seq - 1
		}
		if q.Thread != "" {
			sql = listThreadRuns
			args = append(args, []byte(q.Thread))
		}
		page, err := query(ctx, db, scanRun, sql, args...)
		return page, len(page) == limit, db.wrap(err)
	})
}

// Backlog implements [checkpoint.RunSaver].
func (db *DB) Backlog(ctx context.Context) (int, error) {
	n, err := only(query(ctx, db, pgx.RowTo[int], countOpen))
	return n, db.wrap(err)
}
