package bolt

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// formatVersion rises only for a change that older code would misread. Older
// code ignores, and Compact keeps, buckets that it does not know.
const formatVersion = 1

// The buckets, laid out in docs/storage.md. An ordinary write touches two.
var (
	bucketFormat  = []byte("deepgraph") // its name is the file's magic
	bucketThreads = []byte("threads")   // a thread's token, head, tails and open runs, side by side
	bucketRecords = []byte("records")   // every log's records, in the order written
	bucketChunks  = []byte("chunks")    // the data of large records
	bucketIndex   = []byte("index")     // thread ids by status and age
	bucketRuns    = []byte("runs")      // the names of runs, and those that are not open
	bucketStages  = []byte("stages")    // runs by stage and Seq

	keyVersion = []byte("version")
	keyLastRun = []byte("last run")
	keyBacklog = []byte("backlog")

	buckets = [][]byte{bucketFormat, bucketThreads, bucketRecords, bucketChunks, bucketIndex, bucketRuns, bucketStages}
)

func createFormat(tx *bbolt.Tx) error {
	for _, name := range buckets {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return put(tx.Bucket(bucketFormat), keyVersion, binary.AppendUvarint(nil, formatVersion))
}

func checkFormat(tx *bbolt.Tx) error {
	b := tx.Bucket(bucketFormat)
	if b == nil {
		if tx.ID() <= 1 { // bbolt made it, and nobody has committed since
			return errEmpty
		}
		return fmt.Errorf("%w: it is another program's bbolt file", ErrNotDatabase)
	}
	body, ok := unseal(keyVersion, b.Get(keyVersion))
	if !ok {
		return corrupt("its format version cannot be read")
	}
	if v, _ := binary.Uvarint(body); v > formatVersion {
		return fmt.Errorf("%w: it has format %d, and this program reads up to %d; upgrade the program",
			checkpoint.ErrNewerFormat, v, formatVersion)
	}
	for _, name := range buckets {
		if tx.Bucket(name) == nil {
			return corrupt("bucket %q is missing", name)
		}
	}
	return nil
}

// Kinds of entry in bucketThreads and bucketRuns.
const (
	kindToken = 'f'
	kindHead  = 'h'
	kindTail  = 'l' // followed by the log's name
	kindName  = 'n' // followed by the run's id
	kindRun   = 'r' // followed by the run's slot
)

// threadKey starts with the id's length, so that no id is another's prefix.
func threadKey(id string, kind byte, name string) []byte {
	key := make([]byte, 0, len(id)+len(name)+3+slotSize)
	return append(append(appendField(key, id), kind), name...)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(parts ...[]byte) (sum uint32) {
	for _, p := range parts {
		sum = crc32.Update(sum, castagnoli, p)
	}
	return sum
}

// An entry's value, outside of records and chunks, is sealed: it starts with a
// checksum of its key and one of its body. They are apart so that a damaged
// body casts no doubt on where the entry is.
const sealSize = 8

// blank returns a value for putBlank, to append a body of about this size to.
func blank(size int) []byte { return make([]byte, sealSize, sealSize+size) }

func putBlank(b *bbolt.Bucket, key, v []byte) error {
	binary.BigEndian.PutUint32(v, checksum(key))
	binary.BigEndian.PutUint32(v[4:], checksum(v[sealSize:]))
	return b.Put(key, v)
}

func put(b *bbolt.Bucket, key, body []byte) error {
	return putBlank(b, key, append(blank(len(body)), body...))
}

func keyIntact(key, v []byte) bool {
	return len(v) >= sealSize && binary.BigEndian.Uint32(v) == checksum(key)
}

func unseal(key, v []byte) (body []byte, ok bool) {
	if !keyIntact(key, v) {
		return nil, false
	}
	return v[sealSize:], binary.BigEndian.Uint32(v[4:]) == checksum(v[sealSize:])
}

// get returns the body of a sealed entry, or nil if there surely is none.
func get(b *bbolt.Bucket, key []byte, what string) ([]byte, error) {
	v := b.Get(key)
	if v == nil {
		if !findable(b, key) {
			return nil, corrupt("%s cannot be looked up", what)
		}
		return nil, nil
	}
	body, ok := unseal(key, v)
	if !ok {
		return nil, corrupt("%s fails its checksum", what)
	}
	return body, nil
}

// findable reports whether a search for key ends between two intact keys that
// enclose it. If not, damage may be hiding an entry.
func findable(b *bbolt.Bucket, key []byte) bool {
	c := b.Cursor()
	if k, v := c.Seek(key); k != nil && (!keyIntact(k, v) || bytes.Compare(k, key) < 0) {
		return false
	}
	k, v := c.Prev()
	return k == nil || keyIntact(k, v) && bytes.Compare(k, key) < 0
}

type entry struct{ key, value []byte }

// scan returns the sealed entries whose keys start with prefix, and whether
// those are surely all.
func scan(b *bbolt.Bucket, prefix []byte) (entries []entry, intact bool) {
	intact = findable(b, prefix)
	c := b.Cursor()
	for k, v := c.Seek(prefix); k != nil; k, v = c.Next() {
		intact = intact && keyIntact(k, v)
		if !bytes.HasPrefix(k, prefix) {
			break
		}
		entries = append(entries, entry{k, v})
	}
	return entries, intact
}

// counter adds delta to a number in bucketFormat, and returns the sum.
func counter(tx *bbolt.Tx, key []byte, delta int64) (uint64, error) {
	b := tx.Bucket(bucketFormat)
	body, err := get(b, key, "a count of runs")
	n, _ := binary.Uvarint(body)
	if n += uint64(delta); err != nil || delta == 0 {
		return n, err
	}
	return n, put(b, key, binary.AppendUvarint(nil, n))
}

func appendField[T string | []byte](b []byte, field T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

// A decoder reads numbers and fields. After a failure it returns zeros.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) number() uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		*d = decoder{bad: true}
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) field() []byte {
	n := d.number()
	if n > uint64(len(d.rest)) {
		*d = decoder{bad: true}
		return nil
	}
	field := d.rest[:n]
	d.rest = d.rest[n:]
	return field
}
