package bolt

import (
	"cmp"
	"encoding/binary"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/eventlog"
)

// This file puts the records of a damaged file back into their logs.
//
// A link's checksum starts from that of its log's key. Running it backwards gives that
// again, so a record says which log it is in even if nothing leads to it any more.

// A looseRecord is a record whose link can be parsed.
type looseRecord struct {
	link
	data  extent // data is what follows the link.
	log   uint32 // log is the checksum of its tail's key, unless the link is damaged.
	owned bool
}

// logRemains is what is left of a log.
type logRemains struct {
	records []*looseRecord
	length  uint64 // length is how many records it had, or 0 if its tail is lost.
}

func (r *remains) addRecord(key []byte, value extent) {
	const longest = 8 + 5*binary.MaxVarintLen64
	v := r.read(extent{value.offset, min(value.size, longest)})
	if len(v) < 8 {
		return
	}
	d := decoder{rest: v[8:]}
	k := link{key: binary.BigEndian.Uint64(key), seq: d.number(), n: d.number(), prev: d.number(), jump: d.number(), size: d.number()}
	k.sum = binary.BigEndian.Uint32(v[4:])
	used := len(v) - len(d.rest)
	if d.bad || r.records[k.key] != nil && r.records[k.key].sum == k.sum {
		return
	}
	rec := &looseRecord{
		link: k,
		data: extent{value.offset + int64(used), int64(k.size)},
		log:  checksumBefore(binary.BigEndian.Uint32(v), slices.Concat(key, v[4:used])),
	}
	if r.unowned == nil {
		r.unowned = map[uint32][]*looseRecord{}
	}
	r.records[k.key] = rec
	r.unowned[rec.log] = append(r.unowned[rec.log], rec)
}

// castagnoliIndex finds an entry of the checksum's table by its highest byte, which is unique.
var castagnoliIndex = func() (index [256]byte) {
	for i, entry := range castagnoli {
		index[entry>>24] = byte(i)
	}
	return index
}()

// checksumBefore returns the checksum that becomes sum when data is added.
func checksumBefore(sum uint32, data []byte) uint32 {
	state := ^sum
	for _, b := range slices.Backward(data) {
		i := castagnoliIndex[state>>24]
		state = (state^castagnoli[i])<<8 | uint32(i^b)
	}
	return ^state
}

// findLogs follows links first, since two logs may have the same checksum. Only what
// is left over then goes by checksum alone.
func (r *remains) findLogs() {
	for _, t := range r.threads {
		for name, value := range t.entries[kindTail] {
			t.logs[name] = r.followLinks(threadKey(t.id, kindTail, name), value)
		}
	}
	for sum, records := range r.unowned {
		r.unowned[sum] = slices.DeleteFunc(records, func(rec *looseRecord) bool { return rec.owned })
	}
	maps.DeleteFunc(r.unowned, func(_ uint32, records []*looseRecord) bool { return len(records) == 0 })

	for _, t := range r.threads {
		holed := r.mayLack(bucketThreads, threadKey(t.id, kindTail, ""))
		for name, l := range t.logs {
			if holed || l.length == 0 || uint64(len(l.records)) < l.length {
				r.takeUnowned(t, name)
			}
		}
		if holed {
			r.guessLogs(t)
		}
	}
}

func (r *remains) followLinks(tailKey []byte, value extent) *logRemains {
	d := decoder{rest: r.body(tailKey, value)}
	d.number() // Skip the Seq.
	l := &logRemains{length: d.number()}
	var key uint64
	for len(d.rest) > 0 {
		key = d.number()
	}
	sum := checksum(tailKey)
	for rec := r.records[key]; rec != nil && rec.log == sum && !rec.owned; rec = r.records[rec.prev] {
		rec.owned = true
		l.records = append(l.records, rec)
	}
	return l
}

// takeUnowned gives the named log the records that have its checksum, and returns them.
func (r *remains) takeUnowned(t *threadRemains, name string) []*looseRecord {
	sum := checksum(threadKey(t.id, kindTail, name))
	records := r.unowned[sum]
	if records == nil {
		return nil
	}
	delete(r.unowned, sum)
	if t.logs[name] == nil {
		t.logs[name] = new(logRemains)
	}
	t.logs[name].records = append(t.logs[name].records, records...)
	return records
}

// These are stored names: those of the logs that any thread may have, and the form of
// those that its records mention, which belong to effects and to child runs.
var (
	usualLogs     = []string{"", "decisions", "usage", "undone:runs", "undone:signals", childList, eventlog.Items}
	mentionedLogs = regexp.MustCompile(`effect-[0-9a-f]{64}|[0-9a-f]{32}`)
)

const childList = "undone:children:"

// guessLogs looks for the logs whose tails are lost, and their names with them.
func (r *remains) guessLogs(t *threadRemains) {
	names := slices.Concat(usualLogs, slices.Collect(maps.Keys(t.logs)))
	for id := range t.entries[kindName] {
		names = append(names, eventlog.Prefix+id)
	}
	tried := map[string]bool{}
	for i := 0; i < len(names) && len(r.unowned) > 0; i++ {
		name := names[i]
		if tried[name] {
			continue
		}
		tried[name] = true
		r.takeUnowned(t, name)
		if t.logs[name] == nil || strings.HasPrefix(name, eventlog.Prefix) {
			continue
		}
		names = append(names, childList+name)
		for _, rec := range t.logs[name].records {
			data, _ := r.recordData(rec)
			names = append(names, mentionedLogs.FindAllString(string(data), -1)...)
		}
	}
}

func (r *remains) recordData(rec *looseRecord) (data []byte, intact bool) {
	if rec.chunks() == 0 {
		data = r.read(rec.data)
	}
	for i := range rec.chunks() {
		chunk, found := r.chunks[string(chunkKey(rec.key, i))]
		if !found {
			return nil, false
		}
		chunk.size = min(chunkSize, int64(rec.size)-int64(len(data)))
		data = append(data, r.read(chunk)...)
	}
	return data, uint64(len(data)) == rec.size && checksum(data) == rec.sum
}

// readLog returns a log's intact records, oldest first, and how many others it is
// known to have had.
func (r *remains) readLog(name string, l *logRemains) (records []checkpoint.Record, lost uint64) {
	slices.SortFunc(l.records, func(a, b *looseRecord) int { return cmp.Compare(a.key, b.key) })
	length := l.length
	var last uint64
	for _, rec := range l.records {
		length = max(length, rec.n)
		data, intact := r.recordData(rec)
		if intact && rec.seq > last {
			records = append(records, checkpoint.Record{Log: name, Seq: rec.seq, Data: data})
			last = rec.seq
		}
	}
	return records, max(length, 1) - min(max(length, 1), uint64(len(records)))
}
