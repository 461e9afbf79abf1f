// Package delta describes some bytes by how they differ from others.
//
// A delta is the little-endian CRC-32C of its result, and then the pieces of
// that result. A piece starts with twice its length, as an unsigned varint. If
// one is added to that, the piece is copied from the base, and its offset there
// follows as another varint. Otherwise its bytes follow.
package delta

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// The search for what to copy begins with long blocks of the base, and tries
// shorter ones on what is left. Short blocks alone would lose their place in
// repetitive text, and copy it line by line.
const (
	minBlock   = 16
	blockRatio = 8
)

// Make returns the delta that turns base into target. It takes about linear
// time, and the delta's size follows what has changed.
func Make(base, target []byte) []byte {
	prefix := commonPrefix(base, target)
	suffix := commonSuffix(base[prefix:], target[prefix:])
	changed := target[prefix : len(target)-suffix]

	m := maker{base: base[prefix : len(base)-suffix], offset: prefix}
	m.delta = binary.LittleEndian.AppendUint32(nil, crc32.Checksum(target, castagnoli))
	m.copy(0, prefix)
	if related(m.base, changed) {
		m.cover(changed, longestBlock(min(len(m.base), len(changed))))
	} else {
		m.insert(changed)
	}
	m.copy(len(base)-suffix, suffix)
	return m.delta
}

// samples is how many places [related] tries.
const samples = 8

// related reports whether base has any of a few samples of text. It spares the
// search when a value is replaced with quite another. The samples are unevenly
// spaced, so that they do not all fall on one column of a table.
func related(base, text []byte) bool {
	if len(text) < minBlock {
		return false
	}
	for i := range uint64(samples) {
		at, _ := bits.Mul64((i+1)*multiplier, uint64(len(text)-minBlock+1))
		if bytes.Contains(base, text[at:at+minBlock]) {
			return true
		}
	}
	return false
}

// longestBlock returns the length of block to begin with, in text of the given size.
func longestBlock(size int) int {
	block := minBlock
	for 2*block*blockRatio <= size {
		block *= blockRatio
	}
	return block
}

// A maker writes one delta.
type maker struct {
	delta []byte

	// base is the part of the base that is searched. It starts at offset.
	base   []byte
	offset int

	indexes map[int]*index // indexes has those made so far, by the length of a block.
}

// cover adds the pieces of text. It copies the runs that contain a block of the
// given length, and tries shorter blocks between them.
func (m *maker) cover(text []byte, block int) {
	if block < minBlock {
		m.insert(text)
		return
	}
	for len(text) >= block {
		at, from, found := m.index(block).find(text)
		if !found {
			break
		}
		before := commonSuffix(m.base[:from], text[:at])
		after := commonPrefix(m.base[from:], text[at:])
		m.cover(text[:at-before], block/blockRatio)
		m.copy(m.offset+from-before, before+after)
		text = text[at+after:]
	}
	m.cover(text, block/blockRatio)
}

func (m *maker) index(block int) *index {
	if m.indexes == nil {
		m.indexes = map[int]*index{}
	}
	if m.indexes[block] == nil {
		m.indexes[block] = newIndex(m.base, block)
	}
	return m.indexes[block]
}

func (m *maker) copy(from, length int) {
	if length > 0 {
		m.delta = binary.AppendUvarint(m.delta, uint64(2*length+1))
		m.delta = binary.AppendUvarint(m.delta, uint64(from))
	}
}

func (m *maker) insert(text []byte) {
	if len(text) > 0 {
		m.delta = binary.AppendUvarint(m.delta, uint64(2*len(text)))
		m.delta = append(m.delta, text...)
	}
}

// stride is how many bytes are compared at once.
const stride = 128

// commonPrefix returns how many bytes a and b start with in common.
func commonPrefix(a, b []byte) (n int) {
	limit := min(len(a), len(b))
	for n+stride <= limit && bytes.Equal(a[n:n+stride], b[n:n+stride]) {
		n += stride
	}
	for n < limit && a[n] == b[n] {
		n++
	}
	return n
}

// commonSuffix returns how many bytes a and b end with in common.
func commonSuffix(a, b []byte) int {
	i, j := len(a), len(b)
	for min(i, j) >= stride && bytes.Equal(a[i-stride:i], b[j-stride:j]) {
		i -= stride
		j -= stride
	}
	for min(i, j) > 0 && a[i-1] == b[j-1] {
		i--
		j--
	}
	return len(a) - i
}
