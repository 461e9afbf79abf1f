package record

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
)

// A codec appends fields to buf, or takes them from its front.
type codec struct {
	version byte
	reading bool
	buf     []byte

	bad   bool // bad is set once what is read makes no sense.
	newer bool // newer is set once a required field has been read.

	blobs [][]byte       // blobs are the large blobs so far.
	seen  map[uint64]int // seen has their indexes by hash, when writing.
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

// flags codes three flags as the low bits of one number.
func (c *codec) flags(first, second, third *bool) {
	var n uint8
	if *first {
		n |= 1
	}
	if *second {
		n |= 2
	}
	if *third {
		n |= 4
	}
	number(c, &n)
	if c.reading {
		c.check(n <= 7)
		*first = n&1 != 0
		*second = n&2 != 0
		*third = n&4 != 0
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
	number(c, &n)
	if c.reading {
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
		c.check(tag/2 < len(c.blobs))
		if c.reading && !c.bad {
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

// repeats returns the index of an earlier blob that equals b, when writing.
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
	c.flag(&present)
	if !present {
		return
	}
	if c.reading {
		*p = new(T)
	}
	fields(c, *p)
}
