package delta

import (
	"bytes"
	"math/bits"
)

// An index finds the blocks of a base in other text, by a rolling hash. Of the
// blocks that fall in one slot it keeps the first. A run that is missed for that
// is found by its next block.
type index struct {
	base  []byte
	block int // block is the length of each.

	slots []slot
	shift int    // shift leaves as many bits of a hash as choose a slot.
	drop  uint64 // drop is the weight of a byte that has just left the hash.
}

// A slot has the low bits of a block's hash, and where the block ends, or 0.
type slot struct{ check, end uint32 }

// multiplier is odd, and its bits are well mixed.
const multiplier = 0x9e3779b97f4a7c15

func hash(block []byte) (h uint64) {
	for _, b := range block {
		h = (h + uint64(b)) * multiplier
	}
	return h
}

func newIndex(base []byte, block int) *index {
	width := bits.Len(uint(len(base)/block)) + 1
	x := &index{base: base, block: block, slots: make([]slot, 1<<width), shift: 64 - width, drop: 1}
	for range block {
		x.drop *= multiplier
	}
	for end := block; end <= len(base); end += block {
		h := hash(base[end-block : end])
		s := &x.slots[h>>x.shift]
		if s.end == 0 {
			*s = slot{check: uint32(h), end: uint32(end)}
		}
	}
	return x
}

// find returns where text first has one of the blocks, and where the base has
// it. The text must be as long as a block.
func (x *index) find(text []byte) (at, from int, found bool) {
	h := hash(text[:x.block])
	for end := x.block; ; end++ {
		at = end - x.block
		s := x.slots[h>>x.shift]
		from = int(s.end) - x.block
		if s.check == uint32(h) && from >= 0 && bytes.Equal(x.base[from:s.end], text[at:end]) {
			return at, from, true
		}
		if end == len(text) {
			return 0, 0, false
		}
		h = (h + uint64(text[end]) - uint64(text[at])*x.drop) * multiplier
	}
}
