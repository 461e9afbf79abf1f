//go:build !unix

package cli

import (
	"bufio"
	"io"
	"os"
	"time"
)

// awaitInput returns a reader of f once that has data or has ended, or nil after the limit.
func awaitInput(f *os.File, limit time.Duration) io.Reader {
	in := bufio.NewReader(f)
	begun := make(chan struct{})
	go func() {
		defer close(begun)
		_, _ = in.Peek(1) // The next read meets any error again.
	}()
	select {
	case <-begun:
		return in
	case <-time.After(limit):
		return nil
	}
}
