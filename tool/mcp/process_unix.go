//go:build unix

package mcp

import (
	"os"
	"os/exec"
	"syscall"
)

// isolate gives the program a process group, so that signals reach its
// children too, and a Ctrl-C meant for us does not cut a call short.
func isolate(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func terminate(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGTERM) }

func kill(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGKILL) }
