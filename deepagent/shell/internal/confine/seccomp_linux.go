package confine

import (
	"encoding/binary"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// Neither mounts nor Landlock keep a command from every socket, so a filter on system calls does.
// It also guards what of a file they do not.

// limits says what a filter lets through.
type limits struct {
	internet bool // Unix sockets never are: one may lead to Docker, a database or the desktop.
	ipc      bool

	// otherProcesses lets through setting the limits and priorities of another process, which can kill or starve that.
	otherProcesses bool

	// attributes lets through changes to files' modes, owners, times and attributes.
	// Otherwise the filter needs a [broker].
	attributes bool
}

// architectures are those that reach sockets by the calls below alone, and are little-endian.
var architectures = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}

// deniedCalls has io_uring, which can open sockets without a system call, and the user's keyrings.
var deniedCalls = []uint32{unix.SYS_IO_URING_SETUP, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY}

// extendedAttributeCalls change what programs can do without, since many file systems have none.
var extendedAttributeCalls = []uint32{
	unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT, unix.SYS_FILE_SETATTR,
	unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_REMOVEXATTRAT,
}

// setExtendedFlags is the request FS_IOC_FSSETXATTR.
const setExtendedFlags = 0x401c5820

// processCalls set the limits or the scheduling of the process that their first argument names.
var processCalls = []uint32{unix.SYS_PRLIMIT64, unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETATTR, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER}

// ioPriorityOfProcess is IOPRIO_WHO_PROCESS.
const ioPriorityOfProcess = 1

// A modeCall is a call that gives a file a mode.
type modeCall struct {
	number, argument uint32
	opens            bool // The mode then counts only if the flags before it create a file.
}

var modeCalls = append([]modeCall{
	{unix.SYS_FCHMOD, 1, false}, {unix.SYS_FCHMODAT, 2, false}, {unix.SYS_FCHMODAT2, 2, false}, {unix.SYS_MKNODAT, 2, false}, {unix.SYS_OPENAT, 3, true},
}, oldModeCalls...)

// These are offsets in the kernel's struct seccomp_data.
const (
	callNumber    = 0
	architecture  = 4
	firstArgument = 16
)

// argument returns the offset of the low half of an argument, counting from 0.
func argument(i uint32) uint32 { return firstArgument + 8*i }

const (
	allow       = unix.SECCOMP_RET_ALLOW
	deny        = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	absent      = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	unsupported = unix.SECCOMP_RET_ERRNO | uint32(unix.EOPNOTSUPP)

	// x32Calls is the first number of a second table of calls on amd64.
	x32Calls = 0x40000000

	socketTypeMask = 0xf
)

type filter = []unix.SockFilter

func load(offset uint32) filter {
	return filter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}
func mask(bits uint32) filter {
	return filter{{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: bits}}
}
func give(action uint32) filter { return filter{{Code: unix.BPF_RET | unix.BPF_K, K: action}} }

// when runs body if the loaded word passes a test against value. A body that gives no action must load that word again.
func when(test uint16, value uint32, body ...filter) filter {
	steps := slices.Concat(body...)
	return append(filter{{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: uint8(len(steps))}}, steps...)
}

// giveFor gives an action if the loaded word is one of values.
func giveFor(action uint32, values ...uint32) filter {
	var f filter
	for _, value := range values {
		f = append(f, when(unix.BPF_JEQ, value, give(action))...)
	}
	return f
}

func seccompFilter(l limits) (filter, error) {
	native, ok := architectures[runtime.GOARCH]
	if !ok {
		return nil, fmt.Errorf("commands can be confined on amd64 and arm64, but not on %s", runtime.GOARCH)
	}
	denied := deniedCalls
	if !l.ipc {
		denied = slices.Concat(denied, ipcCalls)
	}
	var families []uint32
	if l.internet {
		families = []uint32{unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}
	}
	var attributes filter
	if !l.attributes {
		attributes = guardAttributes()
	}
	var processes filter
	if !l.otherProcesses {
		processes = guardProcesses()
	}
	calls := slices.Concat(
		load(callNumber),
		when(unix.BPF_JGE, x32Calls, give(deny)),
		giveFor(deny, denied...),
		denySetUID(),
		attributes,
		processes,
		when(unix.BPF_JEQ, unix.SYS_SOCKET, load(argument(0)), giveFor(allow, families...), give(deny)),
		// Programs use pairs as pipes. A pair for datagrams could also send to any named socket.
		when(unix.BPF_JEQ, unix.SYS_SOCKETPAIR, load(argument(1)), mask(socketTypeMask), giveFor(allow, unix.SOCK_STREAM, unix.SOCK_SEQPACKET), give(deny)),
		give(allow),
	)
	return slices.Concat(load(architecture), when(unix.BPF_JEQ, native, calls), give(unix.SECCOMP_RET_KILL_PROCESS)), nil
}

// denySetUID keeps a command from leaving a program that gives the agent's rights to whoever runs it.
func denySetUID() filter {
	f := giveFor(absent, unix.SYS_OPENAT2) // A filter cannot read its mode, and programs fall back on openat.
	for _, call := range modeCalls {
		refuse := give(deny)
		if call.opens {
			const creating = unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY
			refuse = slices.Concat(load(argument(call.argument-1)), when(unix.BPF_JSET, creating, give(deny)))
		}
		f = append(f, when(unix.BPF_JEQ, call.number, load(argument(call.argument)), when(unix.BPF_JSET, unix.S_ISUID, refuse), load(callNumber))...)
	}
	return f
}

// guardProcesses lets a process set only its own limits and priorities, by the id 0.
// A filter cannot tell whose any other id is.
func guardProcesses() filter {
	onlyItself := func(i uint32) filter { return slices.Concat(load(argument(i)), giveFor(allow, 0), give(deny)) }
	var f filter
	for _, call := range processCalls {
		f = append(f, when(unix.BPF_JEQ, call, onlyItself(0))...)
	}
	// The first argument of these says whether the id is that of a process, a group or a user.
	return slices.Concat(
		f,
		when(unix.BPF_JEQ, unix.SYS_SETPRIORITY, load(argument(0)), when(unix.BPF_JEQ, unix.PRIO_PROCESS, onlyItself(1)), give(deny)),
		when(unix.BPF_JEQ, unix.SYS_IOPRIO_SET, load(argument(0)), when(unix.BPF_JEQ, ioPriorityOfProcess, onlyItself(1)), give(deny)),
	)
}

// guardAttributes passes the calls that a [broker] can make to it, and refuses the other changes to attributes.
func guardAttributes() filter {
	return slices.Concat(
		giveFor(unix.SECCOMP_RET_USER_NOTIF, slices.Sorted(maps.Keys(attributeCalls))...),
		giveFor(absent, oldTimeCalls...),
		giveFor(unsupported, extendedAttributeCalls...),
		when(unix.BPF_JEQ, unix.SYS_IOCTL, load(argument(1)), giveFor(unsupported, unix.FS_IOC_SETFLAGS, setExtendedFlags), give(allow)),
		// Once the broker is gone, a listener of the command's own could let the calls through.
		when(unix.BPF_JEQ, unix.SYS_SECCOMP, load(argument(1)), when(unix.BPF_JSET, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, give(deny)), give(allow)),
	)
}

func encodeFilter(f filter) []byte {
	data, _ := binary.Append(nil, binary.NativeEndian, f) // Its fields all have a fixed size.
	return data
}
