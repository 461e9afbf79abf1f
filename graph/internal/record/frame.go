package record

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// Version is the format that this code writes. A record is its version, its
// kind, its fields and a checksum; that frame is the same in every version.
const Version = 2

const (
	kindCommit   = 'C'
	kindTask     = 'T'
	kindRun      = 'R'
	kindDecision = 'D'
	kindItems    = 'I'
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// unsealed is an encoded record that has yet to be given its place.
type unsealed struct {
	data []byte
	sum  uint32
}

func encode(r Record) unsealed {
	c := codec{version: Version, buf: append(make([]byte, 0, 256), Version, r.kind())}
	r.code(&c)
	return unsealed{c.buf, crc32.Checksum(c.buf, castagnoli)}
}

func (u unsealed) seal(log string, seq uint64) checkpoint.Record {
	data := binary.LittleEndian.AppendUint32(u.data, withSeq(u.sum, seq))
	return checkpoint.Record{Log: log, Seq: seq, Data: data}
}

// withSeq makes the checksum also catch a record that is in the wrong place.
func withSeq(sum uint32, seq uint64) uint32 {
	return crc32.Update(sum, castagnoli, binary.LittleEndian.AppendUint64(nil, seq))
}

// Encode returns the stored form of r.
func Encode(log string, seq uint64, r Record) checkpoint.Record { return encode(r).seal(log, seq) }

// Decode is the inverse of Encode, for every version. The result points into
// stored.Data.
func Decode(stored checkpoint.Record) (Record, error) {
	if !intact(stored) {
		return nil, fmt.Errorf("record %d: %w: its checksum does not match", stored.Seq, checkpoint.ErrCorrupt)
	}
	version, kind := stored.Data[0], stored.Data[1]
	if version > Version {
		return nil, fmt.Errorf("record %d: %w (format %d; this one reads up to %d): upgrade", stored.Seq, checkpoint.ErrNewerFormat, version, Version)
	}
	r := newRecord(kind, stored.Seq)
	c := codec{version: version, reading: true, buf: stored.Data[2 : len(stored.Data)-crc32.Size]}
	if r != nil {
		r.code(&c)
	}
	switch {
	case r == nil, version == 0, c.bad, len(c.buf) > 0:
		return nil, fmt.Errorf("record %d: %w: it cannot be parsed", stored.Seq, checkpoint.ErrCorrupt)
	case c.newer:
		return nil, fmt.Errorf("record %d: %w (it has a field that must be understood): upgrade", stored.Seq, checkpoint.ErrNewerFormat)
	}
	return r, nil
}

func intact(stored checkpoint.Record) bool {
	n := len(stored.Data) - crc32.Size
	if n < 2 {
		return false
	}
	sum := withSeq(crc32.Checksum(stored.Data[:n], castagnoli), stored.Seq)
	return sum == binary.LittleEndian.Uint32(stored.Data[n:])
}

// newRecord returns an empty record of the given kind, or nil if there is none.
func newRecord(kind byte, seq uint64) Record {
	switch kind {
	case kindCommit:
		return &Commit{Seq: seq}
	case kindTask:
		return &Task{Seq: seq}
	case kindRun:
		return &Run{Seq: seq}
	case kindDecision:
		return &Decision{Seq: seq}
	case kindItems:
		return &Items{Seq: seq}
	}
	return nil
}
