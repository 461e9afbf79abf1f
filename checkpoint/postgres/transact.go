package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

const (
	selectAgendaHeads = selectHeads + `WHERE id = ANY ($1)`
	selectAgendaRuns  = `SELECT r.* FROM unnest($1::bytea[]) t, LATERAL (` + selectRuns + `WHERE thread = t AND stage <= 1 ` + byThread + `ORDER BY stage, seq) r`
)

// transact applies changes of different threads in one transaction, and sets
// their errors. Writes take one round trip, and two if there are amendments among
// them. Unless it waits for locks, it may leave changes to be tried alone.
func (db *DB) transact(ctx context.Context, changes []*change, waits bool) {
	var amendments []*change
	for _, c := range changes {
		if c.plan != nil {
			c.Amendment = checkpoint.Amendment{}
			amendments = append(amendments, c)
		}
		c.planErr = nil
		c.err = nil
	}
	var again bool
	err := db.write(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
		var s statement
		s.lock(db.owner.id, changes, waits)
		if len(amendments) > 0 {
			err = amend(ctx, conn, &s, changes, amendments)
		} else {
			s.store(changes)
			_, err = conn.Exec(ctx, s.sql(), s.args...)
		}
		const lockTimeout = "55P03"
		refusal, refused := errors.AsType[*pgconn.PgError](err)
		again = refused && !conn.IsClosed() && !waits && (len(changes) > 1 || refusal.Code == lockTimeout)
		return err
	})

	for _, c := range changes {
		c.alone = c.alone && !waits || again
		if c.err == nil {
			c.err = err
		}
		if !again && (c.Batch.Delete || c.plan != nil && c.Changes()) {
			db.signal(c.thread) // Even a commit that fails may have been applied.
		}
	}
}

// amend locks the threads of all the changes, calls the plans of the amendments
// among them, and commits.
func amend(ctx context.Context, conn *pgx.Conn, lock *statement, changes, amendments []*change) error {
	defer func() {
		const idle = 'I'
		if conn.PgConn().TxStatus() != idle {
			_, _ = conn.Exec(ctx, `ROLLBACK`) // If this fails, the pool closes the connection.
		}
	}()
	agendas, err := begin(ctx, conn, lock, amendments)
	if err != nil {
		return err
	}
	for _, c := range amendments {
		c.callPlan(agendas[c.thread])
		c.alone = len(changes) > 1 && amendmentSize(&c.Amendment) > maxShared
		if c.alone {
			c.Amendment = checkpoint.Amendment{}
		}
	}

	size := 0
	stores := false
	for _, c := range changes {
		size += amendmentSize(&c.Amendment)
		stores = stores || c.Changes()
	}
	if !stores {
		return nil
	}
	if err := allowTransfer(ctx, conn, size); err != nil {
		return err
	}
	var s statement
	s.store(changes)
	var b pgx.Batch
	b.Queue(s.sql(), s.args...)
	b.Queue(`COMMIT`)
	return conn.SendBatch(ctx, &b).Close()
}

// A storedAgenda is an agenda, and the damage in its head, if any.
type storedAgenda struct {
	checkpoint.Agenda
	damage error
}

// begin starts a transaction, takes the locks and reads the amendments' threads,
// in one round trip.
func begin(ctx context.Context, conn *pgx.Conn, lock *statement, amendments []*change) (map[string]*storedAgenda, error) {
	agendas := map[string]*storedAgenda{}
	var threads [][]byte
	for _, c := range amendments {
		agenda := checkpoint.Agenda{Head: checkpoint.Thread{ID: c.thread}, CanRelease: c.claim != nil}
		agendas[c.thread] = &storedAgenda{Agenda: agenda}
		threads = append(threads, []byte(c.thread))
	}
	var b pgx.Batch
	b.Queue(`BEGIN`)
	b.Queue(lock.sql(), lock.args...)
	b.Queue(selectAgendaHeads, threads).Query(func(rows pgx.Rows) error {
		heads, err := pgx.CollectRows(rows, scanHead)
		for _, h := range heads {
			agendas[h.ID].Head = h.Thread
			agendas[h.ID].damage = h.damage
		}
		return err
	})
	b.Queue(selectAgendaRuns, threads).Query(func(rows pgx.Rows) error {
		runs, err := pgx.CollectRows(rows, scanRun)
		slices.SortFunc(runs, func(a, b checkpoint.Run) int { return cmp.Compare(a.Seq, b.Seq) })
		for _, r := range runs {
			agendas[r.Thread].Open = append(agendas[r.Thread].Open, r)
		}
		return err
	})
	readInboxes(&b, amendments)
	return agendas, conn.SendBatch(ctx, &b).Close()
}

// callPlan sets c's amendment, or else one of its errors. It may run on a lane's
// goroutine, so it catches a panic for Amend to raise again on the right one.
func (c *change) callPlan(agenda *storedAgenda) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer func() {
		if p := recover(); p != nil {
			c.planErr = fmt.Errorf("a plan panicked: %v\n\n%s", p, debug.Stack())
			c.panicked = true
		}
	}()
	c.err = agenda.damage
	if c.abandoned || c.err != nil {
		return
	}
	var a checkpoint.Amendment
	a, c.planErr = c.plan(agenda.Agenda)
	if c.planErr != nil {
		return
	}
	c.err = checkAmendment(&a)
	if c.err == nil {
		c.Amendment = a
	}
}

// slowestLink is the fewest bytes a second at which an amendment gets through.
const slowestLink = 256 << 10

// allowTransfer gives a large statement the time to reach the server, which
// counts a transaction as idle until all of that has come.
func allowTransfer(ctx context.Context, conn *pgx.Conn, size int) error {
	if size < slowestLink {
		return nil
	}
	_, err := conn.Exec(ctx, fmt.Sprintf(`SET LOCAL idle_in_transaction_session_timeout = '%ds'`, 5+size/slowestLink))
	return err
}
