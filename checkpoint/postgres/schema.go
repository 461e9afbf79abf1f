package postgres

import (
	"context"
	_ "embed"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

//go:embed format1.sql
var format1 string

//go:embed format2.sql
var format2 string

// formats holds the script that leads to each format from the one before.
var formats = []string{format1, format2}

// migrate brings the tables to the last of formats, in one transaction. If they
// are there already it only reads, so the role needs no right to create.
func (db *DB) migrate(ctx context.Context, formats []string) error {
	var version int
	err := db.read(ctx, func(conn *pgx.Conn) (err error) {
		if encoding := conn.PgConn().ParameterStatus("server_encoding"); encoding != "UTF8" {
			return fmt.Errorf("its encoding is %s; create the database with ENCODING 'UTF8'", encoding)
		}
		version, err = storedFormat(ctx, conn, len(formats))
		return err
	})
	switch {
	case err != nil || version == len(formats):
		return err
	case db.readOnly && version == 0:
		return fmt.Errorf("%w: it has no deepgraph tables; check the database's name and search_path", checkpoint.ErrNotFound)
	case db.readOnly:
		return nil // Format 1 lacks only the inboxes and the store, which then read as empty.
	}
	err = db.write(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return pgx.BeginFunc(ctx, conn, func(pgx.Tx) error { return upgrade(ctx, conn, formats) })
	})
	if version > 0 && errors.Is(err, checkpoint.ErrReadOnly) {
		return fmt.Errorf("its tables have format %d; open it once as their owner to upgrade them: %w", version, err)
	}
	return err
}

// upgrade runs the scripts that are still needed, within a transaction. It reads
// the format again under a lock, since another process may have just upgraded.
func upgrade(ctx context.Context, conn *pgx.Conn, formats []string) error {
	// The keys spell "deepgrap". A lock with two keys cannot collide with an
	// owner's, which has one.
	if _, err := conn.Exec(ctx, `SELECT pg_advisory_xact_lock(1684366704, 1735549296)`); err != nil {
		return err
	}
	version, err := storedFormat(ctx, conn, len(formats))
	if err != nil {
		return err
	}
	for _, script := range formats[version:] {
		if _, err := conn.Exec(ctx, script); err != nil {
			return err
		}
	}
	_, err = conn.Exec(ctx, `UPDATE deepgraph_format SET version = $1`, len(formats))
	return err
}

// storedFormat returns the format of the tables, or 0 if there are none.
func storedFormat(ctx context.Context, conn *pgx.Conn, newest int) (version int, err error) {
	var schema, exists bool
	err = conn.QueryRow(ctx, `SELECT current_schema() IS NOT NULL, EXISTS (
		SELECT FROM pg_catalog.pg_tables WHERE tablename = 'deepgraph_format' AND schemaname = ANY (current_schemas(false))
	)`).Scan(&schema, &exists)
	switch {
	case err == nil && !schema:
		return 0, errors.New("its search_path names no schema that this role can use; create the schema first")
	case err != nil || !exists:
		return 0, err
	}
	err = conn.QueryRow(ctx, `SELECT coalesce(max(version), 0) FROM deepgraph_format`).Scan(&version)
	switch {
	case err != nil:
		return 0, err
	case version < 1:
		return 0, fmt.Errorf("%w: the table deepgraph_format has lost its version", checkpoint.ErrCorrupt)
	case version > newest:
		return 0, fmt.Errorf("%w: its format is %d and this release reads up to %d; upgrade", checkpoint.ErrNewerFormat, version, newest)
	}
	return version, nil
}

// ID returns a UUID that was chosen when the tables were created. A restored
// dump has the same one. Package cluster names its task queue by it.
func (db *DB) ID(ctx context.Context) (string, error) {
	id, err := only(query(ctx, db, pgx.RowTo[string], `SELECT id::text FROM deepgraph_format LIMIT 1`))
	return id, db.wrap(err)
}
