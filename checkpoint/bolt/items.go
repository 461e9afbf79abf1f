package bolt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// An itemTable is the store, within a transaction on a file of format 2. Each item has
// an entry. It also has a key in the index of expiries if it expires, and chunks if its
// data is large.
type itemTable struct{ tx *bbolt.Tx }

// namespaceKey returns what the keys of all items under a namespace start with. No label
// holds a NUL, so ending each with one keeps "acme" from being a prefix of "acme-corp".
func namespaceKey(labels []string) []byte {
	var key []byte
	for _, label := range labels {
		key = append(key, label...)
		key = append(key, 0)
	}
	return key
}

// itemKey returns a key that sorts as addresses do. An empty label ends the namespace.
func itemKey(at checkpoint.Address) []byte {
	key := append(namespaceKey(at.Namespace), 0)
	return append(key, at.Key...)
}

func parseItemKey(key []byte) checkpoint.Address {
	labels, name, _ := strings.Cut(string(key), "\x00\x00")
	return checkpoint.Address{Namespace: strings.Split(labels, "\x00"), Key: name}
}

// contentPrefix returns what the keys of an item's chunks start with.
func contentPrefix(key []byte) []byte { return append(bytes.Clone(key), 0) }

func contentKey(key []byte, chunk uint64) []byte {
	return binary.BigEndian.AppendUint32(contentPrefix(key), uint32(chunk))
}

// expiryKey returns a key that sorts by time, and then as the item's key does.
func expiryKey(expires time.Time, key []byte) []byte { return append(appendTime(nil, expires), key...) }

// A storedItem is an item's entry, which lacks the address. Its Data is valid only in
// the transaction, and is empty if the data is in chunks.
type storedItem struct {
	checkpoint.Item
	chunks uint64
}

// decodeItem returns the entry with the given key and sealed value, if it is intact.
func decodeItem(key, v []byte) (storedItem, bool) {
	body, ok := unseal(key, v)
	d := decoder{rest: body}
	var item storedItem
	item.Version = int64(d.number())
	item.Expires = d.time()
	item.chunks = d.number()
	item.Data = d.rest
	return item, ok && !d.bad
}

// find returns the sealed value of an item, or nil if there surely is none.
func (t itemTable) find(key []byte) ([]byte, error) {
	b := t.tx.Bucket(bucketItems)
	v := b.Get(key)
	if v == nil && !findable(b, key) {
		return nil, corrupt("it cannot be looked up")
	}
	return v, nil
}

// errExpired is the ErrNotFound of an item that still has an entry.
var errExpired = fmt.Errorf("%w", checkpoint.ErrNotFound)

// load returns a live item that stays valid after the transaction, or ErrNotFound.
func (t itemTable) load(key []byte, skipData bool) (checkpoint.Item, error) {
	v, err := t.find(key)
	switch {
	case err != nil:
		return checkpoint.Item{}, err
	case v == nil:
		return checkpoint.Item{}, checkpoint.ErrNotFound
	}
	item, ok := decodeItem(key, v)
	switch {
	case !ok:
		return checkpoint.Item{}, corrupt("it fails its checksum")
	case item.Expired(time.Now()):
		return checkpoint.Item{}, errExpired
	}
	item.Address = parseItemKey(key)
	if skipData {
		item.Data = nil
		return item.Item, nil
	}
	parts := [][]byte{item.Data}
	for i := range item.chunks {
		name := contentKey(key, i)
		chunk, ok := unseal(name, t.tx.Bucket(bucketContents).Get(name))
		if !ok {
			return checkpoint.Item{}, corrupt("its data is missing or fails its checksum")
		}
		parts = append(parts, chunk)
	}
	item.Data = slices.Concat(parts...)
	return item.Item, nil
}

// add stores an item whose address is free.
func (t itemTable) add(item checkpoint.Item) error {
	key := itemKey(item.Address)
	if !item.Expires.IsZero() {
		if err := put(t.tx.Bucket(bucketExpiries), expiryKey(item.Expires, key), nil); err != nil {
			return err
		}
	}
	var chunks uint64
	if len(item.Data) > chunkSize {
		for chunk := range slices.Chunk(item.Data, sealedChunkSize(contentKey(key, 0))) {
			if err := put(t.tx.Bucket(bucketContents), contentKey(key, chunks), chunk); err != nil {
				return err
			}
			chunks++
		}
		item.Data = nil
	}
	v := newValue(32 + len(item.Data))
	v = binary.AppendUvarint(v, uint64(item.Version))
	v = appendTime(v, item.Expires)
	v = binary.AppendUvarint(v, chunks)
	v = append(v, item.Data...)
	return putValue(t.tx.Bucket(bucketItems), key, v)
}

// remove deletes an item if it is there, even if its value is damaged.
func (t itemTable) remove(key []byte) error {
	v, err := t.find(key)
	if v == nil {
		return err
	}
	return t.removeEntry(entry{key, v})
}

func (t itemTable) removeEntry(e entry) error {
	item, intact := decodeItem(e.key, e.value)
	expiries := t.tx.Bucket(bucketExpiries)
	var err error
	switch {
	case !intact: // Its time is lost, so the whole index is searched.
		listed, _ := scan(expiries, nil)
		listed = slices.DeleteFunc(listed, func(other entry) bool { return !bytes.Equal(expiringKey(other.key), e.key) })
		err = deleteEntries(expiries, listed)
	case !item.Expires.IsZero():
		err = expiries.Delete(expiryKey(item.Expires, e.key))
	}
	if err != nil {
		return err
	}
	if !intact || item.chunks > 0 {
		if err := deletePrefix(t.tx.Bucket(bucketContents), contentPrefix(e.key)); err != nil {
			return err
		}
	}
	return t.tx.Bucket(bucketItems).Delete(e.key)
}

// expiringKey returns the key of the item that a key in the index of expiries lists.
func expiringKey(listed []byte) []byte { return listed[min(timeSize, len(listed)):] }

// removeExpired deletes the first few items that have expired. Damage to one of them, or
// to the index, neither removes a live item nor fails the write that is tidying up.
func (t itemTable) removeExpired() error {
	now := time.Now()
	expiries := t.tx.Bucket(bucketExpiries)
	var due []entry
	c := expiries.Cursor()
	for k, v := c.First(); k != nil && len(due) < checkpoint.ExpiredPerSwap; k, v = c.Next() {
		if !keyIntact(k, v) {
			continue
		}
		d := decoder{rest: k}
		if d.time().After(now) {
			break
		}
		due = append(due, entry{k, v})
	}
	for _, e := range due {
		err := t.remove(expiringKey(e.key))
		if err != nil && !errors.Is(err, checkpoint.ErrCorrupt) {
			return err
		}
	}
	return deleteEntries(expiries, due)
}
