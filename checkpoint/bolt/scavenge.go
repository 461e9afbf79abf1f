package bolt

import (
	"bytes"
	"hash/fnv"
	"io"
	"math"
	"slices"
)

// A scavenger finds the entries of a file whose pages may be damaged in any way. It
// does not use bbolt, and takes each element of a page on its own.
//
// It follows the trees as far as they lead. If they are broken, it then takes the
// leaves that are neither reached nor free, since those hung below the break. Free
// pages hold old versions of entries, and are never searched.
type scavenger struct {
	file     io.ReaderAt
	size     int64
	pageSize int64

	// found is given each entry whose key is intact, or that may be a record or a chunk.
	// The bucket is "" if it is not known. Stray is set if the entry may be out of date.
	found func(bucket string, key []byte, value extent, stray bool)

	badHeader bool
	end       uint64
	free      map[uint64]bool // free is nil if the list of free pages is damaged.
	reached   map[uint64]bool

	// holes has, by bucket, the ranges of keys in which entries may be missing.
	holes map[string][]span
	named map[string]bool // named has the buckets that the root lists.
}

// An extent is a part of the file.
type extent struct{ offset, size int64 }

// topBucket stands for the tree that lists the buckets.
const topBucket = "\x00"

// read returns nil if the extent cannot be read whole.
func (s *scavenger) read(e extent) []byte {
	if e.offset < 0 || e.size < 0 || e.offset+e.size > s.size {
		return nil
	}
	b := make([]byte, e.size)
	if _, err := s.file.ReadAt(b, e.offset); err != nil {
		return nil
	}
	return b
}

// run fails only if both of the file's headers are lost.
func (s *scavenger) run() error {
	meta := s.newestMeta()
	if meta == nil {
		return corrupt("neither of its headers can be read, so what it holds cannot be told from what was deleted; restore a backup")
	}
	s.end = native.Uint64(meta[metaEnd:])
	s.reached = map[uint64]bool{}
	s.holes = map[string][]span{}
	s.named = map[string]bool{}
	s.readFreelist(native.Uint64(meta[metaFreelist:]))
	s.tree(topBucket, native.Uint64(meta[metaRoot:]), span{})

	required := buckets
	if slices.ContainsFunc(format2Buckets, func(name []byte) bool { return s.named[string(name)] }) || s.holes[topBucket] != nil {
		required = slices.Concat(buckets, format2Buckets)
	}
	for _, name := range required {
		if !s.named[string(name)] {
			s.hole(string(name), span{})
		}
	}
	if len(s.holes) > 0 && s.free != nil {
		s.adoptLeaves()
	}
	return nil
}

// metaPageSize is the offset of the size of pages in a meta page.
const metaPageSize = 8

// newestMeta also finds the size of pages, on which the second header's place depends.
func (s *scavenger) newestMeta() []byte {
	var newest []byte
	valid := 0
	for offset := int64(0); offset <= 64<<10; offset = max(2*offset, 1<<10) {
		m := s.read(extent{offset + headerSize, metaSize})
		if m == nil || native.Uint32(m) != boltMagic {
			continue
		}
		sum := fnv.New64a()
		sum.Write(m[:metaChecksum])
		pageSize := int64(native.Uint32(m[metaPageSize:]))
		if sum.Sum64() != native.Uint64(m[metaChecksum:]) || offset != 0 && offset != pageSize {
			continue
		}
		valid++
		if newest == nil || native.Uint64(m[metaTxID:]) > native.Uint64(newest[metaTxID:]) {
			newest = m
			s.pageSize = pageSize
		}
	}
	s.badHeader = valid < 2
	return newest
}

