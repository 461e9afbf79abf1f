package delta

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"sort"
)

var (
	errMalformed = errors.New("a delta cannot be parsed, or does not fit its base")
	errChecksum  = errors.New("a delta's result does not match its checksum")
)

// Apply returns what one or more deltas make of base, each applied to the result
// of the one before. It refuses any result of over limit bytes.
//
// Only the last result is built, so a long chain of small edits to a large base
// costs the sum of the two and not their product.
func Apply(base []byte, deltas [][]byte, limit int) ([]byte, error) {
	scripts := make([]script, len(deltas))
	size := len(base)
	for i, delta := range deltas {
		var err error
		scripts[i], err = parse(delta, size, limit)
		if err != nil {
			return nil, err
		}
		size = scripts[i].size()
	}

	result := make([]byte, 0, size)
	for _, p := range combine(scripts) {
		if p.text != nil {
			result = append(result, p.text...)
		} else {
			result = append(result, base[p.from:p.from+p.length]...)
		}
	}
	if crc32.Checksum(result, castagnoli) != binary.LittleEndian.Uint32(deltas[len(deltas)-1]) {
		return nil, errChecksum
	}
	return result, nil
}

// A script is the pieces of a result, in order.
type script []piece

// A piece is text or, if that is nil, the bytes of the base that start at from.
type piece struct {
	text   []byte
	from   int
	length int
	end    int // end is where the piece ends in the result.
}

func (s script) size() int {
	if len(s) == 0 {
		return 0
	}
	return s[len(s)-1].end
}

func (s script) add(p piece) script {
	p.end = s.size() + p.length
	return append(s, p)
}

// parse returns the script of a delta whose base has the given size.
func parse(delta []byte, baseSize, limit int) (s script, err error) {
	if len(delta) < crc32.Size {
		return nil, errMalformed
	}
	rest := delta[crc32.Size:]
	number := func(most int) (int, bool) {
		v, size := binary.Uvarint(rest)
		rest = rest[max(size, 0):]
		return int(v), size > 0 && most >= 0 && v <= uint64(most)
	}
	for len(rest) > 0 {
		tag, ok := number(2*(limit-s.size()) + 1)
		p := piece{length: tag / 2}
		switch {
		case !ok:
		case tag%2 == 1:
			p.from, ok = number(baseSize - p.length)
		case p.length <= len(rest):
			p.text, rest = rest[:p.length], rest[p.length:]
		default:
			ok = false
		}
		if !ok || p.length == 0 {
			return nil, errMalformed
		}
		s = s.add(p)
	}
	return s, nil
}

// combine returns one script that does what several do in turn. Halving keeps
// it from going over the early pieces again for each later script.
func combine(scripts []script) script {
	if len(scripts) == 1 {
		return scripts[0]
	}
	half := len(scripts) / 2
	first := combine(scripts[:half])
	second := combine(scripts[half:])
	both := make(script, 0, len(first)+len(second))
	for _, p := range second {
		if p.text != nil {
			both = both.add(p)
		} else {
			both = both.addRange(first, p.from, p.from+p.length)
		}
	}
	return both
}

// addRange adds the pieces that make up a range of other's result.
func (s script) addRange(other script, from, to int) script {
	i := sort.Search(len(other), func(i int) bool { return other[i].end > from })
	for ; from < to; i++ {
		p := other[i]
		skip := from - (p.end - p.length)
		p.from += skip
		p.length = min(to, p.end) - from
		if p.text != nil {
			p.text = p.text[skip : skip+p.length]
		}
		s = s.add(p)
		from += p.length
	}
	return s
}
