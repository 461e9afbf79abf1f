package postgres

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// Pages start small, since most readers want only the first few rows.
const (
	firstPage = 32
	lastPage  = 2048
	pageBytes = 4 << 20 // A page of records ends with the one that reaches this size.
)

// pages yields what fetch returns, and holds no connection meanwhile. Fetch is
// given the last item so far, or nil, and says whether more may follow.
func pages[T any](fetch func(last *T, limit int) (page []T, more bool, err error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var last *T
		for limit := firstPage; ; limit = min(4*limit, lastPage) {
			page, more, err := fetch(last, limit)
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range page {
				if !yield(item, nil) {
					return
				}
			}
			if !more {
				return
			}
			last = &page[len(page)-1]
		}
	}
}

// query runs a statement that only reads, and returns all its rows.
func query[T any](ctx context.Context, db *DB, scan pgx.RowToFunc[T], sql string, args ...any) (items []T, err error) {
	err = db.read(ctx, func(conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, sql, args...) // CollectRows reports the error.
		items, err = pgx.CollectRows(rows, scan)
		return err
	})
	return items, err
}

const (
	selectHeads = `SELECT id, status, created, updated, seq, metadata, data, asleep FROM deepgraph_threads `
	selectHead  = selectHeads + `WHERE id = $1`

	listThreads = selectHeads + `WHERE (created, id) < ($1, $2) AND ($3::jsonb = '{}' OR metadata @> $3)
		ORDER BY created DESC, id DESC LIMIT $4`

	// With "status = $5", the planner could walk the index of all threads.
	listByStatus = selectHeads + `WHERE status >= $5 AND (status, created, id) < ($5, $1, $2) AND ($3::jsonb = '{}' OR metadata @> $3)
		ORDER BY status DESC, created DESC, id DESC LIMIT $4`

	listAwake = selectHeads + `WHERE status || '' = 'paused' AND (asleep, created, id) < (false, $1, $2) AND ($3::jsonb = '{}' OR metadata @> $3)
		ORDER BY asleep DESC, created DESC, id DESC LIMIT $4`

	headOwner   = `(metadata ->> '` + checkpoint.OwnerKey + `') COLLATE "C"`
	listByOwner = selectHeads + `WHERE metadata ->> '` + checkpoint.OwnerKey + `' IS NOT NULL
		AND ` + headOwner + ` >= $5 AND (` + headOwner + `, created, id) < ($5, $1, $2) AND metadata @> $3 IS TRUE AND $6 IN ('', status)
		ORDER BY ` + headOwner + ` DESC, created DESC, id DESC LIMIT $4`

	// This takes one step through the index for each log, not for each record.
	listLogs = `WITH RECURSIVE logs AS (
			(SELECT log FROM deepgraph_records WHERE thread = $1 ORDER BY log LIMIT 1)
			UNION ALL
			SELECT (SELECT log FROM deepgraph_records WHERE thread = $1 AND log > logs.log ORDER BY log LIMIT 1)
			FROM logs WHERE log IS NOT NULL
		) SELECT log FROM logs WHERE log IS NOT NULL ORDER BY log`

	listRecords = `SELECT seq, data FROM (
			SELECT seq, data, sum(length(data)) OVER (ORDER BY seq DESC ROWS UNBOUNDED PRECEDING) - length(data) AS before
			FROM deepgraph_records WHERE thread = $1 AND log = $2 AND seq <= $3 ORDER BY seq DESC LIMIT $4
		) page WHERE before < $5 ORDER BY seq DESC`
)

// A head is a row of deepgraph_threads.
type head struct {
	checkpoint.Thread
	damage error // damage is set if the metadata cannot be decoded.
}

func scanHead(row pgx.CollectableRow) (h head, err error) {
	var id, metadata []byte
	var status string
	if err := row.Scan(&id, &status, &h.Created, &h.Updated, &h.Seq, &metadata, &h.Data, &h.Asleep); err != nil {
		return h, err
	}
	h.ID = string(id)
	h.Status = checkpoint.Status(unescape(status))
	h.Created = h.Created.UTC()
	h.Updated = h.Updated.UTC()
	h.Data = nilIfEmpty(h.Data)
	h.Metadata, h.damage = decodeMetadata(metadata)
	return h, nil
}

