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
	key  uint64 // in the file's one sequence
	seq  uint64 // the writer's
	n    uint64 // the record is the log's nth
	prev uint64 // the key of record n-1
	jump uint64 // the key of record n&(n-1), as in a Fenwick tree; or zero
	size uint64 // of the data

	sum    uint32 // of the data
	inline []byte // the data, unless it is in chunks; valid in the transaction
}

func recordKey(key uint64) []byte {
	return binary.BigEndian.AppendUint64(make([]byte, 0, 12), key)
}

func chunkKey(key uint64, i int) []byte {
	return binary.BigEndian.AppendUint32(recordKey(key), uint32(i))
}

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
	if next := b.Sequence() + 1; next > math.MaxInt64 || bytes.Compare(last, recordKey(next)) >= 0 {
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
	k.sum, k.inline = binary.BigEndian.Uint32(v[4:]), d.rest
	// Links lead only backwards, so even a lucky checksum cannot make a loop.
	if d.bad || k.prev >= key || k.jump >= key ||
		binary.BigEndian.Uint32(v) != checksum(l.tailKey, name, v[4:len(v)-len(d.rest)]) {
		return link{}, corrupt("a record's link fails its checksum")
	}
	return k, nil
}

// data returns a copy of a record's data.
func (l log) data(k link) ([]byte, error) {
	parts, size := [][]byte{k.inline}, len(k.inline)
	if n := k.chunks(); n > 0 {
		b := l.tx.Bucket(bucketChunks)
		for i := range n {
			chunk := b.Get(chunkKey(k.key, i))
			if chunk == nil {
				break
			}
			parts, size = append(parts, chunk), size+len(chunk)
		}
	}
	if uint64(size) != k.size || checksum(parts...) != k.sum {
		return nil, corrupt("record %d fails its checksum", k.seq)
	}
	return bytes.Join(parts, nil), nil
}

func (l log) remove(k link) error {
	for i := range k.chunks() {
		if err := l.tx.Bucket(bucketChunks).Delete(chunkKey(k.key, i)); err != nil {
			return err
		}
	}
	return l.records.Delete(recordKey(k.key))
}
