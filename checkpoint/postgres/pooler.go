package postgres

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
)

var errSharedSessions = errors.New("it is behind a pooler in transaction or statement mode, which cannot keep claims or notifications: " +
	"set pool_mode = session for this database, or connect to the server directly")

// poolerProbes is how often checkSessions looks. Other clients' traffic could hide a
// change of session from any one look.
const poolerProbes = 5

// checkSessions fails if a connection does not keep one session. It sets nothing, since
// such a pooler would pass a setting on to other programs.
func (db *DB) checkSessions(ctx context.Context) error {
	conn, err := db.dial(ctx)
	if err != nil {
		return err
	}
	defer disconnect(conn)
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
