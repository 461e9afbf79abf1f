package bolt

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

// bbolt unmaps a file before it maps more of it, and has no way back if that
// fails. The test runs in a child, where the system limits the address space.
func TestFailedRemap(t *testing.T) {
	if childFile == "" {
		t.Parallel()
		if out, err := child(t, tempPath(t)).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	db := open(t, childFile)
	c := hold(t, db, "t")
	check(t, c.Write(ctx, appending(1, 1, 10)))

	const room = 16 << 30
	var pages uint64
	_, err := fmt.Sscan(string(readFile(t, "/proc/self/statm")), &pages)
	check(t, err)
	var limit syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_AS, &limit))
	check(t, syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: min(pages*uint64(os.Getpagesize())+room, limit.Max), Max: limit.Max}))
	check(t, os.Truncate(childFile, 2*room)) // a hole, which takes no space

	writeErr := c.Write(ctx, appending(2, 1, 1<<20))
	_, readErr := db.Thread(ctx, "t")
	for _, err := range []error{writeErr, readErr} {
		if text := fmt.Sprint(err); !strings.Contains(text, "reopen the file") || !strings.Contains(text, syscall.ENOMEM.Error()) {
			t.Errorf("the error does not give the cause and the fix: %v", err)
		}
	}
	check(t, db.Close())
	check(t, os.Truncate(childFile, 1<<20))
	wantRecords(t, open(t, childFile), "t", 1)
}
