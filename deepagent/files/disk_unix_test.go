//go:build unix

package files_test

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestAPipeDoesNotBlock(t *testing.T) {
	s := onDisk(t, tree{"/a\nb": "x"})
	must(t, unix.Mkfifo(s.dir+"/pipe", 0o600))
	s.run(t, nil, step{read("/pipe"), "!not a regular file"}, step{write("/pipe", "x"), "!not a regular file"},
		step{grep("x"), `"/a\nb"` + "\n[Skipped: cannot search /pipe: it is a device, pipe or socket, not a regular file.]"})
}
