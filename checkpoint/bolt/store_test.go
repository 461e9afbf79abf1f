package bolt

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

func entriesIn(t testing.TB, db *DB, buckets ...[]byte) (n int) {
	check(t, db.view(func(tx *bbolt.Tx) error {
		for _, name := range buckets {
			n += tx.Bucket(name).Stats().KeyN
		}
		return nil
	}))
	return n
}

// noisyItem returns the nth item, which lasts an hour.
func noisyItem(n, size int) checkpoint.Item {
	at := checkpoint.Address{Namespace: []string{"notes"}, Key: fmt.Sprintf("%03d", n)}
	return checkpoint.Item{Address: at, Version: 1, Expires: time.Now().Add(time.Hour), Data: noise(uint64(n), size)}
}

func TestAnItemLeavesNothingBehind(t *testing.T) {
	for name, remove := range map[string]func(*DB, checkpoint.Item) error{
		"removed": func(db *DB, item checkpoint.Item) error {
			return db.SwapItem(ctx, checkpoint.Swap{Item: checkpoint.Item{Address: item.Address}, Expect: checkpoint.AnyVersion})
		},
		"erased": func(db *DB, item checkpoint.Item) error { return db.EraseItems(ctx, item.Namespace) },
		"expired": func(db *DB, _ checkpoint.Item) error {
			time.Sleep(time.Hour)
			return db.SwapItem(ctx, checkpoint.Swap{Item: checkpoint.Item{Address: noisyItem(2, 0).Address}})
		},
	} {
		for _, damaged := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " damaged=", damaged), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					db := openUnsynced(t, tempPath(t))
					item := noisyItem(1, 3*chunkSize)
					check(t, db.SwapItem(ctx, checkpoint.Swap{Item: item}))
					if damaged {
						flip(t, db, bucketItems, itemKey(item.Address), -1)
					}
					check(t, remove(db, item))
					if n := entriesIn(t, db, format2Buckets...); n != 0 {
						t.Fatalf("%d entries are left", n)
					}
				})
			})
		}
	}
}

// countItems counts the items that can be read, checks their data, and returns the last error.
func countItems(t *testing.T, db *DB) (n int, last error) {
	t.Helper()
	for item, err := range db.Items(ctx, checkpoint.ItemQuery{}) {
		if err != nil {
			last = err
			continue
		}
		var seed uint64
		_, err = fmt.Sscanf(item.Key, "%d", &seed)
		if err != nil || !bytes.Equal(item.Data, noise(seed, len(item.Data))) {
			t.Fatalf("item %q has the wrong data", item.Key)
		}
		n++
	}
	return n, last
}

func TestItemsSurviveCompactAndDamageIsNeverSilent(t *testing.T) {
	const items = 40
	path := tempPath(t)
	db := openUnsynced(t, path)
	for n := range items {
		check(t, db.SwapItem(ctx, checkpoint.Swap{Item: noisyItem(n, 300+n/39*2*chunkSize)}))
	}
	check(t, db.Close())
	check(t, Compact(path))
	db = open(t, path)
	if n, err := countItems(t, db); n != items || err != nil {
		t.Fatalf("after Compact there are %d items and error %v", n, err)
	}
	pageSize := db.pageSize
	check(t, db.Close())

	whole := readFile(t, path)
	noticed := 0
	for at := 2 * pageSize; at < len(whole); at += 211 {
		damaged := bytes.Clone(whole)
		damaged[at] ^= 0x10
		check(t, os.WriteFile(path, damaged, 0o600))
		db, err := OpenReadOnly(path)
		if err != nil {
			continue
		}
		n, err := countItems(t, db)
		check(t, db.Close())
		switch {
		case errors.Is(err, checkpoint.ErrCorrupt):
			noticed++
		case n != items || err != nil:
			t.Fatalf("with byte %d damaged there are %d items and error %v", at, n, err)
		}
	}
	if noticed == 0 {
		t.Fatal("no damage reached an item")
	}
}