// readFreelist accepts only a list that is in order, as bbolt writes it.
func (s *scavenger) readFreelist(id uint64) {
	offset := int64(id) * s.pageSize
	head := s.read(extent{offset, headerSize + 8})
	if head == nil || native.Uint64(head) != id || native.Uint16(head[pageType:]) != freelistPage {
		return
	}
	offset += headerSize
	count := uint64(native.Uint16(head[pageCount:]))
	if count == math.MaxUint16 {
		count = native.Uint64(head[headerSize:])
		offset += 8
	}
	ids := s.read(extent{offset, 8 * int64(min(count, s.end))})
	if ids == nil {
		return
	}
	free := map[uint64]bool{}
	last := uint64(1)
	for field := range slices.Chunk(ids, 8) {
		id := native.Uint64(field)
		if id <= last || id >= s.end {
			return
		}
		free[id] = true
		last = id
	}
	s.free = free
}

func (s *scavenger) hole(bucket string, keys span) {
	s.holes[bucket] = append(s.holes[bucket], keys)
}

// mayLack reports whether an entry whose key starts with prefix may be missing from a bucket.
func (s *scavenger) mayLack(bucket, prefix []byte) bool {
	return slices.ContainsFunc(s.holes[string(bucket)], func(h span) bool {
		startsBefore := bytes.Compare(h.lo, prefix) < 0 || bytes.HasPrefix(h.lo, prefix)
		return startsBefore && (h.hi == nil || bytes.Compare(h.hi, prefix) > 0)
	})
}

// A cell is an element of a page. Its key is nil if it cannot be read.
type cell struct {
	key      []byte
	value    extent
	child    uint64
	isBucket bool
}

// maxKeySize is bbolt's limit.
const maxKeySize = 32 << 10

// cells returns the elements of the page at offset, and whether they lie as bbolt
// writes them. Their number is stored twice, in effect, since the first key follows
// the last of them.
func (s *scavenger) cells(offset int64, leaf bool) (cells []cell, regular bool) {
	head := s.read(extent{offset, headerSize + elementSize})
	if head == nil {
		return nil, false
	}
	stored := int64(native.Uint16(head[pageCount:]))
	firstKey := head[headerSize:]
	if leaf {
		firstKey = firstKey[4:]
	}
	cells, regular = s.parseCells(offset, stored, leaf)
	implied := int64(native.Uint32(firstKey)) / elementSize
	if regular && stored > 0 || implied > s.pageSize/elementSize {
		return cells, regular
	}
	others, regular := s.parseCells(offset, implied, leaf)
	if regular || implied > stored {
		return others, regular
	}
	return cells, false
}

func (s *scavenger) parseCells(offset, count int64, leaf bool) (cells []cell, regular bool) {
	table := s.read(extent{offset + headerSize, count * elementSize})
	regular = table != nil
	at := offset + headerSize
	next := at + count*elementSize
	for e := range slices.Chunk(table, elementSize) {
		c := cell{child: native.Uint64(e[8:])}
		if leaf {
			c = cell{isBucket: native.Uint32(e)&bucketFlag != 0, value: extent{size: int64(native.Uint32(e[12:]))}}
			e = e[4:]
		}
		key := extent{at + int64(native.Uint32(e)), int64(native.Uint32(e[4:]))}
		if key.size > 0 && key.size <= maxKeySize {
			c.key = s.read(key)
		}
		c.value.offset = key.offset + key.size
		regular = regular && c.key != nil && key.offset == next
		next = c.value.offset + c.value.size
		at += elementSize
		cells = append(cells, c)
	}
	return cells, regular
}

