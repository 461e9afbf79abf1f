package bolt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// remains is where the entries of a damaged file lie. It holds their keys, and no data.
//
// Entries are sorted by the form of their keys, since a leaf that has come loose does
// not say which bucket it was in.
type remains struct {
	scavenger
	format   map[string]extent
	threads  map[string]*threadRemains
	records  map[uint64]*looseRecord
	chunks   map[string]extent // chunks has those of records, messages and items, by their keys.
	items    map[string]extent
	expiring []string // expiring has the keys of the items that the index of expiries lists.

	// unowned has the records that no log has taken, by the checksums of their tails' keys.
	unowned map[uint32][]*looseRecord
}

// threadRemains is what is left of one thread, or of an inbox that has none.
type threadRemains struct {
	id      string
	entries map[byte]map[string]extent // entries are by kind, and then by the rest of the key.

	listed   *checkpoint.Thread            // listed is what the index says of the head.
	expected map[string]checkpoint.Message // expected is what the indexes say of messages.
	logs     map[string]*logRemains
}

func findRemains(f *os.File) (*remains, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	r := &remains{
		format: map[string]extent{}, threads: map[string]*threadRemains{}, records: map[uint64]*looseRecord{},
		chunks: map[string]extent{}, items: map[string]extent{},
	}
	r.scavenger = scavenger{file: f, size: info.Size(), found: r.add}
	if err := r.run(); err != nil {
		if !hasMagic(f.Name()) {
			return nil, errors.Join(ErrNotDatabase, err)
		}
		return nil, err
	}
	version, _ := binary.Uvarint(r.body(keyVersion, r.format[string(keyVersion)]))
	switch {
	case version > formatVersion:
		return nil, fmt.Errorf("%w: it has format %d; upgrade the program", checkpoint.ErrNewerFormat, version)
	case version == 0 && len(r.threads) == 0 && !r.named[string(bucketFormat)]:
		return nil, fmt.Errorf("%w: nothing of one is left in it", ErrNotDatabase)
	}
	r.findLogs()
	return r, nil
}

// body returns that of a sealed entry, or nil if it is damaged.
func (r *remains) body(key []byte, value extent) []byte {
	body, ok := unseal(key, r.read(value))
	if !ok {
		return nil
	}
	return body
}

func (r *remains) thread(id string) *threadRemains {
	t := r.threads[id]
	if t == nil {
		t = &threadRemains{
			id: id, entries: map[byte]map[string]extent{}, expected: map[string]checkpoint.Message{}, logs: map[string]*logRemains{},
		}
		r.threads[id] = t
	}
	return t
}

// add sorts one entry. A stray one never takes the place of another.
func (r *remains) add(bucket string, key []byte, value extent, stray bool) {
	keep := func(in map[string]extent, name string) {
		if _, taken := in[name]; !taken || !stray {
			in[name] = value
		}
	}
	sealed := keyIntact(key, r.read(extent{value.offset, min(value.size, sealSize)}))
	thread, kind, name := parseThreadKey(key)
	ofThreads := bucket == string(bucketInbox) || bucket == string(bucketPayloads) || bucket == string(bucketThreads)
	switch {
	case !sealed && len(key) == len(recordKey(0)):
		r.addRecord(key, value)
	case !sealed, !ofThreads && isContentKey(key) && value.size > sealSize:
		keep(r.chunks, string(key))
	case value.size == sealSize && r.addListed(bucket, key):
	case bytes.Equal(key, keyVersion), bytes.Equal(key, keyLastRun):
		keep(r.format, string(key))
	case !ofThreads && isItemKey(key):
		keep(r.items, string(key))
	case kind == kindPayload:
		keep(r.chunks, string(key))
	case strings.IndexByte(string([]byte{kindToken, kindHead, kindTail, kindName, kindRun, kindMessage}), kind) >= 0:
		t := r.thread(thread)
		if t.entries[kind] == nil {
			t.entries[kind] = map[string]extent{}
		}
		keep(t.entries[kind], name)
	}
}

func isItemKey(key []byte) bool {
	labels, name, found := bytes.Cut(key, []byte{0, 0})
	return found && len(labels) > 0 && labels[0] != 0 && len(name) > 0 && !bytes.Contains(name, []byte{0})
}

func isContentKey(key []byte) bool {
	end := len(key) - len(contentKey(nil, 0))
	return end > 0 && key[end] == 0 && isItemKey(key[:end])
}

// addListed takes a key that has no body, and so belongs to an index. The new file
// gets indexes of its own, but the old ones name what has been lost. It reports false
// for a key of a bucket that has no index, where only damage can have taken the body.
func (r *remains) addListed(bucket string, key []byte) bool {
	thread, kind, _ := parseThreadKey(key)
	switch bucket {
	case string(bucketIndex):
		r.addIndexed(key)
	case string(bucketDue):
		m := parseDueKey(key)
		r.thread(m.Thread).expected[m.Key] = m
	case string(bucketExpiries):
		r.expiring = append(r.expiring, string(expiringKey(key)))
	case string(bucketInbox):
		if kind != kindAddress {
			return false
		}
		m := parseAddressKey(key)
		expected := r.thread(thread).expected
		if _, isDue := expected[m.Key]; !isDue {
			expected[m.Key] = m
		}
	case string(bucketThreads), string(bucketRuns), string(bucketItems):
		return false
	}
	return true
}

func (r *remains) addIndexed(key []byte) {
	d := decoder{rest: key}
	list := checkpoint.Status(d.field())
	created := d.time()
	if d.bad {
		return
	}
	t := r.thread(string(d.rest))
	if t.listed == nil {
		t.listed = &checkpoint.Thread{ID: t.id, Status: checkpoint.Stopped, Created: created, Updated: created}
	}
	if list == checkpoint.Done {
		t.listed.Status = list
	}
}

// sealedChunks returns data followed by its chunks, and whether they are all intact.
func (r *remains) sealedChunks(data []byte, n uint64, keyOf func(uint64) []byte) ([]byte, bool) {
	for i := range n {
		key := keyOf(i)
		chunk := r.body(key, r.chunks[string(key)])
		if chunk == nil {
			return nil, false
		}
		data = append(data, chunk...)
	}
	return data, true
}
