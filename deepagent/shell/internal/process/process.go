// Package process runs a program so that nothing it starts outlives it, its context or this process.
package process

import (
	"io"
	"os"
	"time"
)

// A Spec describes a program to run. It gets no terminal.
type Spec struct {
	Path string
	Args []string // Args starts with the program's name.
	Env  []string // Env is all of its environment.
	Dir  string

	Stdin          *os.File // Stdin is empty if nil.
	Stdout, Stderr io.Writer

	// Files become its descriptors from 3 on. Temp is a directory to remove at its end,
	// even if this process has died. Both are for Linux only.
	Files []*os.File
	Temp  string
}

// grace is how long output is awaited from a process that has escaped, or cannot be killed.
const grace = 3 * time.Second
