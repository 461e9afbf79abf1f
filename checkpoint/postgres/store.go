package postgres

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

var _ checkpoint.StoreSaver = (*DB)(nil)

const (
	selectItem = `SELECT namespace, key, version, expires, data FROM deepgraph_items
		WHERE namespace = $1 AND key = $2 AND (expires > $3) IS NOT false`

	listItems = `SELECT namespace, key, version, expires, data FROM (
			SELECT *, sum(length(data)) OVER (ORDER BY namespace, key ROWS UNBOUNDED PRECEDING) - length(data) AS before FROM (
				SELECT namespace, key, version, expires, CASE WHEN $7 THEN '' ELSE data END AS data FROM deepgraph_items
				WHERE (namespace, key) >= ($1, $2) AND namespace < $3 AND (expires > $4) IS NOT false
				ORDER BY namespace, key LIMIT $5
			) items
		) page WHERE before < $6 ORDER BY namespace, key`

	swapItem   = `SELECT deepgraph_swap_item($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`
	eraseItems = `DELETE FROM deepgraph_items WHERE namespace >= $1 AND namespace < $2`
)

// labelsOf returns a namespace as an array, which PostgreSQL compares label by label.
func labelsOf(namespace []string) [][]byte {
	labels := make([][]byte, len(namespace))
	for i, label := range namespace {
		labels[i] = []byte(label)
	}
	return labels
}

// labelsAfter returns an array that sorts just after every namespace under prefix.
// It ends with a null, which sorts after any label.
func labelsAfter(prefix []string) [][]byte { return append(labelsOf(prefix), nil) }

func scanItem(row pgx.CollectableRow) (item checkpoint.Item, err error) {
	var labels [][]byte
	var key []byte
	var expires pgtype.Timestamptz
	err = row.Scan(&labels, &key, &item.Version, &expires, &item.Data)
	for _, label := range labels {
		item.Namespace = append(item.Namespace, string(label))
	}
	item.Key = string(key)
	item.Expires = expires.Time.UTC()
	item.Data = nilIfEmpty(item.Data)
	return item, err
}

func (db *DB) itemError(at checkpoint.Address, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: item %q in %q: %w", db.name, at.Key, at.Namespace, err)
}

// Item implements [checkpoint.StoreSaver].
func (db *DB) Item(ctx context.Context, at checkpoint.Address) (checkpoint.Item, error) {
	item, err := only(queryFormat2(ctx, db, scanItem, selectItem, labelsOf(at.Namespace), []byte(at.Key), time.Now()))
	return item, db.itemError(at, err)
}

// Items implements [checkpoint.StoreSaver].
func (db *DB) Items(ctx context.Context, q checkpoint.ItemQuery) iter.Seq2[checkpoint.Item, error] {
	return func(yield func(checkpoint.Item, error) bool) {
		// The place is kept here, since the caller may change the labels that it is given.
		start := q.Start()
		namespace, key := labelsOf(start.Namespace), start.Key
		pages(func(_ *checkpoint.Item, limit int) ([]checkpoint.Item, bool, error) {
			page, err := queryFormat2(ctx, db, scanItem, listItems,
				namespace, []byte(key), labelsAfter(q.Prefix), time.Now(), limit, pageBytes, q.SkipData)
			size := 0
			for _, item := range page {
				size += len(item.Data)
			}
			if len(page) > 0 {
				last := page[len(page)-1]
				namespace, key = labelsOf(last.Namespace), last.Key+"\x00"
			}
			return page, len(page) == limit || size >= pageBytes, db.wrap(err)
		})(yield)
	}
}

// SwapItem implements [checkpoint.StoreSaver], in one round trip.
func (db *DB) SwapItem(ctx context.Context, s checkpoint.Swap) error {
	item := s.Item
	expect := pgtype.Int8{Int64: s.Expect, Valid: s.Expect != checkpoint.AnyVersion}
	expires := pgtype.Timestamptz{Time: item.Expires, Valid: !item.Expires.IsZero()}
	err := db.write(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, swapItem, labelsOf(item.Namespace), []byte(item.Key), expect, item.Version, expires, item.Data,
			[]byte(s.Receipt.Thread), []byte(s.Receipt.Key), time.Now(), checkpoint.ExpiredPerSwap)
		return err
	})
	return db.itemError(item.Address, err)
}

// EraseItems implements [checkpoint.StoreSaver].
func (db *DB) EraseItems(ctx context.Context, prefix []string) error {
	err := db.write(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, eraseItems, labelsOf(prefix), labelsAfter(prefix))
		return err
	})
	return db.wrap(err)
}
