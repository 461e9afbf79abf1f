package postgres

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
)

var errSharedSessions = errors.New("it is behind a pooler in transaction or statement mode, which cannot keep claims or notifications: " +
	"set pool_mode = session for this database, or connect to the server directly")

// poolerProbes is how often checkSessions looks. Other clients' traffic could hide a
// change of session from any one look.
const poolerProbes = 5

// checkingSessionsOnce returns configure with checkSessions before it, until that has
// passed. Such a pooler would hand the settings on to other programs.
func (db *DB) checkingSessionsOnce(configure func(context.Context, *pgx.Conn) error) func(context.Context, *pgx.Conn) error {
	var passed atomic.Bool
	return func(ctx context.Context, conn *pgx.Conn) error {
		if !passed.Load() {
			if err := db.checkSessions(ctx, conn); err != nil {
				return err
			}
			passed.Store(true)
		}
		return configure(ctx, conn)
	}
}

// checkSessions fails if a connection does not keep one session.
func (db *DB) checkSessions(ctx context.Context, conn *pgx.Conn) error {
	first, err := backendOf(ctx, conn)
	if err != nil || first == conn.PgConn().PID() { // A pooler makes up the number that it tells its client.
		return err
	}

	other, err := db.dial(ctx)
	if err != nil {
		return err
	}
	defer disconnect(other)
	// A pooler that shares sessions gives out the last to be used, or each in turn. Either
	// way the other connection soon gets this one's, or this one gets another.
	for _, asked := range slices.Repeat([]*pgx.Conn{other, conn, conn}, poolerProbes) {
		backend, err := backendOf(ctx, asked)
		if err != nil {
			return err
		}
		if (backend == first) != (asked == conn) {
			return errSharedSessions
		}
	}
	return nil
}

// backendOf returns the process of the session that answers on conn. It prepares no statement.
func backendOf(ctx context.Context, conn *pgx.Conn) (pid uint32, err error) {
	err = conn.QueryRow(ctx, "SELECT pg_backend_pid()::oid", pgx.QueryExecModeSimpleProtocol).Scan(&pid)
	return pid, classify(ctx, conn, err)
}
