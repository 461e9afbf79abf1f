//go:build unix

package mcp

import (
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func TestCloseLeavesNoProcess(t *testing.T) {
	for _, mode := range []string{"well", "stubborn", "launcher"} {
		t.Run(mode, func(t *testing.T) {
			// The server holds a pipe open, which ends only when it is gone.
			fifo := filepath.Join(t.TempDir(), "alive")
			if err := syscall.Mkfifo(fifo, 0o600); err != nil {
				t.Fatal(err)
			}
			alive, err := os.OpenFile(fifo, os.O_RDONLY|syscall.O_NONBLOCK, 0)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = alive.Close() })
			s := program(mode)
			s.Env["HOLD"] = fifo

			connect(t, s).Close()
			_ = alive.SetReadDeadline(time.Now().Add(20 * time.Second)) // not every system can
			if got, err := io.ReadAll(alive); err != nil || string(got) != "held" {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}
