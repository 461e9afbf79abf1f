package confine

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// Neither mounts nor Landlock keep a command from every socket, so a filter on system calls does.

// limits says what a filter lets through.
type limits struct {
	internet bool // Unix sockets never are: one may lead to Docker, a database or the desktop.
	ipc      bool
}

// architectures are those that reach sockets by the calls below alone, and are little-endian.
var architectures = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}

// deniedCalls has io_uring, which can open sockets without a system call, and the user's keyrings.
var deniedCalls = []uint32{unix.SYS_IO_URING_SETUP, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY}

// These are offsets in the kernel's struct seccomp_data.
const (
	callNumber     = 0
	architecture   = 4
	firstArgument  = 16
	secondArgument = 24
)

const (
	allow = unix.SECCOMP_RET_ALLOW
	deny  = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)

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

// when runs body, which must give an action, if the loaded word passes a test against value.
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
	calls := slices.Concat(
		load(callNumber),
		when(unix.BPF_JGE, x32Calls, give(deny)),
		giveFor(deny, denied...),
		when(unix.BPF_JEQ, unix.SYS_SOCKET, load(firstArgument), giveFor(allow, families...), give(deny)),
		// Programs use pairs as pipes. A pair for datagrams could also send to any named socket.
		when(unix.BPF_JEQ, unix.SYS_SOCKETPAIR, load(secondArgument), mask(socketTypeMask), giveFor(allow, unix.SOCK_STREAM, unix.SOCK_SEQPACKET), give(deny)),
		give(allow),
	)
	return slices.Concat(load(architecture), when(unix.BPF_JEQ, native, calls), give(unix.SECCOMP_RET_KILL_PROCESS)), nil
}

func encodeFilter(f filter) []byte {
	data, _ := binary.Append(nil, binary.NativeEndian, f) // Its fields all have a fixed size.
	return data
}
