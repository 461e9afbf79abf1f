package bolt

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// formatVersion rises only for a change that older code would misread. Older
// code ignores, and Compact keeps, buckets that it does not know.
//
// A file has firstFormat until it is given a message, a parked run, an item, a sleeping thread or an owner.
const (
	firstFormat   = 1
	formatVersion = 2
)

// These are the buckets, whose layout is in docs/storage.md. An ordinary write
// touches only threads and records.
var (
	bucketFormat  = []byte("deepgraph") // It marks the file as ours, and holds the version and counters.
	bucketThreads = []byte("threads")   // It holds each thread's token, head, tails and open runs, side by side.
	bucketRecords = []byte("records")   // It holds every log's records, in the order written.
	bucketChunks  = []byte("chunks")    // It holds the data of large records.
	bucketIndex   = []byte("index")     // It lists thread ids by status or owner, and age.
	bucketRuns    = []byte("runs")      // It holds each run's slot by its id, and the runs that are not open.
	bucketStages  = []byte("stages")    // It lists runs by stage and Seq.

	bucketInbox    = []byte("inbox")    // It holds each thread's messages, and lists those with an address.
	bucketPayloads = []byte("payloads") // It holds the data of large messages.
	bucketDue      = []byte("due")      // It lists messages by due time.

	bucketItems    = []byte("items")    // It holds the store's items, by namespace and key.
	bucketContents = []byte("contents") // It holds the data of large items.
	bucketExpiries = []byte("expiries") // It lists items by when they expire.

	keyVersion = []byte("version")
	keyLastRun = []byte("last run")
	keyBacklog = []byte("backlog")

	buckets = [][]byte{bucketFormat, bucketThreads, bucketRecords, bucketChunks, bucketIndex, bucketRuns, bucketStages}

	// format2Buckets are those that format 2 adds.
	format2Buckets = [][]byte{bucketInbox, bucketPayloads, bucketDue, bucketItems, bucketContents, bucketExpiries}
)

func createFormat(tx *bbolt.Tx) error {
	return addBuckets(tx, buckets, firstFormat)
}

// upgradeFormat brings the file to format 2, unless it is there already.
func upgradeFormat(tx *bbolt.Tx) error {
	if hasFormat2(tx) {
		return nil
	}
	return addBuckets(tx, format2Buckets, formatVersion)
}

// hasFormat2 reports whether the file has format2Buckets. If not, its inboxes and its store are empty.
func hasFormat2(tx *bbolt.Tx) bool { return tx.Bucket(bucketInbox) != nil }

