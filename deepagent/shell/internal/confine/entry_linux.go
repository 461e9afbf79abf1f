package confine

import (
	"encoding/gob"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/deepgraph-go/deepgraph/deepagent/shell/internal/process"
)

// Landlock binds the thread that asks for it, and Go cannot ask between a fork and an exec. So this
// binary is started again under another name, restricts itself, and becomes the shell.

const entryName = "deepgraph-shell-landlock"

// An entry is what that process is told.
type entry struct {
	Command, Dir    string
	Env             []string
	Ruleset, Broker int // These are descriptors.
	Filter          []unix.SockFilter
}

func init() {
	if len(os.Args) != 2 || os.Args[0] != entryName {
		return
	}
	err := enter(os.Args[1])
	fmt.Fprintln(os.Stderr, "cannot confine the command:", err)
	syscall.Exit(process.CannotStart)
}

// enter reads an entry from the given descriptor, and returns only if it fails.
func enter(descriptor string) error {
	fd, err := strconv.Atoi(descriptor)
	if err != nil {
		return err
	}
	var e entry
	if err := gob.NewDecoder(os.NewFile(uintptr(fd), "entry")).Decode(&e); err != nil {
		return err
	}
	syscall.CloseOnExec(fd)
	syscall.CloseOnExec(e.Ruleset)
	syscall.CloseOnExec(e.Broker)
	if err := os.Chdir(e.Dir); err != nil {
		return err
	}
	runtime.LockOSThread()
	if err := e.restrict(); err != nil {
		return err
	}
	return syscall.Exec(shellPath, []string{shellPath, "-c", "--", e.Command}, e.Env)
}

// restrict binds this thread and all that it starts, for good.
func (e entry) restrict() error {
	// With this set, an exec gains no capabilities, not even for root.
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return os.NewSyscallError("capset", err)
	}
	_, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(e.Ruleset), 0, 0)
	if errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	program := unix.SockFprog{Len: uint16(len(e.Filter)), Filter: &e.Filter[0]}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	// The exec closes the listener, so only the broker keeps it.
	return os.NewSyscallError("sendmsg", unix.Sendmsg(e.Broker, []byte{0}, unix.UnixRights(int(listener)), nil, 0))
}
