package confine

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
)

// Landlock does not stop changes to a file's mode, owner or times, and a filter cannot read a path.
// So the filter suspends those calls, and this process makes them on what the command may write.
// The suspended call never goes on itself, since its path might by then lead elsewhere.

// A broker answers the suspended calls of one command.
type broker struct {
	writable []string // Writable has paths without links.
	socket   int      // Socket brings the filter's listener, and is shut down when the command has ended.
	done     chan struct{}
}

// startBroker also returns the socket over which the command's first process is to send the listener.
func startBroker(writable []string) (*broker, *os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	b := &broker{writable: writable, socket: pair[0], done: make(chan struct{})}
	go func() {
		defer close(b.done)
		_ = b.serve() // With the listener closed, the kernel refuses the command's calls.
	}()
	return b, os.NewFile(uintptr(pair[1]), "broker"), nil
}

func (b *broker) stop() {
	_ = unix.Shutdown(b.socket, unix.SHUT_RDWR)
	<-b.done
	_ = unix.Close(b.socket)
}

func (b *broker) serve() error {
	listener, err := receiveFile(b.socket)
	if err != nil {
		return err
	}
	defer unix.Close(listener) //nolint:errcheck // nothing is buffered
	restore, err := dropCapabilities()
	if err != nil {
		return err
	}
	defer restore()

	for {
		events := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}, {Fd: int32(b.socket), Events: unix.POLLIN}}
		_, err := unix.Poll(events, -1)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || events[1].Revents != 0 || events[0].Revents&unix.POLLHUP != 0 {
			return err
		}
		b.answer(listener)
	}
}

// A notice is the kernel's struct seccomp_notif, and a response its struct seccomp_notif_resp.
type (
	notice struct {
		id            uint64
		thread, _     uint32
		call, _       uint32
		_             uint64
		callArguments arguments
	}
	response struct {
		id    uint64
		_     int64
		error int32
		_     uint32
	}
)

// answer takes one call. The kernel fails a request only if a signal has ended the call meanwhile.
func (b *broker) answer(listener int) {
	var n notice
	if err := ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)); err != nil {
		return
	}
	r := response{id: n.id}
	if err := b.call(listener, n); err != nil {
		errno := unix.EPERM
		errors.As(err, &errno)
		r.error = -int32(errno)
	}
	_ = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r))
}

func (b *broker) call(listener int, n notice) error {
	proc := fmt.Sprint("/proc/", n.thread)
	memory, err := os.Open(proc + "/mem")
	if err != nil {
		return err
	}
	defer memory.Close() //nolint:errcheck // it was only read
	c := attributeCalls[n.call](n.callArguments)
	fd, err := c.open(proc, memory)
	if err != nil {
		return err
	}
	defer unix.Close(fd) //nolint:errcheck // it only names a path

	// If the thread has died, its id may by now be another's.
	if err := ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&n.id)); err != nil {
		return err
	}
	held := fmt.Sprint("/proc/self/fd/", fd)
	name, err := os.Readlink(held)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(b.writable, func(place string) bool { return paths.Within(name, place) }) {
		return unix.EPERM
	}
	return c.apply(held, memory)
}

// dropCapabilities leaves the calling goroutine with no more rights than a command has.
func dropCapabilities() (restore func(), err error) {
	runtime.LockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var before [2]unix.CapUserData
	if err := unix.Capget(&header, &before[0]); err != nil {
		return nil, err
	}
	without := before
	without[0].Effective = 0
	without[1].Effective = 0
	restore = func() {
		// A thread that stays locked ends with its goroutine.
		if err := unix.Capset(&header, &before[0]); err == nil {
			runtime.UnlockOSThread()
		}
	}
	return restore, unix.Capset(&header, &without[0])
}

// receiveFile waits for one descriptor to be sent over a socket.
func receiveFile(socket int) (int, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if errors.Is(err, unix.EINTR) {
		return receiveFile(socket)
	}
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) == 0 {
		return 0, errors.New("no descriptor was sent")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return 0, err
	}
	return fds[0], nil
}

func ioctl(fd int, request uint, argument unsafe.Pointer) error {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), uintptr(request), uintptr(argument))
	if errno != 0 {
		return errno
	}
	return nil
}
