package process

import (
	"encoding/gob"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A process that has been killed can stop nothing, so each program gets a supervisor: this
// binary, started again under another name. The supervisor adopts every orphan below it, and
// kills them all when the program ends or its lifeline closes.

const (
	supervisorName = "deepgraph-shell-supervisor"

	// lifelineFD gives the order and then stays open. The program's files follow it.
	lifelineFD = 3

	// CannotStart is the exit code of a program that could not be started, as in a shell.
	CannotStart = 126

	// signalled is added to the number of the signal that ended a program, as in a shell.
	signalled = 128
)

// An order is the part of a Spec that is sent to the supervisor.
type order struct {
	Path, Dir, Temp string
	Args, Env       []string
	Files           int
}

func init() {
	if len(os.Args) != 1 || os.Args[0] != supervisorName {
		return
	}
	code, err := supervise(os.NewFile(lifelineFD, "lifeline"))
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot start the command:", err)
		code = CannotStart
	}
	syscall.Exit(code) // Unlike os.Exit, this runs no hook of the race detector or of coverage.
}

func supervise(lifeline *os.File) (int, error) {
	var o order
	if err := gob.NewDecoder(lifeline).Decode(&o); err != nil {
		return 0, err
	}
	defer removeTemp(o.Temp)

	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	go func() {
		_, _ = io.Copy(io.Discard, lifeline)
		stop <- syscall.SIGHUP
	}()

	pid, err := start(o)
	if err != nil {
		return 0, err
	}
	defer killAll(pid)
	for {
		select {
		case <-stop:
			return signalled + int(syscall.SIGKILL), nil
		case <-exits:
			if code, ended := reap(pid); ended {
				return code, nil
			}
		}
	}
}

func start(o order) (pid int, err error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	// The program gets only its own files, and none that this process was started with.
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return 0, err
	}
	for _, e := range open {
		fd, _ := strconv.Atoi(e.Name())
		if fd >= lifelineFD {
			syscall.CloseOnExec(fd)
		}
	}
	files := []uintptr{0, 1, 2}
	for i := range o.Files {
		files = append(files, uintptr(lifelineFD+1+i))
	}
	return syscall.ForkExec(o.Path, o.Args, &syscall.ProcAttr{
		Dir: o.Dir, Env: o.Env, Files: files,
		Sys: &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL},
	})
}

// reap collects the children that have ended, and returns the program's exit code if it is one.
func reap(program int) (code int, ended bool) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		switch {
		case err != nil || pid == 0:
			return 0, false
		case pid == program && status.Signaled():
			return signalled + int(status.Signal()), true
		case pid == program:
			return status.ExitStatus(), true
		}
	}
}

// killAll kills every descendant. Each round orphans the next generation, which thereby become children.
func killAll(group int) {
	_ = syscall.Kill(-group, syscall.SIGKILL)
	for {
		var killed []int
		for _, pid := range children() {
			if err := syscall.Kill(pid, syscall.SIGKILL); err == nil {
				killed = append(killed, pid)
			}
		}
		if len(killed) == 0 {
			return
		}
		for _, pid := range killed {
			_, _ = syscall.Wait4(pid, nil, 0, nil)
		}
	}
}

// children lists this process's own. Their ids cannot be reused until it has waited for them.
func children() []int {
	var pids []int
	lists, _ := filepath.Glob("/proc/self/task/*/children") // The pattern is valid.
	for _, list := range lists {
		data, _ := os.ReadFile(list) // A thread that has ended has none.
		for field := range strings.FieldsSeq(string(data)) {
			pid, err := strconv.Atoi(field)
			if err == nil {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// removeTemp removes a directory, even if a command has made parts of it read-only.
func removeTemp(dir string) {
	if err := os.RemoveAll(dir); err == nil {
		return
	}
	_ = filepath.WalkDir(dir, func(name string, e fs.DirEntry, err error) error {
		if err == nil && e.IsDir() {
			_ = os.Chmod(name, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(dir)
}
