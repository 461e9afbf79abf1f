//go:build unix

package backend

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deepgraph-go/deepgraph/internal/backoff"
)

// lockDir takes an advisory lock on dir, which lasts until dir is closed. It
// polls, because a blocked flock cannot be cancelled. On a file system without
// such locks it does nothing.
func lockDir(ctx context.Context, dir *os.File) error {
	const patience = 30 * time.Second
	retry := backoff.Policy{Initial: time.Millisecond, Max: 20 * time.Millisecond, Jitter: 1}
	start := time.Now()
	for failures := 1; ; failures++ {
		err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return nil
		}
		if time.Since(start) > patience {
			return fmt.Errorf("another program has kept its directory locked for %v", patience)
		}
		if err := backoff.Sleep(ctx, retry.Delay(failures)); err != nil {
			return err
		}
	}
}

// copyOwner gives f the group and the owner of old, as far as the process may.
func copyOwner(f *os.File, old fs.FileInfo) {
	if stat, ok := old.Sys().(*syscall.Stat_t); ok {
		_ = f.Chown(-1, int(stat.Gid))
		_ = f.Chown(int(stat.Uid), -1)
	}
}
