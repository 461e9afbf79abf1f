//go:build unix

package cli

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// awaitInput returns f once it has data or has ended, or nil after the limit. It reads
// nothing, so what comes later is left for whoever else has the pipe.
func awaitInput(f *os.File, limit time.Duration) io.Reader {
	deadline := time.Now().Add(limit)
	for {
		watched := []unix.PollFd{{Fd: int32(f.Fd()), Events: unix.POLLIN}}
		ready, err := unix.Poll(watched, int(max(time.Until(deadline).Milliseconds(), 0)))
		if ready > 0 {
			return f
		}
		if !errors.Is(err, unix.EINTR) {
			return nil
		}
	}
}
