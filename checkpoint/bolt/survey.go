package bolt

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"io"
	"math"
	"os"
	"slices"
)

// bbolt has no checksums on its pages and trusts them. Most damage makes it
// panic, which guard catches. But a loop among branch pages overflows the
// stack, and a wrong length or free list makes a commit overwrite live pages.
// Its own Tx.Check can crash on these too. So this file reads version 2 of
// bbolt's page format itself, through the file and not the mapping.
const (
	boltMagic = 0xED0CDAED

	headerSize  = 16 // A page starts with its id (8), type (2), count (2) and extra pages (4).
	elementSize = 16
	metaSize    = 64
	bucketSize  = 16 // A bucket starts with its root page (8) and sequence (8).

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
	bucketFlag   = 0x01

	noFreelist = math.MaxUint64
)

// These are the offsets of fields in a page's header.
const (
	pageType  = 8
	pageCount = 10
	pageExtra = 12
)

// These are the offsets of fields in a meta page, after its header.
const (
	metaRoot     = 16
	metaFreelist = 32
	metaEnd      = 40
	metaTxID     = 48
	metaChecksum = 56
)

// native is the byte order of bbolt's own structures.
var native = binary.NativeEndian

// hasMagic reports whether the file starts as a bbolt file does.
func hasMagic(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	var b [4]byte
	_, err = f.ReadAt(b[:], headerSize)
	return err == nil && native.Uint32(b[:]) == boltMagic
}

// A survey is what a walk over the pages found.
type survey struct {
	// damage is the first damage found. If it is set, writing is not safe.
	damage error

	// unreadable is set if even reading is not safe.
	unreadable error

	// badHeader is set if one of the two meta pages is invalid. bbolt then uses
	// the other, which may be one commit behind.
	badHeader bool
}

// A scope says which pages a survey reads.
type scope int

const (
	// branchPages skips nearly all leaves, and so reads under a hundredth of
	// the file. If it shows no damage, reading is safe.
	branchPages scope = iota

	// allPages also checks the order of keys. If it shows no damage, writing is safe.
	allPages
)

// survey walks the file. No commit may be in progress.
func (db *DB) survey(s scope) survey {
	info, err := db.file.Stat()
	if err != nil {
		return survey{damage: err, unreadable: err}
	}
	w := walker{file: db.file, pageSize: db.pageSize, leaves: s == allPages}
	w.pages = make([]pageState, info.Size()/int64(w.pageSize))
	w.walk()
	return w.survey
}

// A pageState says how far the walk has got with a page.
type pageState uint8

const (
	unseen  pageState = iota
	covered           // The page is accounted for, but not walked: it is free, skipped, or continues another.
	entered           // The page is on the path from the root to the current page.
	left              // The page and all below it have been walked.
)

// A walker makes one survey. It enters each page at most once, so it ends on
// any file.
type walker struct {
	survey
	file     io.ReaderAt
	pageSize int
	leaves   bool        // leaves is set if every leaf is to be read.
	pages    []pageState // pages has one state for each page in the file.
	end      uint64      // end is the first page that has never been used.
	depth    int
	levels   []*level
}

// A level holds the buffers that the pages at one depth share.
type level struct {
	page  []byte
	elems []element
}

// damaged records a problem that makes writing unsafe.
func (w *walker) damaged(id uint64, problem string) {
	if w.damage == nil {
		w.damage = corrupt("page %d %s", id, problem)
	}
}

// fatal records a problem that makes reading unsafe too.
func (w *walker) fatal(id uint64, problem string) {
	w.damaged(id, problem)
	w.unreadable = cmp.Or(w.unreadable, w.damage)
}

