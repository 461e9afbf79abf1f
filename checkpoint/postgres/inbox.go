package postgres

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// The queries by address spell the thread as their index does. See format2.sql.
const (
	messageColumns = `thread, key, address, sent, due, data`
	selectMessages = `SELECT ` + messageColumns + ` FROM deepgraph_messages `
	selectMessage  = selectMessages + `WHERE thread = $1 AND key = $2`

	// The limit keeps the planner from making a join of the look-ups.
	selectFound = `SELECT m.* FROM unnest($1::bytea[], $2::bytea[]) u (t, k), LATERAL (` + selectMessages + `WHERE thread = t AND key = k LIMIT 1) m`

	countAddressed = `SELECT t, c.* FROM unnest($1::bytea[]) t, LATERAL (
			SELECT count(*), max(sent) FROM deepgraph_messages WHERE thread || '' = t AND address <> ''
		) c`

	listMessages = `SELECT ` + messageColumns + ` FROM (
			SELECT *, sum(length(data)) OVER (ORDER BY key ROWS UNBOUNDED PRECEDING) - length(data) AS before
			FROM deepgraph_messages WHERE thread = $1 AND key >= $2 ORDER BY key LIMIT $3
		) page WHERE before < $4 ORDER BY key`

	listAddressed = `SELECT ` + messageColumns + ` FROM (
			SELECT *, sum(length(data)) OVER (ORDER BY sent, key ROWS UNBOUNDED PRECEDING) - length(data) AS before
			FROM deepgraph_messages WHERE thread || '' = $1 AND address = $5 AND address <> '' AND (sent, key) >= ($6, $2)
			ORDER BY sent, key LIMIT $3
		) page WHERE before < $4 ORDER BY sent, key`

	listDue = `SELECT thread, key, due FROM deepgraph_messages WHERE due IS NOT NULL AND (due, thread, key) > ($1, $2, $3)
		ORDER BY due, thread, key LIMIT $4`
)

func scanMessage(row pgx.CollectableRow) (m checkpoint.Message, err error) {
	var thread, key, to []byte
	var due pgtype.Timestamptz
	err = row.Scan(&thread, &key, &to, &m.Sent, &due, &m.Data)
	m.Thread = string(thread)
	m.Key = string(key)
	m.To = string(to)
	m.Sent = m.Sent.UTC()
	m.Due = due.Time.UTC()
	m.Data = nilIfEmpty(m.Data)
	return m, err
}

func scanDue(row pgx.CollectableRow) (checkpoint.Message, error) {
	var thread, key []byte
	var due time.Time
	err := row.Scan(&thread, &key, &due)
	return checkpoint.Message{Thread: string(thread), Key: string(key), Due: due.UTC()}, err
}

// queryFormat2 is like query, but finds no rows in tables of format 1. Only a
// read-only DB can meet those, and they may be upgraded while it is open.
func queryFormat2[T any](ctx context.Context, db *DB, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	const undefinedTable = "42P01"
	rows, err := query(ctx, db, scan, sql, args...)
	server, refused := errors.AsType[*pgconn.PgError](err)
	if refused && server.Code == undefinedTable && db.readOnly {
		return nil, nil
	}
	return rows, err
}

// Message implements [checkpoint.InboxSaver].
func (db *DB) Message(ctx context.Context, thread, key string) (checkpoint.Message, error) {
	m, err := only(queryFormat2(ctx, db, scanMessage, selectMessage, []byte(thread), []byte(key)))
	if err != nil {
		return m, db.threadError(thread, fmt.Errorf("message %q: %w", key, err))
	}
	return m, nil
}

// Messages implements [checkpoint.InboxSaver].
func (db *DB) Messages(ctx context.Context, thread, to string) iter.Seq2[checkpoint.Message, error] {
	return pages(func(last *checkpoint.Message, limit int) ([]checkpoint.Message, bool, error) {
		var from checkpoint.Message
		if last != nil {
			from = checkpoint.Message{Sent: last.Sent, Key: last.Key + "\x00"}
		}
		sql := listMessages
		args := []any{[]byte(thread), []byte(from.Key), limit, pageBytes}
		if to != "" {
			sql = listAddressed
			args = append(args, []byte(to), from.Sent)
		}
		page, err := queryFormat2(ctx, db, scanMessage, sql, args...)
		size := 0
		for _, m := range page {
			size += len(m.Data)
		}
		return page, len(page) == limit || size >= pageBytes, db.threadError(thread, err)
	})
}

// Due implements [checkpoint.InboxSaver].
func (db *DB) Due(ctx context.Context) iter.Seq2[checkpoint.Message, error] {
	return pages(func(last *checkpoint.Message, limit int) ([]checkpoint.Message, bool, error) {
		if last == nil {
			last = new(checkpoint.Message)
		}
		page, err := queryFormat2(ctx, db, scanDue, listDue, last.Due, []byte(last.Thread), []byte(last.Key), limit)
		return page, len(page) == limit, db.wrap(err)
	})
}

// AmendInbox implements [checkpoint.InboxSaver], in the manner of [DB.Amend].
func (db *DB) AmendInbox(ctx context.Context, thread string, keys []string, plan func(checkpoint.Agenda, checkpoint.Inbox) (checkpoint.Amendment, error)) error {
	inbox := &inboxRead{keys: slices.Compact(slices.Sorted(slices.Values(keys)))}
	return db.amend(ctx, thread, nil, inbox, func(agenda checkpoint.Agenda) (checkpoint.Amendment, error) {
		return plan(agenda, inbox.shown)
	})
}

// An inboxRead is the keys that a plan has asked for, and what it is to be shown.
type inboxRead struct {
	keys  []string
	shown checkpoint.Inbox
}

// readInboxes adds to b the queries that fill the inbox of each amendment that has one.
func readInboxes(b *pgx.Batch, amendments []*change) {
	inboxes := map[string]*checkpoint.Inbox{}
	var threads, keyThreads, keys [][]byte
	for _, c := range amendments {
		if c.inbox == nil {
			continue
		}
		c.inbox.shown = checkpoint.Inbox{Found: map[string]checkpoint.Message{}}
		inboxes[c.thread] = &c.inbox.shown
		threads = append(threads, []byte(c.thread))
		for _, key := range c.inbox.keys {
			keyThreads = append(keyThreads, []byte(c.thread))
			keys = append(keys, []byte(key))
		}
	}
	if len(threads) > 0 {
		b.Queue(countAddressed, threads).Query(func(rows pgx.Rows) error { return fillCounts(inboxes, rows) })
	}
	if len(keys) > 0 {
		b.Queue(selectFound, keyThreads, keys).Query(func(rows pgx.Rows) error { return fillFound(inboxes, rows) })
	}
}

// fillCounts reads the rows of countAddressed.
func fillCounts(inboxes map[string]*checkpoint.Inbox, rows pgx.Rows) error {
	var thread []byte
	var addressed int
	var lastSent pgtype.Timestamptz
	_, err := pgx.ForEachRow(rows, []any{&thread, &addressed, &lastSent}, func() error {
		inbox := inboxes[string(thread)]
		inbox.Addressed = addressed
		inbox.LastSent = lastSent.Time.UTC()
		return nil
	})
	return err
}

// fillFound reads the rows of selectFound.
func fillFound(inboxes map[string]*checkpoint.Inbox, rows pgx.Rows) error {
	found, err := pgx.CollectRows(rows, scanMessage)
	for _, m := range found {
		inboxes[m.Thread].Found[m.Key] = m
	}
	return err
}
