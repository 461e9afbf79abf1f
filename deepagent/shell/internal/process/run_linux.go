package process

import (
	"context"
	"encoding/gob"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// Self is the running program, even if its file has been replaced.
const Self = "/proc/self/exe"

// Caveat says which descendants can outlive a program, or is "" if none can.
func Caveat() string {
	if _, err := os.Stat("/proc/thread-self/children"); err != nil {
		return "a process that leaves the command's process group is not stopped, since this kernel does not list children"
	}
	return ""
}

// Run returns the program's exit code, or the error of ctx if that ended it. By then all of its
// descendants are gone.
func Run(ctx context.Context, s Spec) (int, error) {
	orders, lifeline, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer lifeline.Close() //nolint:errcheck // closing it is only a signal

	cmd := exec.CommandContext(ctx, Self)
	cmd.Args = []string{supervisorName}
	if s.Stdin != nil {
		cmd.Stdin = s.Stdin
	}
	cmd.Stdout = s.Stdout
	cmd.Stderr = s.Stderr
	cmd.ExtraFiles = append([]*os.File{orders}, s.Files...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // A signal to our group must not stop its cleaning up.
	cmd.WaitDelay = grace
	cancelled := false
	cmd.Cancel = func() error {
		cancelled = true
		return lifeline.Close()
	}
	err = cmd.Start()
	_ = orders.Close()
	if err != nil {
		return 0, err
	}

	// If this fails the supervisor has ended, and Wait says how.
	_ = gob.NewEncoder(lifeline).Encode(order{Path: s.Path, Args: s.Args, Env: s.Env, Dir: s.Dir, Files: len(s.Files), Temp: s.Temp})
	err = cmd.Wait()
	switch {
	case cancelled:
		return 0, ctx.Err()
	case cmd.ProcessState == nil || !cmd.ProcessState.Exited():
		return 0, fmt.Errorf("the command's supervisor failed: %w", err)
	}
	return cmd.ProcessState.ExitCode(), nil
}