// walk starts where bbolt does, from the valid meta page with the latest
// transaction.
func (w *walker) walk() {
	var root, freelist, newest uint64
	for i := range 2 {
		m := make([]byte, metaSize)
		_, err := w.file.ReadAt(m, int64(i*w.pageSize+headerSize))
		sum := fnv.New64a()
		sum.Write(m[:metaChecksum])
		if err != nil || sum.Sum64() != native.Uint64(m[metaChecksum:]) {
			w.badHeader = true
			continue
		}
		txid := native.Uint64(m[metaTxID:])
		if txid >= newest {
			root = native.Uint64(m[metaRoot:])
			freelist = native.Uint64(m[metaFreelist:])
			w.end = native.Uint64(m[metaEnd:])
			newest = txid
		}
	}
	if uint64(len(w.pages)) < w.end {
		w.damage = corrupt("the file is cut short, to %d of %d pages", len(w.pages), w.end)
	}
	w.tree(root, span{}, 0, true)
	if freelist != noFreelist {
		w.freelist(freelist)
	}
}

// use notes that a page has an owner, and reports whether it is in the file.
func (w *walker) use(id uint64) bool {
	if id < 2 || id >= w.end {
		w.damaged(id, "is out of range")
	}
	if id >= uint64(len(w.pages)) {
		return false
	}
	if w.pages[id] != unseen {
		w.damaged(id, "is used twice")
	}
	w.pages[id] = max(w.pages[id], covered)
	return true
}

// read returns a page with its continuation, or nil if bbolt would reject it.
func (w *walker) read(id uint64, buf []byte) []byte {
	p := slices.Grow(buf[:0], w.pageSize)[:w.pageSize]
	offset := int64(id) * int64(w.pageSize)
	if _, err := w.file.ReadAt(p, offset); err != nil || native.Uint64(p) != id {
		w.damaged(id, "cannot be read")
		return nil
	}
	extra := uint64(native.Uint32(p[pageExtra:]))
	for i := uint64(1); i <= extra; i++ {
		inFile := w.use(id + i)
		if !inFile || w.damage != nil && i > maxExtra {
			extra = i - 1
		}
	}
	p = append(p, make([]byte, int(extra)*w.pageSize)...)
	if _, err := w.file.ReadAt(p[w.pageSize:], offset+int64(w.pageSize)); err != nil {
		w.damaged(id, "cannot be read")
	}
	return p
}

// maxExtra stops a damaged length from drawing the whole file into memory.
const maxExtra = 1024

// A span is the keys from lo up to hi. Nil means no bound. A page must start
// with lo itself, since that is how a commit finds its entry in the parent.
type span struct{ lo, hi []byte }

// tree walks the subtree at id and returns its height, or 0 if that is unknown.
// All leaves of a tree are at one depth, so the caller passes the height on to
// the next sibling, and a leaf can be skipped without being read. Top is set in
// the root bucket's tree, which holds the other buckets and is always read whole.
func (w *walker) tree(id uint64, keys span, height int, top bool) int {
	if id < uint64(len(w.pages)) && w.pages[id] == entered {
		w.fatal(id, "leads back to itself")
		return 0
	}
	inFile := w.use(id)
	skipLeaf := height == 1 && !w.leaves && !top
	if !inFile || w.pages[id] == left || skipLeaf {
		return height
	}
	if w.depth == len(w.levels) {
		w.levels = append(w.levels, new(level))
	}
	l := w.levels[w.depth]
	w.pages[id] = entered
	w.depth++
	height = w.page(id, l, keys, height, top)
	w.depth--
	w.pages[id] = left
	return height
}

// page checks the page that tree has entered, and walks what it leads to.
func (w *walker) page(id uint64, l *level, keys span, height int, top bool) int {
	p := w.read(id, l.page)
	if p == nil {
		return 0
	}
	kind := native.Uint16(p[pageType:])
	if kind != leafPage && kind != branchPage {
		w.damaged(id, "has the wrong type")
		return 0
	}
	elems, ok := w.elements(id, p, keys, l.elems)
	l.page = p
	l.elems = elems
	if ok && len(elems) == 0 && !top {
		w.damaged(id, "is empty")
	}
	if !ok && (top || kind == branchPage) {
		w.fatal(id, "is malformed") // bbolt could follow it anywhere.
	}
	if kind == leafPage {
		w.buckets(id, elems, top)
		return 1
	}
	below := max(height-1, 0)
	for i := range elems {
		child := span{elems[i].key, keys.hi}
		if i+1 < len(elems) {
			child.hi = elems[i+1].key
		}
		below = w.tree(elems[i].child, child, below, top)
	}
	if below == 0 {
		return 0
	}
	return below + 1
}

