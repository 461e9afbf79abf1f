//go:build linux || darwin

package bolt

import (
	"bytes"
	"os"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// TestFull runs in a child, where the system limits the size of files.
func TestFull(t *testing.T) {
	if childFile == "" {
		t.Parallel()
		if out, err := child(t, tempPath(t)).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	var limit syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	room := func(size uint64) {
		check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size, Max: limit.Max}))
	}
	defer room(limit.Cur)

	// No room to create the file, which must not spoil the next attempt.
	for _, size := range []uint64{5000, uint64(4*os.Getpagesize() + 1)} {
		room(size)
		_, err := Open(childFile)
		wantErr(t, err, checkpoint.ErrFull)
	}

	room(1 << 20)
	synctest.Test(t, func(t *testing.T) {
		db := open(t, childFile)
		errs, _ := grouped(t, db, nothing,
			writing(hold(t, db, "a"), appending(1, 1, 10)),
			writing(hold(t, db, "large"), appending(1, 1, 2<<20)),
			writing(hold(t, db, "b"), appending(1, 1, 10)))
		for i, want := range []error{nil, checkpoint.ErrFull, nil} {
			wantErr(t, errs[i], want)
		}
	})

	db := open(t, childFile)
	c, n := hold(t, db, "t"), 0
	for ; n < 1000; n++ {
		if err := c.Write(ctx, appending(uint64(n+1), 1, 10_000)); err != nil {
			wantErr(t, err, checkpoint.ErrFull)
			break
		}
	}
	if n == 0 || n == 1000 {
		t.Fatalf("%d records fitted", n)
	}
	wantRecords(t, db, "t", n)
	wantRecords(t, db, "large", 0)

	// With room again, the same claim goes on.
	room(limit.Cur)
	check(t, c.Write(ctx, appending(uint64(n+1), 1, 10_000)))
	check(t, db.survey(allPages).damage)
	check(t, db.Close())

	before := readFile(t, childFile)
	room(100_000)
	wantErr(t, Compact(childFile), checkpoint.ErrFull)
	_, err := os.Stat(childFile + ".compacting")
	wantErr(t, err, os.ErrNotExist)
	if !bytes.Equal(readFile(t, childFile), before) {
		t.Fatal("a failed Compact changed the file")
	}
	wantRecords(t, open(t, childFile), "t", n+1)
}