// tree takes the entries below a page, which should have the given keys.
func (s *scavenger) tree(bucket string, id uint64, keys span) {
	offset := int64(id) * s.pageSize
	head := s.read(extent{offset, headerSize})
	if id < 2 || id >= s.end || s.reached[id] || head == nil {
		s.hole(bucket, keys)
		return
	}
	kind := native.Uint16(head[pageType:])
	leaves, isLeaf := s.cells(offset, true)
	branches, isBranch := s.cells(offset, false)
	isLeaf = isLeaf && len(leaves) > 0 || kind == leafPage && (!isBranch || len(branches) == 0)
	cells := branches
	if isLeaf {
		cells = leaves
	}

	// The way here may be wrong, and lead to an old page or to the middle of a value.
	fits := len(cells) > 0 && keys.lo != nil && bytes.Equal(cells[0].key, keys.lo)
	if len(cells) == 0 || !fits && (native.Uint64(head) != id || s.free[id] && keys.lo != nil) {
		s.hole(bucket, keys)
		return
	}
	s.reached[id] = true
	if s.free[id] {
		s.hole(bucket, keys)
	}
	if isLeaf {
		s.leaf(bucket, cells, keys, s.free[id])
		return
	}
	if !isBranch {
		s.hole(bucket, keys)
	}
	for i, c := range cells {
		below := span{c.key, keys.hi}
		if i+1 < len(cells) {
			below.hi = cells[i+1].key
		}
		if !keys.holds(c.key) {
			s.hole(bucket, keys)
		}
		s.tree(bucket, c.child, below)
	}
}

func (k span) holds(key []byte) bool {
	return bytes.Compare(key, k.lo) >= 0 && (k.hi == nil || bytes.Compare(key, k.hi) < 0)
}

// leaf takes a leaf's entries. Where one is damaged, there is a hole between its neighbours.
func (s *scavenger) leaf(bucket string, cells []cell, keys span, stray bool) {
	after := keys.lo
	broken := false
	for _, c := range cells {
		if bucket == topBucket || bucket == "" && c.isBucket {
			s.bucket(c, stray)
			continue
		}
		sealed := c.key != nil && keyIntact(c.key, s.read(extent{c.value.offset, min(c.value.size, sealSize)}))
		if sealed || len(c.key) == len(recordKey(0)) || len(c.key) == len(chunkKey(0, 0)) {
			s.found(bucket, c.key, c.value, stray)
		}
		unsealed := bucket == string(bucketRecords) || bucket == string(bucketChunks)
		switch {
		case c.key == nil || sealed == unsealed:
			broken = true
		case !keys.holds(c.key):
			s.hole(bucket, keys)
		case broken:
			s.hole(bucket, span{after, c.key})
			broken = false
			after = c.key
		default:
			after = c.key
		}
	}
	if broken {
		s.hole(bucket, span{after, keys.hi})
	}
}

// bucket takes the entries of a bucket. A small one is a leaf within its value.
func (s *scavenger) bucket(c cell, stray bool) {
	name := string(c.key)
	head := s.read(extent{c.value.offset, bucketSize})
	if head == nil || c.key == nil || name == topBucket {
		s.hole(topBucket, span{})
		return
	}
	s.named[name] = true
	root := native.Uint64(head)
	if c.value.size == bucketSize {
		s.tree(name, root, span{})
		return
	}
	if c.value.size == bucketSize+headerSize && root == 0 {
		return
	}
	cells, regular := s.cells(c.value.offset+bucketSize, true)
	if !regular || len(cells) == 0 || root != 0 {
		s.hole(name, span{})
	}
	for i := range cells {
		cells[i].isBucket = false
	}
	s.leaf(name, cells, span{}, stray)
}

// adoptLeaves takes the leaves that are in use, although no tree leads to them.
func (s *scavenger) adoptLeaves() {
	for id := uint64(2); id < s.end; id++ {
		offset := int64(id) * s.pageSize
		head := s.read(extent{offset, headerSize})
		if s.reached[id] || s.free[id] || head == nil || native.Uint64(head) != id || native.Uint16(head[pageType:]) != leafPage {
			continue
		}
		s.reached[id] = true
		cells, _ := s.cells(offset, true)
		s.leaf("", cells, span{}, true)
	}
}

// damagedBuckets returns the sorted names of our buckets that have holes.
func (s *scavenger) damagedBuckets() []string {
	var names []string
	for _, name := range slices.Concat(buckets, format2Buckets) {
		if s.holes[string(name)] != nil {
			names = append(names, string(name))
		}
	}
	slices.Sort(names)
	return names
}
