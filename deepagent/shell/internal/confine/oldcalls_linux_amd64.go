package confine

import "golang.org/x/sys/unix"

// This file has the calls that newer architectures do without.

// withOldCalls adds to those of [attributeCalls].
func withOldCalls(calls map[uint32]func(arguments) change) map[uint32]func(arguments) change {
	calls[unix.SYS_CHMOD] = func(a arguments) change { return change{unix.AT_FDCWD, a[0], 0, setMode(a[1])} }
	calls[unix.SYS_CHOWN] = func(a arguments) change { return change{unix.AT_FDCWD, a[0], 0, setOwner(a[1], a[2])} }
	calls[unix.SYS_LCHOWN] = func(a arguments) change {
		return change{unix.AT_FDCWD, a[0], unix.AT_SYMLINK_NOFOLLOW, setOwner(a[1], a[2])}
	}
	return calls
}

// oldTimeCalls have all been replaced by utimensat.
var oldTimeCalls = []uint32{unix.SYS_UTIME, unix.SYS_UTIMES, unix.SYS_FUTIMESAT}

// oldModeCalls adds to [modeCalls].
var oldModeCalls = []modeCall{{unix.SYS_CHMOD, 1, false}, {unix.SYS_CREAT, 1, false}, {unix.SYS_MKNOD, 1, false}, {unix.SYS_OPEN, 2, true}}