// addBuckets creates buckets, and records the format that the file then has.
func addBuckets(tx *bbolt.Tx, names [][]byte, version uint64) error {
	for _, name := range names {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return put(tx.Bucket(bucketFormat), keyVersion, binary.AppendUvarint(nil, version))
}

// checkFormat fails unless the file is ours, in a format that this code reads.
func checkFormat(tx *bbolt.Tx) error {
	b := tx.Bucket(bucketFormat)
	if b == nil {
		if tx.ID() <= 1 { // bbolt made the file, and nothing has been committed since.
			return errEmpty
		}
		info, err := os.Stat(tx.DB().Path())
		if err == nil && info.Size() < tx.Size() { // What is missing of its last page reads as zeros.
			return corrupt("it is cut short")
		}
		return fmt.Errorf("%w: it is another program's bbolt file", ErrNotDatabase)
	}
	body, ok := unseal(keyVersion, b.Get(keyVersion))
	if !ok {
		return corrupt("its format version cannot be read")
	}
	v, _ := binary.Uvarint(body)
	if v > formatVersion {
		return fmt.Errorf("%w: it has format %d, and this program reads up to %d; upgrade the program",
			checkpoint.ErrNewerFormat, v, formatVersion)
	}
	required := buckets
	if v > firstFormat {
		required = slices.Concat(buckets, format2Buckets)
	}
	for _, name := range required {
		if tx.Bucket(name) == nil {
			return corrupt("bucket %q is missing", name)
		}
	}
	return nil
}

// These are the kinds of entry in bucketThreads and bucketRuns.
const (
	kindToken = 'f'
	kindHead  = 'h'
	kindTail  = 'l' // The log's name follows.
	kindName  = 'n' // The run's id follows.
	kindRun   = 'r' // The run's slot follows.
)

// These are the kinds of entry in bucketInbox and bucketPayloads.
const (
	kindAddress = 'a' // The address, the time of sending and the message's key follow.
	kindPayload = 'd' // The message's key and the chunk's number follow.
	kindMessage = 'm' // The message's key follows.
)

// threadKey returns the key of one of a thread's entries. It starts with the
// id's length, so that one thread's keys are never a prefix of another's.
func threadKey(id string, kind byte, name string) []byte {
	key := make([]byte, 0, len(id)+len(name)+3+slotSize)
	key = appendField(key, id)
	key = append(key, kind)
	return append(key, name...)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(parts ...[]byte) (sum uint32) {
	for _, p := range parts {
		sum = crc32.Update(sum, castagnoli, p)
	}
	return sum
}

// An entry's value, outside of records and chunks, is sealed: it starts with a
// checksum of its key and one of its body. They are separate so that a search
// can still trust the key of an entry whose body is damaged.
const sealSize = 8

// newValue returns a value with room for its seal. Append a body of about the
// given size, and store it with putValue.
func newValue(size int) []byte { return make([]byte, sealSize, sealSize+size) }

// putValue seals and stores a value that came from newValue.
func putValue(b *bbolt.Bucket, key, v []byte) error {
	binary.BigEndian.PutUint32(v, checksum(key))
	binary.BigEndian.PutUint32(v[4:], checksum(v[sealSize:]))
	return b.Put(key, v)
}

// put stores a sealed copy of body.
func put(b *bbolt.Bucket, key, body []byte) error {
	return putValue(b, key, append(newValue(len(body)), body...))
}

// keyIntact reports whether key matches the seal of its value, v.
func keyIntact(key, v []byte) bool {
	return len(v) >= sealSize && binary.BigEndian.Uint32(v) == checksum(key)
}

// unseal returns the body of a value, and whether both checksums match.
func unseal(key, v []byte) (body []byte, ok bool) {
	if !keyIntact(key, v) {
		return nil, false
	}
	return v[sealSize:], binary.BigEndian.Uint32(v[4:]) == checksum(v[sealSize:])
}

// get returns the body of a sealed entry, or nil if there surely is none. What
// names the entry in errors.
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
	k, v := c.Seek(key)
	if k != nil && (!keyIntact(k, v) || bytes.Compare(k, key) < 0) {
		return false
	}
	k, v = c.Prev()
	return k == nil || keyIntact(k, v) && bytes.Compare(k, key) < 0
}

// An entry is a key and its sealed value. Both are valid only in the transaction.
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

// deleteEntries deletes what a scan found.
func deleteEntries(b *bbolt.Bucket, entries []entry) error {
	for _, e := range entries {
		if err := b.Delete(e.key); err != nil {
			return err
		}
	}
	return nil
}

// counter adds delta to a number in bucketFormat, and returns the sum. With a
// delta of zero it only reads.
func counter(tx *bbolt.Tx, key []byte, delta int64) (uint64, error) {
	b := tx.Bucket(bucketFormat)
	body, err := get(b, key, "a count of runs")
	n, _ := binary.Uvarint(body)
	n += uint64(delta)
	if err != nil || delta == 0 {
		return n, err
	}
	return n, put(b, key, binary.AppendUvarint(nil, n))
}

// appendField appends a field's length and then its bytes.
func appendField[T string | []byte](b []byte, field T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

const timeSize = 8

// appendTime appends a time in a form that sorts. Flipping the sign bit puts times
// before 1970 in order.
func appendTime(b []byte, t time.Time) []byte {
	return binary.BigEndian.AppendUint64(b, uint64(t.UnixMicro())^1<<63)
}

// A decoder reads numbers, times and fields. After a failure it returns zeros.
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

func (d *decoder) time() time.Time {
	if len(d.rest) < timeSize {
		*d = decoder{bad: true}
		return time.Time{}
	}
	micros := binary.BigEndian.Uint64(d.rest) ^ 1<<63
	d.rest = d.rest[timeSize:]
	return time.UnixMicro(int64(micros)).UTC()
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
