package bolt

import (
	"fmt"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

var replyData, resultData, headData = noise(1, 350), noise(2, 1300), noise(3, 150)

// turn writes what an agent's nth turn does: a reply, and then a tool's result.
func turn(c checkpoint.Claim, n int) error {
	for i, data := range [][]byte{replyData, resultData} {
		b := checkpoint.Batch{Append: []checkpoint.Record{{Seq: uint64(2*n + i + 1), Data: data}}, Data: headData}
		if err := c.Write(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

func bytesInUse(t testing.TB, db *DB) (n int64) {
	check(t, db.view(func(tx *bbolt.Tx) error { n = tx.Size(); return nil }))
	return n
}

// work returns the pages that fn writes and the searches that it makes.
func work(db *DB, fn func()) (pages, searches int64) {
	before := db.bolt.Stats()
	fn()
	after := db.bolt.Stats()
	did := after.TxStats.Sub(&before.TxStats)
	return did.GetPageCount(), did.GetCursorCount()
}

// fill adds threads, of which some are paused and the rest done.
func fill(t testing.TB, db *DB, threads, paused int) {
	for first := 0; first < threads; first += 1000 {
		check(t, db.update(func(tx *bbolt.Tx) error {
			for i := first; i < min(first+1000, threads); i++ {
				b := checkpoint.Batch{Status: checkpoint.Done, Data: headData}
				if i%(threads/paused) == 0 {
					b.Status = checkpoint.Paused
				}
				if err := applyBatch(tx, fmt.Sprintf("%08d", i), b); err != nil {
					return err
				}
			}
			return nil
		}))
	}
}

func TestCostOfATurn(t *testing.T) {
	const turns = 200
	db := openUnsynced(t, tempPath(t))
	if db.pageSize != 4096 {
		t.Skip("the limits are for 4 KiB pages")
	}
	c := hold(t, db, "t")
	before := commits(t, db)
	pages, searches := work(db, func() {
		for n := range turns {
			check(t, turn(c, n))
		}
	})
	check(t, c.Write(ctx, checkpoint.Batch{}))
	if got := commits(t, db) - before; got != 2*turns {
		t.Errorf("%d writes took %d commits", 2*turns, got)
	}
	// The root, the free list, and a branch and a leaf or two of records.
	if got := float64(pages) / (2 * turns); got > 5 {
		t.Errorf("a write dirties %.1f pages", got)
	}
	// Five are the write's own, and the rest its commit's.
	if got := float64(searches) / (2 * turns); got > 10.5 {
		t.Errorf("a write takes %.1f searches", got)
	}
	if got := bytesInUse(t, db) / turns; got > 4500 {
		t.Errorf("a turn takes %d bytes", got)
	}
}

// What a write does within the transaction, all other writers wait for.
func TestCostOfAWriteInItsGroup(t *testing.T) {
	db := openUnsynced(t, tempPath(t))
	fill(t, db, 64, 1)
	write(t, db, "t", appending(1, 1000, 350))
	b := checkpoint.Batch{Append: []checkpoint.Record{{Seq: 1000, Data: replyData}}, Data: headData}
	check(t, db.update(func(tx *bbolt.Tx) error {
		const writes = 100
		next := func() {
			b.Append[0].Seq++
			check(t, applyBatch(tx, "t", b))
		}
		next()
		before := tx.Stats()
		allocs := testing.AllocsPerRun(writes-1, next)
		after := tx.Stats()
		if searches := after.GetCursorCount() - before.GetCursorCount(); searches > 5*writes || allocs > 24 {
			t.Errorf("a write takes %.1f searches and %v allocations", float64(searches)/writes, allocs)
		}
		return nil
	}))
}

// addRuns adds runs named "0", "1" and so on. The first is open, and the rest
// take turns at being ended and closed.
func addRuns(t testing.TB, db *DB, id string, n int) {
	t.Helper()
	runs := make([]checkpoint.Run, n)
	for i := range runs {
		runs[i] = checkpoint.Run{ID: fmt.Sprint(i), Stage: checkpoint.Ended + checkpoint.Stage(i%2), Data: headData}
	}
	runs[0].Stage = checkpoint.Open
	check(t, db.Amend(ctx, id, nil, func(checkpoint.Agenda) (checkpoint.Amendment, error) {
		return checkpoint.Amendment{Put: runs}, nil
	}))
}

// publish does what a server does with each batch of a run's events.
func publish(db *DB, id string) error {
	return db.Amend(ctx, id, nil, func(a checkpoint.Agenda) (checkpoint.Amendment, error) {
		events := checkpoint.Record{Log: "events", Seq: a.Head.Seq + 1, Data: replyData}
		return checkpoint.Amendment{Batch: checkpoint.Batch{Append: []checkpoint.Record{events}}, Put: a.Open}, nil
	})
}

func TestCostOfAnAmendment(t *testing.T) {
	cost := func(runs int) (pages, searches int64) {
		db := openUnsynced(t, tempPath(t))
		addRuns(t, db, "t", runs)
		check(t, publish(db, "t"))
		return work(db, func() {
			check(t, publish(db, "t"))
			_, err := db.Backlog(ctx)
			check(t, err)
		})
	}
	fewPages, few := cost(100)
	manyPages, many := cost(2000)
	// The root, which holds the small buckets, and the free list.
	if few != many || fewPages != manyPages || manyPages > 2 {
		t.Errorf("%d searches and %d pages among 100 runs, and %d and %d among 2,000", few, fewPages, many, manyPages)
	}
}

func TestLargeRecordIsWrittenOnce(t *testing.T) {
	db := openUnsynced(t, tempPath(t))
	write(t, db, "t", appending(1, 1, 4<<20))
	if pages, _ := work(db, func() { write(t, db, "t", appending(2, 1, 100)) }); pages > 5 {
		t.Errorf("the write after a large record dirties %d pages", pages)
	}
}

func TestIndexChangesOnlyWithStatus(t *testing.T) {
	db := openUnsynced(t, tempPath(t))
	fill(t, db, 200, 1)
	moved := func(status checkpoint.Status) bool {
		root := func() (id uint64) { // which any write to the bucket changes
			check(t, db.view(func(tx *bbolt.Tx) error { id = uint64(tx.Bucket(bucketIndex).Root()); return nil }))
			return id
		}
		before := root()
		write(t, db, "00000000", checkpoint.Batch{Status: status, Data: []byte("x")})
		return root() != before
	}
	if moved("") || moved(checkpoint.Paused) || !moved(checkpoint.Running) {
		t.Error("the index must be written when the status changes, and only then")
	}
}

func TestCostOfListing(t *testing.T) {
	searches := func(threads int) int64 {
		db := openUnsynced(t, tempPath(t))
		fill(t, db, threads, 100)
		_, n := work(db, func() {
			if heads, err := listAll(db, checkpoint.Query{Status: checkpoint.Paused}); len(heads) != 100 || err != nil {
				t.Fatalf("listed %d threads and error %v", len(heads), err)
			}
		})
		return n
	}
	if few, many := searches(200), searches(2000); many != few {
		t.Errorf("listing 100 takes %d searches among 200, and %d among 2,000", few, many)
	}
}

// A wrong jump costs only time, so no read would show it.
func TestJumpsSurviveTruncation(t *testing.T) {
	db := openUnsynced(t, tempPath(t))
	for _, from := range []uint64{1, 24, 33, 48, 47, 64} {
		b := appending(from, 30, 1)
		b.Truncate = map[string]uint64{"": from}
		write(t, db, "t", b)
	}
	check(t, db.view(func(tx *bbolt.Tx) error {
		l := openLog(tx, "t", "")
		at, err := l.last()
		for n := uint64(93); n > 0 && err == nil; n-- {
			if far, err := l.load(at.jump); err != nil || at.n != n || far.n != n&(n-1) {
				t.Errorf("record %d is numbered %d and jumps to %d, with error %v", n, at.n, far.n, err)
			}
			at, err = l.load(at.prev)
		}
		return err
	}))
}

func TestCostOfReading(t *testing.T) {
	const n = 10_000
	db := openUnsynced(t, tempPath(t))
	write(t, db, "t", appending(1, n, 100))
	for _, c := range []struct{ upTo, take, limit uint64 }{
		{0, 5, 25},
		{4097, 5, 120},
		{7, 5, 120},
		{0, n, n + n/10},
	} {
		_, searches := work(db, func() {
			left := c.take
			for _, err := range db.Read(ctx, "t", "", c.upTo) {
				check(t, err)
				left--
				if left == 0 {
					return
				}
			}
			t.Fatalf("%d records short", left)
		})
		if uint64(searches) > c.limit {
			t.Errorf("%d records up to %d take %d searches, want at most %d", c.take, c.upTo, searches, c.limit)
		}
	}
}
