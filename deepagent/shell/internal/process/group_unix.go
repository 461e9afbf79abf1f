//go:build unix && !linux

package process

import (
	"os/exec"
	"syscall"
)

// Caveat says which descendants can outlive a program, or is "" if none can.
func Caveat() string { return "a process that leaves the command's process group is not stopped" }

// startGroup starts cmd in a session of its own.
func startGroup(cmd *exec.Cmd) (killAll func(), err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }, nil
}
