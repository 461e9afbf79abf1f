package postgres

import (
	"context"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// Errors of this saver, besides those of package checkpoint.
var (
	// ErrURL means that the URL cannot be parsed. No error quotes it.
	ErrURL = errors.New("the PostgreSQL URL is invalid")

	// ErrClosed means that the DB has been closed.
	ErrClosed = errors.New("the database is closed")
)

// kinds maps SQLSTATE codes, and classes of them, to the contract's errors.
var kinds = map[string]error{
	"08":    checkpoint.ErrUnavailable, // connection exception
	"25006": checkpoint.ErrReadOnly,    // read_only_sql_transaction
	"25P03": checkpoint.ErrUnavailable, // idle_in_transaction_session_timeout
	"25P04": checkpoint.ErrUnavailable, // transaction_timeout
	"40":    checkpoint.ErrUnavailable, // transaction rollback
	"53":    checkpoint.ErrUnavailable, // out of memory or connections
	"53100": checkpoint.ErrFull,        // disk_full
	"55P03": checkpoint.ErrUnavailable, // lock_not_available
	"57":    checkpoint.ErrUnavailable, // shutdown, start-up, statement timeout
	"XX001": checkpoint.ErrCorrupt,     // data_corrupted
	"XX002": checkpoint.ErrCorrupt,     // index_corrupted
}

// classify wraps an error from a statement on conn in the error of package
// checkpoint that describes it, if there is one.
func classify(ctx context.Context, conn *pgx.Conn, err error) error {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		return serverError(server)
	}
	if err == nil || !conn.IsClosed() {
		return err
	}
	return unreachable(ctx, err)
}

// serverError classifies an error that the server sent. The codes that start
// with DG are raised by the functions in the SQL files.
func serverError(err *pgconn.PgError) error {
	name, _ := hex.DecodeString(err.Detail) // With our own codes, this is the log's name or the run's id.
	switch err.Code {
	case "DG001":
		return checkpoint.ErrFenced
	case "DG002":
		return fmt.Errorf("log %q: %w: %s", name, checkpoint.ErrOutOfOrder, err.Message)
	case "DG003":
		return fmt.Errorf("run %q: %w", name, checkpoint.ErrExists)
	case "DG004":
		return fmt.Errorf("run %q: %w", name, checkpoint.ErrNotFound)
	case "DG005":
		return fmt.Errorf("the receipt %w", checkpoint.ErrExists)
	case "DG006":
		return checkpoint.ErrVersion
	}
	for _, code := range []string{err.Code, err.Code[:min(2, len(err.Code))]} {
		if kind := kinds[code]; kind != nil {
			return fmt.Errorf("%w: %w", kind, err)
		}
	}
	return err
}

// connectError classifies a failure to connect. A server that cannot be reached
// is unavailable. A wrong password or certificate is not, since trying again
// would not help.
func connectError(ctx context.Context, err error) error {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		if server.Code == "42704" && strings.Contains(server.Message, "idle_session_timeout") {
			return errors.New("the server is too old: use PostgreSQL 14 or later")
		}
		return serverError(server)
	}
	if errors.Is(err, errSharedSessions) {
		return err
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certificate
	}
	if connect, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		err = connect.Unwrap() // The wrapper's Config holds the password.
	}
	return unreachable(ctx, err)
}

// unreachable returns the error for a connection that failed: the context's if
// that has ended, and otherwise ErrUnavailable.
func unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// The cause is not wrapped, so that a timeout of ours is not mistaken for the caller's.
	return fmt.Errorf("%w: %s", checkpoint.ErrUnavailable, strings.ReplaceAll(err.Error(), "\n", "; "))
}

// ownTimeout reports the expiry of internalTimeout as ErrUnavailable. It is for calls
// that do not use their caller's context.
func ownTimeout(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w: no answer within %v", checkpoint.ErrUnavailable, internalTimeout)
	}
	return err
}

// denied reports a role that may not write as ErrReadOnly.
func denied(err error) error {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok && server.Code == "42501" {
		return fmt.Errorf("%w: %w", checkpoint.ErrReadOnly, err)
	}
	return err
}

func (db *DB) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", db.name, err)
}

func (db *DB) threadError(id string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: thread %q: %w", db.name, id, err)
}
