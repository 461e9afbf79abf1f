package bolt

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

var _ checkpoint.StoreSaver = (*DB)(nil)

func itemError(at checkpoint.Address, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("item %q in %q: %w", at.Key, at.Namespace, err)
}

// Item implements [checkpoint.StoreSaver].
func (db *DB) Item(ctx context.Context, at checkpoint.Address) (checkpoint.Item, error) {
	var item checkpoint.Item
	if err := ctx.Err(); err != nil {
		return item, err
	}
	err := db.view(func(tx *bbolt.Tx) (err error) {
		if !hasFormat2(tx) {
			return checkpoint.ErrNotFound
		}
		item, err = itemTable{tx}.load(itemKey(at), false)
		return err
	})
	return item, fileError(db.path, itemError(at, err))
}

// Items implements [checkpoint.StoreSaver].
func (db *DB) Items(ctx context.Context, q checkpoint.ItemQuery) iter.Seq2[checkpoint.Item, error] {
	load := func(tx *bbolt.Tx, key []byte) (checkpoint.Item, error) {
		item, err := itemTable{tx}.load(key, q.SkipData)
		switch {
		case errors.Is(err, checkpoint.ErrNotFound) && !errors.Is(err, errExpired):
			return item, corrupt("a list of items may be missing one")
		case err != nil:
			item.Address = parseItemKey(key)
		}
		return item, itemError(item.Address, err)
	}
	size := func(item checkpoint.Item) int { return len(item.Data) }
	l := keyRange[checkpoint.Item]{
		what: "items", bucket: bucketItems, prefix: namespaceKey(q.Prefix), from: itemKey(q.Start()), load: load, size: size,
	}
	return l.all(ctx, db)
}

// SwapItem implements [checkpoint.StoreSaver]. It shares a commit with other writes.
func (db *DB) SwapItem(ctx context.Context, s checkpoint.Swap) error {
	err := db.changeStore(ctx, func(tx *bbolt.Tx) (bool, error) {
		if err := checkSwap(tx, s); err != nil {
			return false, err
		}
		return true, applySwap(tx, s)
	})
	return fileError(db.path, itemError(s.Item.Address, err))
}

// changeStore commits a change that needs no claim.
func (db *DB) changeStore(ctx context.Context, apply applyFunc) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := db.checkWritable(); err != nil {
		return err
	}
	return db.commit(apply)
}

// checkSwap returns why s may not be applied, if it may not.
func checkSwap(tx *bbolt.Tx, s checkpoint.Swap) error {
	if s.Receipt.Key != "" {
		receipt, err := inbox{tx, s.Receipt.Thread}.find(s.Receipt.Key)
		if err != nil {
			return messageError(s.Receipt.Key, err)
		}
		if receipt != nil {
			return fmt.Errorf("the receipt %w", checkpoint.ErrExists)
		}
	}
	if s.Expect == checkpoint.AnyVersion {
		return nil
	}
	var version int64
	if hasFormat2(tx) {
		old, err := itemTable{tx}.load(itemKey(s.Item.Address), true)
		if err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
			return err
		}
		version = old.Version
	}
	if version != s.Expect {
		return checkpoint.ErrVersion
	}
	return nil
}

func applySwap(tx *bbolt.Tx, s checkpoint.Swap) error {
	if err := upgradeFormat(tx); err != nil {
		return err
	}
	if s.Receipt.Key != "" {
		receipts := inbox{tx, s.Receipt.Thread}
		if err := receipts.put(checkpoint.Message{Key: s.Receipt.Key}); err != nil {
			return err
		}
	}
	items := itemTable{tx}
	if err := items.remove(itemKey(s.Item.Address)); err != nil {
		return err
	}
	if err := items.removeExpired(); err != nil {
		return err
	}
	if s.Item.Version == 0 {
		return nil
	}
	return items.add(s.Item)
}

// EraseItems implements [checkpoint.StoreSaver]. The bytes stay in the file's free
// pages until those are used again, or until [Compact].
func (db *DB) EraseItems(ctx context.Context, prefix []string) error {
	intact := true
	err := db.changeStore(ctx, func(tx *bbolt.Tx) (bool, error) {
		if !hasFormat2(tx) {
			return false, nil
		}
		var entries []entry
		entries, intact = scan(tx.Bucket(bucketItems), namespaceKey(prefix))
		items := itemTable{tx}
		for _, e := range entries {
			if err := items.removeEntry(e); err != nil {
				return true, err
			}
		}
		return len(entries) > 0, nil
	})
	if err == nil && !intact {
		err = corrupt("an item under %q may be left, since a key near it is damaged", prefix)
	}
	return fileError(db.path, err)
}
