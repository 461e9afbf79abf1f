package bolt

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"go.etcd.io/bbolt"
)

// chunkSize is the most data kept in one value; two such fill eight 4 KiB
// pages. bbolt rewrites a value along with its neighbours, so a large record
// stored whole would be written again by the next few commits.
const chunkSize = 16<<10 - 36

// A link is a record's place in its log. The zero link is before the first.
type link struct {
	key  uint64 // key comes from one rising sequence for the whole file.
	seq  uint64 // seq is the Seq that the writer gave.
	n    uint64 // n is the record's position in its log, from 1.
	prev uint64 // prev is the key of record n-1, or zero.
	jump uint64 // jump is the key of record n&(n-1), as in a Fenwick tree, or zero.

	size   uint64 // size is the length of the data.
	sum    uint32 // sum is the checksum of the data.
	inline []byte // inline is the data, unless that is in chunks. It is valid only in the transaction.
}

func recordKey(key uint64) []byte {
	return binary.BigEndian.AppendUint64(make([]byte, 0, 12), key)
}

func chunkKey(key uint64, i int) []byte {
	return binary.BigEndian.AppendUint32(recordKey(key), uint32(i))
}

// chunks returns how many chunks hold the data, which is zero if it is inline.
func (k link) chunks() int {
	if k.size <= chunkSize {
		return 0
	}
	return int((k.size + chunkSize - 1) / chunkSize)
}

// checkSequence makes sure that the next record will overwrite none. The
// sequence is bbolt's, and has no checksum.
func checkSequence(tx *bbolt.Tx) error {
	b := tx.Bucket(bucketRecords)
	last, _ := b.Cursor().Last()
	next := b.Sequence() + 1
	if next > math.MaxInt64 || bytes.Compare(last, recordKey(next)) >= 0 {
		return corrupt("its records are out of sequence")
	}
	return nil
}

// store writes a record. The link has a checksum of its own, which covers the
// thread, the log and the key, so it cannot be followed from anywhere else.
func (l log) store(k link, data []byte) error {
	k.size = uint64(len(data))
	v := make([]byte, 8, 8+5*binary.MaxVarintLen64+min(len(data), chunkSize))
	binary.BigEndian.PutUint32(v[4:], checksum(data))
	for _, n := range [...]uint64{k.seq, k.n, k.prev, k.jump, k.size} {
		v = binary.AppendUvarint(v, n)
	}
	key := recordKey(k.key)
	binary.BigEndian.PutUint32(v, checksum(l.tailKey, key, v[4:]))
	if k.chunks() == 0 {
		return l.records.Put(key, append(v, data...))
	}
	b := l.tx.Bucket(bucketChunks)
	b.FillPercent = 1
	for i, chunk := range slices.Collect(slices.Chunk(data, chunkSize)) {
		if err := b.Put(chunkKey(k.key, i), chunk); err != nil {
			return err
		}
	}
	return l.records.Put(key, v)
}

// load returns the link with the given key, without touching the data.
func (l log) load(key uint64) (link, error) {
	if key == 0 {
		return link{}, nil
	}
	name := recordKey(key)
	v := l.records.Get(name)
	if len(v) < 8 {
		return link{}, corrupt("a record is missing")
	}
	d := decoder{rest: v[8:]}
	k := link{key: key, seq: d.number(), n: d.number(), prev: d.number(), jump: d.number(), size: d.number()}
	k.sum = binary.BigEndian.Uint32(v[4:])
	k.inline = d.rest
	fields := v[4 : len(v)-len(d.rest)]
	intact := !d.bad && binary.BigEndian.Uint32(v) == checksum(l.tailKey, name, fields)
	// Links must lead backwards, so that even a lucky checksum cannot make a loop.
	if !intact || k.prev >= key || k.jump >= key {
		return link{}, corrupt("a record's link fails its checksum")
	}
	return k, nil
}

// data returns a copy of a record's data.
func (l log) data(k link) ([]byte, error) {
	parts := [][]byte{k.inline}
	size := len(k.inline)
	if n := k.chunks(); n > 0 {
		b := l.tx.Bucket(bucketChunks)
		for i := range n {
			chunk := b.Get(chunkKey(k.key, i))
			if chunk == nil {
				break
			}
			parts = append(parts, chunk)
			size += len(chunk)
		}
	}
	if uint64(size) != k.size || checksum(parts...) != k.sum {
		return nil, corrupt("record %d fails its checksum", k.seq)
	}
	return bytes.Join(parts, nil), nil
}

// remove deletes a record and its chunks. The caller must then set the tail.
func (l log) remove(k link) error {
	for i := range k.chunks() {
		if err := l.tx.Bucket(bucketChunks).Delete(chunkKey(k.key, i)); err != nil {
			return err
		}
	}
	return l.records.Delete(recordKey(k.key))
}