// An element is one entry of a page.
type element struct {
	key    []byte
	child  uint64 // child is the page that an element of a branch leads to.
	bucket []byte // bucket is the value of an element of a leaf, if that is a bucket.
}

// elements parses a page, whose keys and values must follow its table of
// elements with no gap.
func (w *walker) elements(id uint64, p []byte, keys span, buf []element) ([]element, bool) {
	count := int(native.Uint16(p[pageCount:]))
	leaf := native.Uint16(p[pageType:]) == leafPage
	next := uint64(headerSize + count*elementSize)
	if next > uint64(len(p)) {
		w.damaged(id, "is malformed")
		return nil, false
	}
	elems := slices.Grow(buf[:0], count)[:count]
	for i := range elems {
		at := headerSize + i*elementSize
		e := &elems[i]
		word := func(n int) uint64 { return uint64(native.Uint32(p[at+4*n:])) }
		var flags, pos, keySize, valueSize uint64
		if leaf {
			flags = word(0)
			pos = word(1)
			keySize = word(2)
			valueSize = word(3)
		} else {
			pos = word(0)
			keySize = word(1)
			e.child = native.Uint64(p[at+8:])
		}
		value := next + keySize
		if uint64(at)+pos != next || keySize == 0 || value+valueSize > uint64(len(p)) {
			w.damaged(id, "is malformed")
			return nil, false
		}
		e.key = p[next:value]
		e.bucket = nil
		next = value + valueSize
		if flags&bucketFlag != 0 {
			e.bucket = p[value:next]
		}
		if !w.leaves {
			continue // Keys out of order cannot make a read loop, and findable notices them.
		}
		if i == 0 && keys.lo != nil && !bytes.Equal(e.key, keys.lo) ||
			i > 0 && bytes.Compare(e.key, elems[i-1].key) <= 0 ||
			keys.hi != nil && bytes.Compare(e.key, keys.hi) >= 0 {
			w.damaged(id, "has a key out of order")
		}
	}
	return elems, true
}

// buckets walks the buckets in a leaf. A small one is a leaf within its value.
func (w *walker) buckets(id uint64, elems []element, top bool) {
	isBucket := func(e element) bool { return e.bucket != nil }
	for _, e := range elems {
		b := e.bucket
		if b == nil {
			continue
		}
		if len(b) == bucketSize && native.Uint64(b) != 0 {
			w.tree(native.Uint64(b), span{}, 0, false)
			continue
		}
		var inner []element
		ok := len(b) >= bucketSize+headerSize && native.Uint64(b) == 0 && native.Uint16(b[bucketSize+pageType:]) == leafPage
		if ok {
			inner, ok = w.elements(id, b[bucketSize:], span{}, nil)
			ok = ok && (len(inner) > 0 || len(b) == bucketSize+headerSize)
		}
		switch {
		case !ok && top: // bbolt may copy it to the heap, where a stray read is fatal.
			w.fatal(id, "has a malformed bucket")
		case !ok || slices.ContainsFunc(inner, isBucket):
			w.damaged(id, "has a malformed bucket")
		}
	}
}

// freelist accounts for the free pages, none of which may be in use.
func (w *walker) freelist(id uint64) {
	inFile := w.use(id)
	if !inFile {
		return
	}
	p := w.read(id, nil)
	if p == nil {
		return
	}
	count := uint64(native.Uint16(p[pageCount:]))
	ids := p[headerSize:]
	if count == math.MaxUint16 { // A count too large for the header comes first in the list.
		count = native.Uint64(ids)
		ids = ids[8:]
	}
	if native.Uint16(p[pageType:]) != freelistPage || count > uint64(len(ids)/8) {
		w.damaged(id, "is not a list of free pages")
		return
	}
	for i := range count {
		w.use(native.Uint64(ids[8*i:]))
	}
}
