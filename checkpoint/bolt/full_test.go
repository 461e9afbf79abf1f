//go:build linux || darwin

package bolt

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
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
			wantAdvice(t, err, "prune or delete")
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
	err := Compact(childFile)
	wantErr(t, err, checkpoint.ErrFull)
	wantAdvice(t, err, "another disk")
	_, err = Repair(ctx, childFile, childFile+".new")
	wantErr(t, err, checkpoint.ErrFull)
	wantFiles(t, filepath.Dir(childFile), filepath.Base(childFile))
	_, err = os.Stat(childFile + ".compacting")
	wantErr(t, err, os.ErrNotExist)
	if !bytes.Equal(readFile(t, childFile), before) {
		t.Fatal("a failed Compact changed the file")
	}
	wantRecords(t, open(t, childFile), "t", n+1)
}

func wantAdvice(t *testing.T, err error, advice string) {
	t.Helper()
	if !strings.Contains(err.Error(), advice) {
		t.Errorf("the error does not say %q: %v", advice, err)
	}
}

// TestDeletingMakesRoom fills a file that cannot grow, and then goes on working in it.
func TestDeletingMakesRoom(t *testing.T) {
	if childFile == "" {
		t.Parallel()
		if out, err := child(t, tempPath(t)).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	var limit syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 2 << 20, Max: limit.Max}))
	defer func() { check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)) }()

	db := open(t, childFile)
	db.bolt.NoSync = true
	const threads = 20
	var claims []checkpoint.Claim
	for i := range threads {
		claims = append(claims, hold(t, db, fmt.Sprint(i)))
	}
	// The threads take turns, so that each has records on nearly every page.
	fill := func() (n int) {
		for ; ; n++ {
			err := claims[n%threads].Write(ctx, appending(uint64(n/threads+1), 1, 150))
			if err != nil {
				wantErr(t, err, checkpoint.ErrFull)
				return n
			}
		}
	}
	first := fill()
	for _, c := range claims {
		check(t, c.Write(ctx, checkpoint.Batch{Delete: true}))
	}
	if second := fill(); second < first*9/10 {
		t.Errorf("%d records fitted at first, and %d after they were deleted", first, second)
	}
	check(t, db.survey(allPages).damage)
}