// queryHeads is like query, but also reads tables of format 1, in which no thread is
// asleep. Only a read-only DB leaves them in that format.
func (db *DB) queryHeads(ctx context.Context, sql string, args ...any) ([]head, error) {
	const undefinedColumn = "42703"
	heads, err := query(ctx, db, scanHead, sql, args...)
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || refusal.Code != undefinedColumn || !db.readOnly {
		return heads, err
	}
	sql = strings.Replace(sql, "deepgraph_threads", "(SELECT *, false AS asleep FROM deepgraph_threads) heads", 1)
	return query(ctx, db, scanHead, sql, args...)
}

func nilIfEmpty(b []byte) []byte {
	if len(b) == 0 {
		return nil
	}
	return b
}

// Thread implements [checkpoint.Saver].
func (db *DB) Thread(ctx context.Context, id string) (checkpoint.Thread, error) {
	h, err := only(db.queryHeads(ctx, selectHead, []byte(id)))
	if err := errors.Join(err, h.damage); err != nil {
		return checkpoint.Thread{}, db.threadError(id, err)
	}
	return h.Thread, nil
}

// only returns the one row of a query, or ErrNotFound.
func only[T any](items []T, err error) (T, error) {
	if err != nil || len(items) == 0 {
		return *new(T), cmp.Or(err, checkpoint.ErrNotFound)
	}
	return items[0], nil
}

// Threads implements [checkpoint.Saver].
func (db *DB) Threads(ctx context.Context, q checkpoint.Query) iter.Seq2[checkpoint.Thread, error] {
	metadata := encodeMetadata(q.Metadata)
	heads := pages(func(last *head, limit int) ([]head, bool, error) {
		sql := listThreads
		args := []any{pgtype.Timestamptz{InfinityModifier: pgtype.Infinity, Valid: true}, []byte{}, metadata, limit}
		if last != nil {
			args[0] = last.Created
			args[1] = []byte(last.ID)
		}
		switch {
		case q.Metadata[checkpoint.OwnerKey] != "":
			sql = listByOwner
			args = append(args, escape(q.Metadata[checkpoint.OwnerKey]), escape(string(q.Status)))
		case q.Status == checkpoint.Paused && q.SkipAsleep:
			sql = listAwake
		case q.Status != "":
			sql = listByStatus
			args = append(args, escape(string(q.Status)))
		}
		page, err := db.queryHeads(ctx, sql, args...)
		return page, len(page) == limit, db.wrap(err)
	})
	return func(yield func(checkpoint.Thread, error) bool) {
		for h, err := range heads {
			if q.SkipAsleep && h.Asleep {
				continue
			}
			if h.damage != nil {
				h.Thread = checkpoint.Thread{ID: h.ID}
				err = db.threadError(h.ID, h.damage)
			}
			if !yield(h.Thread, err) {
				return
			}
		}
	}
}

// Logs implements [checkpoint.Saver].
func (db *DB) Logs(ctx context.Context, thread string) ([]string, error) {
	names, err := query(ctx, db, func(row pgx.CollectableRow) (string, error) {
		name, err := pgx.RowTo[[]byte](row)
		return string(name), err
	}, listLogs, []byte(thread))
	return names, db.threadError(thread, err)
}

// Read implements [checkpoint.Saver].
func (db *DB) Read(ctx context.Context, thread, log string, upTo uint64) iter.Seq2[checkpoint.Record, error] {
	return pages(func(last *checkpoint.Record, limit int) ([]checkpoint.Record, bool, error) {
		from := cmp.Or(upTo, math.MaxUint64)
		size := 0
		if last != nil {
			from = last.Seq - 1
		}
		page, err := query(ctx, db, func(row pgx.CollectableRow) (checkpoint.Record, error) {
			r := checkpoint.Record{Log: log}
			err := row.Scan(&r.Seq, &r.Data)
			size += len(r.Data)
			return r, err
		}, listRecords, []byte(thread), []byte(log), from, limit, pageBytes)
		return page, len(page) == limit || size >= pageBytes, db.threadError(thread, err)
	})
}
