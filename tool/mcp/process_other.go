//go:build !unix

package mcp

import (
	"os"
	"os/exec"
)

// There are no process groups here, so the program's children see only the
// end of their input.
func isolate(*exec.Cmd) {}

func terminate(p *os.Process) { kill(p) }

func kill(p *os.Process) { _ = p.Kill() }
