//go:build !linux

package process

import (
	"context"
	"os/exec"
)

// Run returns the program's exit code, or the error of ctx if that ended it. By then its
// descendants have been killed, except as [Caveat] says.
func Run(ctx context.Context, s Spec) (int, error) {
	cmd := exec.CommandContext(ctx, s.Path)
	cmd.Args = s.Args
	cmd.Env = append([]string{}, s.Env...) // A nil Env would mean this process's.
	cmd.Dir = s.Dir
	if s.Stdin != nil {
		cmd.Stdin = s.Stdin
	}
	cmd.Stdout = s.Stdout
	cmd.Stderr = s.Stderr
	cmd.WaitDelay = grace
	killAll, err := startGroup(cmd)
	if err != nil {
		return 0, err
	}
	defer killAll()

	err = cmd.Wait()
	switch {
	case err != nil && ctx.Err() != nil:
		return 0, ctx.Err()
	case cmd.ProcessState == nil:
		return 0, err
	}
	return cmd.ProcessState.ExitCode(), nil
}
