package record

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"hash/maphash"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// Version is the format that this code writes. A record is its version, its
// kind, its fields and a checksum; that frame is the same in every version.
const Version = 1

const (
	kindCommit = 'C'
	kindTask   = 'T'
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// unsealed is an encoded record that has yet to be given its place.
type unsealed struct {
	data []byte
	sum  uint32
}

func encode(r Record) unsealed {
	c := codec{buf: append(make([]byte, 0, 256), Version, r.kind())}
	r.code(&c)
	return unsealed{c.buf, crc32.Checksum(c.buf, castagnoli)}
}

func (u unsealed) seal(log string, seq uint64) checkpoint.Record {
	return checkpoint.Record{Log: log, Seq: seq, Data: binary.LittleEndian.AppendUint32(u.data, withSeq(u.sum, seq))}
}

// withSeq makes the checksum also catch a record that is in the wrong place.
func withSeq(sum uint32, seq uint64) uint32 {
	return crc32.Update(sum, castagnoli, binary.LittleEndian.AppendUint64(nil, seq))
}

// Encode returns the stored form of r.
func Encode(log string, seq uint64, r Record) checkpoint.Record { return encode(r).seal(log, seq) }

// Decode is the inverse of Encode. The result points into stored.Data.
func Decode(stored checkpoint.Record) (Record, error) {
	n := len(stored.Data) - crc32.Size
	if n < 2 || withSeq(crc32.Checksum(stored.Data[:n], castagnoli), stored.Seq) != binary.LittleEndian.Uint32(stored.Data[n:]) {
		return nil, fmt.Errorf("record %d: %w: its checksum does not match", stored.Seq, checkpoint.ErrCorrupt)
	}
	if v := stored.Data[0]; v > Version {
		return nil, fmt.Errorf("record %d: %w (format %d; this one reads up to %d): upgrade", stored.Seq, checkpoint.ErrNewerFormat, v, Version)
	}
	var r Record
	switch stored.Data[1] {
	case kindCommit:
		r = &Commit{Seq: stored.Seq}
	case kindTask:
		r = &Task{Seq: stored.Seq}
	}
	c := codec{reading: true, buf: stored.Data[2:n]}
	if r != nil {
		r.code(&c)
	}
	if r == nil || stored.Data[0] == 0 || c.bad || len(c.buf) > 0 {
		return nil, fmt.Errorf("record %d: %w: it cannot be parsed", stored.Seq, checkpoint.ErrCorrupt)
	}
	return r, nil
}

// Each type lists its fields once, for both directions.

func (*Commit) kind() byte { return kindCommit }

func (r *Commit) code(c *codec) {
	number(c, &r.Parent)
	c.check(r.Parent < r.Seq)
	number(c, &r.Step)
	number(c, &r.Source)
	c.check(r.Source <= Fork)
	number(c, &r.Time)
	number(c, &r.Salt)
	c.flag(&r.Break)
	c.flag(&r.Full)
	list(c, &r.Merged, number)
	c.changes(&r.Changes)
	list(c, &r.Next, (*codec).target)
	c.flag(&r.DropSends)
	list(c, &r.Joins, func(c *codec, j *Join) {
		c.text(&j.Node)
		number(c, &j.N)
		list(c, &j.Arrived, (*codec).text)
	})
	list(c, &r.Deferred, (*codec).text)
	optional(c, &r.Exit, (*codec).exit)
	optional(c, &r.Base, func(c *codec, b *Base) {
		c.text(&b.Log)
		number(c, &b.At)
		c.check(0 < b.At && b.At < r.Seq)
		number(c, &b.Salt)
		number(c, &b.Index)
		c.text(&b.Graph)
		list(c, &b.Shadowed, (*codec).text)
	})
	c.changes(&r.Owed)
}

func (*Task) kind() byte { return kindTask }

func (r *Task) code(c *codec) {
	number(c, &r.At)
	number(c, &r.Index)
	number(c, &r.Status)
	c.check(r.Status <= Unchanged)
	c.text(&r.Error)
	list(c, &r.Open, (*codec).text)
	list(c, &r.Notes, func(c *codec, n *Note) {
		number(c, &n.Kind)
		c.check(n.Kind <= Effect)
		number(c, &n.Seq)
		c.text(&n.Key)
		number(c, &n.N)
		c.text(&n.ID)
		c.blob(&n.Data)
		c.blob(&n.Schema)
	})
	c.changes(&r.Writes)
	list(c, &r.Next, (*codec).target)
	optional(c, &r.Exit, (*codec).exit)
	c.flag(&r.Handled)
}

func (c *codec) target(t *Target) {
	c.text(&t.Node)
	c.flag(&t.Send)
	c.changes(&t.Args)
}

func (c *codec) exit(e *Exit) { list(c, &e.Targets, (*codec).target) }

func (c *codec) changes(changes *[]channel.Change) {
	var last string
	list(c, changes, func(c *codec, ch *channel.Change) {
		name := ch.Channel
		if name == last {
			name = "" // the same as before
		}
		if c.text(&name); name != "" {
			last = name
		}
		if c.reading {
			ch.Channel = last
		}
		number(c, &ch.Kind)
		number(c, &ch.Verb)
		c.flag(&ch.Up)
		c.text(&ch.Key)
		c.blob(&ch.Data)
		c.check(last != "" && ch.Valid())
	})
}

// A codec appends fields to buf, or takes them from its front.
type codec struct {
	reading bool
	bad     bool
	buf     []byte
	blobs   [][]byte       // the large blobs so far
	seen    map[uint64]int // their indexes by hash, when writing
}

func (c *codec) check(ok bool) {
	if !ok && c.reading {
		c.bad, c.buf = true, nil
	}
}

func number[N ~uint8 | ~int | ~int64 | ~uint64](c *codec, n *N) {
	if !c.reading {
		c.buf = binary.AppendUvarint(c.buf, uint64(*n))
		return
	}
	v, size := binary.Uvarint(c.buf)
	c.check(size > 0 && N(v) >= 0 && uint64(N(v)) == v)
	if !c.bad {
		*n, c.buf = N(v), c.buf[size:]
	}
}

func (c *codec) flag(b *bool) {
	var n uint8
	if *b {
		n = 1
	}
	number(c, &n)
	if c.reading {
		c.check(n <= 1)
		*b = n == 1
	}
}

func (c *codec) take(n int) (b []byte) {
	c.check(n <= len(c.buf))
	if !c.bad && n > 0 {
		b, c.buf = c.buf[:n:n], c.buf[n:]
	}
	return b
}

func (c *codec) text(s *string) {
	n := len(*s)
	if number(c, &n); c.reading {
		*s = string(c.take(n))
	} else {
		c.buf = append(c.buf, *s...)
	}
}

// A blob this long is stored once in a record, however many Sends carry it.
const largeBlob = 128

var seed = maphash.MakeSeed()

// blob codes twice the length and then the bytes, or twice the index of an
// earlier large blob plus one.
func (c *codec) blob(b *[]byte) {
	tag := 2 * len(*b)
	if i, ok := c.repeats(*b); ok {
		tag = 2*i + 1
	}
	number(c, &tag)
	switch {
	case tag%2 == 1:
		if c.check(tag/2 < len(c.blobs)); c.reading && !c.bad {
			*b = c.blobs[tag/2]
		}
		return
	case c.reading:
		*b = c.take(tag / 2)
	default:
		c.buf = append(c.buf, *b...)
	}
	if len(*b) >= largeBlob {
		c.blobs = append(c.blobs, *b)
	}
}

func (c *codec) repeats(b []byte) (int, bool) {
	if c.reading || len(b) < largeBlob {
		return 0, false
	}
	h := maphash.Bytes(seed, b)
	if i, ok := c.seen[h]; ok && bytes.Equal(c.blobs[i], b) {
		return i, true
	}
	if c.seen == nil {
		c.seen = map[uint64]int{}
	}
	c.seen[h] = len(c.blobs)
	return 0, false
}

func list[T any](c *codec, items *[]T, each func(*codec, *T)) {
	n := len(*items)
	number(c, &n)
	// Grow as items are read, so that a false count cannot allocate much.
	for i := 0; i < n && !c.bad; i++ {
		if c.reading {
			*items = append(*items, *new(T))
		}
		each(c, &(*items)[i])
	}
}

func optional[T any](c *codec, p **T, fields func(*codec, *T)) {
	present := *p != nil
	if c.flag(&present); !present {
		return
	}
	if c.reading {
		*p = new(T)
	}
	fields(c, *p)
}
