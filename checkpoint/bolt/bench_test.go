package bolt

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// BenchmarkTurn alternates a turn with a bare bbolt commit of 1 KiB, so that
// both meet the same disk. The floor is 2 commits/turn.
func BenchmarkTurn(b *testing.B) {
	bare, err := bbolt.Open(tempPath(b), fileMode, nil)
	check(b, err)
	defer func() { check(b, bare.Close()) }()
	db, value := open(b, tempPath(b)), noise(0, 1024)
	c := hold(b, db, "t")
	var ours, floor time.Duration
	for n := 0; b.Loop(); n++ {
		start := time.Now()
		check(b, turn(c, n))
		between := time.Now()
		check(b, bare.Update(func(tx *bbolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists(bucketRecords)
			if err != nil {
				return err
			}
			return bucket.Put(recordKey(uint64(n)), value)
		}))
		ours, floor = ours+between.Sub(start), floor+time.Since(between)
	}
	b.ReportMetric(float64(ours)/float64(b.N), "ns/op")
	b.ReportMetric(float64(floor)/float64(b.N), "ns/bare-commit")
	b.ReportMetric(float64(ours)/float64(floor), "bare-commits/turn")
	b.ReportMetric(float64(bytesInUse(b, db))/float64(b.N), "B/turn")
}

func BenchmarkThreads(b *testing.B) {
	for _, threads := range []int{1, 8, 64} {
		b.Run(fmt.Sprint(threads), func(b *testing.B) {
			db := open(b, tempPath(b))
			before, each := commits(b, db), b.N/threads+1
			var wg sync.WaitGroup
			b.ResetTimer()
			for i := range threads {
				c := hold(b, db, fmt.Sprint("thread-", i))
				wg.Go(func() {
					for n := range each {
						if err := turn(c, n); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			wg.Wait()
			turns := float64(each * threads)
			b.ReportMetric(turns/b.Elapsed().Seconds(), "turns/s")
			b.ReportMetric(2*turns/float64(commits(b, db)-before), "writes/commit")
		})
	}
}

func BenchmarkAmend(b *testing.B) {
	const threads = 1000
	db := open(b, tempPath(b))
	all := func(do func(id string)) {
		var wg sync.WaitGroup
		for i := range threads {
			wg.Go(func() { do(fmt.Sprint("thread-", i)) })
		}
		wg.Wait()
	}
	all(func(id string) { addRuns(b, db, id, 3) })
	before, each := commits(b, db), b.N/threads+1
	b.ResetTimer()
	all(func(id string) {
		for range each {
			if err := publish(db, id); err != nil {
				b.Error(err)
				return
			}
		}
	})
	b.ReportMetric(float64(each*threads)/b.Elapsed().Seconds(), "amendments/s")
	b.ReportMetric(float64(each*threads)/float64(commits(b, db)-before), "amendments/commit")
}

func BenchmarkListPaused(b *testing.B) {
	for _, threads := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint("100 of ", threads), func(b *testing.B) {
			db := openUnsynced(b, tempPath(b))
			fill(b, db, threads, 100)
			for b.Loop() {
				if heads, err := listAll(db, checkpoint.Query{Status: checkpoint.Paused}); len(heads) != 100 || err != nil {
					b.Fatalf("listed %d threads and error %v", len(heads), err)
				}
			}
		})
	}
}

// The threads that are sought are the oldest, and all the others are asleep and another's.
func BenchmarkListAmongSleepers(b *testing.B) {
	db := openUnsynced(b, tempPath(b))
	for thousand := range 100 {
		check(b, db.update(func(tx *bbolt.Tx) (err error) {
			for i := thousand * 1000; i < (thousand+1)*1000; i++ {
				owner := map[string]string{checkpoint.OwnerKey: fmt.Sprint(i / 100)}
				err = errors.Join(err, applyBatch(tx, fmt.Sprint(i), checkpoint.Batch{Status: checkpoint.Paused, Asleep: i >= 100, Metadata: owner}))
			}
			return err
		}))
	}
	for name, q := range map[string]checkpoint.Query{
		"awake":  {Status: checkpoint.Paused, SkipAsleep: true},
		"owner":  {Metadata: map[string]string{checkpoint.OwnerKey: "0"}},
		"paused": {Status: checkpoint.Paused},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				heads, err := listAll(db, q)
				if len(heads) < 100 || err != nil {
					b.Fatalf("listed %d threads and error %v", len(heads), err)
				}
			}
		})
	}
}

func BenchmarkRead(b *testing.B) {
	const n = 100_000
	db := openUnsynced(b, tempPath(b))
	write(b, db, "t", appending(1, n, 350))
	for _, c := range []struct{ take, upTo int }{{5, n}, {5, n / 3}, {n, n}} {
		b.Run(fmt.Sprintf("%d from %d", c.take, c.upTo), func(b *testing.B) {
			for b.Loop() {
				left := c.take
				for _, err := range db.Read(ctx, "t", "", uint64(c.upTo)) {
					if err != nil {
						b.Fatal(err)
					}
					left--
					if left == 0 {
						break
					}
				}
			}
		})
	}
}

func BenchmarkOpen(b *testing.B) {
	for _, megabytes := range []int{10, 100} {
		db := openUnsynced(b, tempPath(b))
		for i := 0; bytesInUse(b, db) < int64(megabytes)<<20; i++ {
			write(b, db, fmt.Sprint(i), appending(1, 1000, 350))
		}
		check(b, db.Close())
		for _, claim := range []bool{false, true} {
			b.Run(fmt.Sprintf("%d MiB claim=%t", megabytes, claim), func(b *testing.B) {
				for b.Loop() {
					db, err := Open(db.path)
					check(b, err)
					if claim {
						hold(b, db, "t")
					}
					check(b, db.Close())
				}
			})
		}
	}
}
