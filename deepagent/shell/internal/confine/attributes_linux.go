package confine

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// arguments are those of a system call.
type arguments = [6]uint64

// A change is what one call does to a file's mode, owner or times.
type change struct {
	// These name the file as for fchownat, except that a path of 0 stands for dir itself.
	dir         int32
	path, flags uint64

	apply applyFunc
}

// An applyFunc changes the file that a name leads to. Memory is that of the calling process.
type applyFunc func(name string, memory *os.File) error

// attributeCalls has the calls that a [broker] makes for a command.
var attributeCalls = withOldCalls(map[uint32]func(arguments) change{
	unix.SYS_FCHMOD:    func(a arguments) change { return change{int32(a[0]), 0, 0, setMode(a[1])} },
	unix.SYS_FCHMODAT:  func(a arguments) change { return change{int32(a[0]), a[1], 0, setMode(a[2])} },
	unix.SYS_FCHMODAT2: func(a arguments) change { return change{int32(a[0]), a[1], a[3], setMode(a[2])} },
	unix.SYS_FCHOWN:    func(a arguments) change { return change{int32(a[0]), 0, 0, setOwner(a[1], a[2])} },
	unix.SYS_FCHOWNAT:  func(a arguments) change { return change{int32(a[0]), a[1], a[4], setOwner(a[2], a[3])} },
	unix.SYS_UTIMENSAT: func(a arguments) change { return change{int32(a[0]), a[1], a[3], setTimes(a[2])} },
})

func setMode(mode uint64) applyFunc {
	return func(name string, _ *os.File) error { return unix.Chmod(name, uint32(mode)) }
}

func setOwner(user, group uint64) applyFunc {
	return func(name string, _ *os.File) error { return unix.Chown(name, int(int32(user)), int(int32(group))) }
}

// setTimes takes the address of two timespecs, or 0 for the present.
func setTimes(address uint64) applyFunc {
	return func(name string, memory *os.File) error {
		if address == 0 {
			return unix.UtimesNanoAt(unix.AT_FDCWD, name, nil, 0)
		}
		var times [2]unix.Timespec
		_, err := memory.ReadAt(unsafe.Slice((*byte)(unsafe.Pointer(&times)), unsafe.Sizeof(times)), int64(address))
		if err != nil {
			return unix.EFAULT
		}
		return unix.UtimesNanoAt(unix.AT_FDCWD, name, times[:], 0)
	}
}

// open returns a descriptor that only names the file, as the thread whose directory in /proc is given would find it.
func (c change) open(proc string, memory *os.File) (int, error) {
	name, err := readPath(memory, c.path)
	if err != nil {
		return 0, err
	}
	if name == "" && c.path != 0 && c.flags&unix.AT_EMPTY_PATH == 0 {
		return 0, unix.ENOENT
	}
	dir := fmt.Sprint(proc, "/fd/", c.dir)
	if c.dir == unix.AT_FDCWD {
		dir = proc + "/cwd"
	}
	flags := unix.O_PATH | unix.O_CLOEXEC
	if name == "" {
		return unix.Open(dir, flags, 0)
	}
	if c.flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		flags |= unix.O_NOFOLLOW
	}
	return unix.Open(fullPath(name, dir, proc), flags, 0)
}

// fullPath returns this process's name for a path of another.
func fullPath(name, dir, proc string) string {
	// C libraries reach a descriptor by way of /proc/self.
	rest, isOwn := strings.CutPrefix(name, "/proc/self/")
	switch {
	case isOwn:
		return proc + "/" + rest
	case strings.HasPrefix(name, "/"):
		return name
	}
	return dir + "/" + name
}

func readPath(memory *os.File, address uint64) (string, error) {
	if address == 0 {
		return "", nil
	}
	data := make([]byte, unix.PathMax)
	n, _ := memory.ReadAt(data, int64(address)) // The mapping may end soon after the path.
	name, _, ended := bytes.Cut(data[:n], []byte{0})
	if !ended {
		return "", unix.EFAULT
	}
	return string(name), nil
}
