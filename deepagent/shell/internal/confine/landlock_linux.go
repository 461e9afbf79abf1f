package confine

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/deepgraph-go/deepgraph/deepagent/shell/internal/layout"
	"github.com/deepgraph-go/deepgraph/deepagent/shell/internal/process"
)

// Landlock is the kernel's own confinement. It needs no program and no
// namespace, but can only grant access, never take it away inside a directory.
type Landlock struct{}

// scopeVersion is the first that keeps a command's signals to its own processes. A filter cannot
// do that instead, since it cannot tell a command's children from the agent.
const scopeVersion = 6

// FindLandlock returns this kernel's, or why it will not do.
func FindLandlock() (Landlock, error) {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return Landlock{}, fmt.Errorf("the kernel does not offer it: %w", errno)
	}
	return Landlock{}, checkVersion(int(version))
}

func checkVersion(version int) error {
	if version < scopeVersion {
		return fmt.Errorf("the kernel has version %d of it, which lets a command kill the agent or any other process of the user's: "+
			"install bubblewrap, or use Linux 6.12 or later", version)
	}
	return nil
}

// Try returns why it cannot run commands here, if it cannot.
func (v Landlock) Try(ctx context.Context, network bool) error { return try(ctx, v.Run, network) }

// Check returns an error that names what of a layout Landlock cannot enforce.
func (Landlock) Check(l layout.Layout) error {
	if len(l.Exceptions) > 0 {
		return fmt.Errorf("%s cannot be enforced by Landlock, which makes no exceptions inside a directory", l.Exceptions[0])
	}
	for _, place := range l.Places {
		outer := l.Outer(place.Path)
		if outer.Access == layout.Write && place.Access < layout.Write {
			return fmt.Errorf("%s cannot be protected by Landlock, since commands may write %s", place.Path, outer.Path)
		}
	}
	return nil
}

// Run returns a job's exit code.
func (v Landlock) Run(ctx context.Context, j Job) (int, error) {
	if err := v.Check(j.Layout); err != nil {
		return 0, err
	}
	l, err := newLaunch()
	if err != nil {
		return 0, err
	}
	defer l.close()

	rules, err := newRuleset()
	if err != nil {
		return 0, err
	}
	rulesFD := l.pass(rules.file)
	if err := rules.grantAll(j.Layout, l.temp); err != nil {
		return 0, err
	}
	filter, err := seccompFilter(limits{internet: j.Network})
	if err != nil {
		return 0, err
	}
	b, socket, err := startBroker(append(j.Layout.Writable(), l.temp))
	if err != nil {
		return 0, err
	}
	defer b.stop()
	e := entry{Command: j.Command, Dir: j.Dir, Env: j.environment(l.temp), Ruleset: rulesFD, Broker: l.pass(socket), Filter: filter}
	var data bytes.Buffer
	err = gob.NewEncoder(&data).Encode(e)
	if err != nil {
		return 0, err
	}
	entryFD, err := l.passData(data.Bytes())
	if err != nil {
		return 0, err
	}
	// The binary gets this process's environment, which its other packages may need in order to start.
	return l.run(ctx, j, process.Spec{Path: process.Self, Args: []string{entryName, fmt.Sprint(entryFD)}, Env: os.Environ()})
}

const (
	readRights = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR | unix.LANDLOCK_ACCESS_FS_EXECUTE

	writeRights = readRights | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO

	// These are granted nowhere.
	deniedRights = unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK | unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV

	// These are the only rights that make sense for what is not a directory.
	fileRights = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
)

// specialFiles has the rights to what bubblewrap would make afresh. The rest of /proc
// would show other processes' arguments.
var specialFiles = map[string]uint64{
	"/dev/null": writeRights, "/dev/zero": writeRights, "/dev/full": writeRights, "/dev/random": readRights, "/dev/urandom": readRights,
	"/proc/cpuinfo": readRights, "/proc/meminfo": readRights, "/proc/stat": readRights, "/sys/devices/system/cpu": readRights,
}

// A ruleset denies all access to files that it has not granted.
type ruleset struct{ file *os.File }

func newRuleset() (ruleset, error) {
	attr := unix.LandlockRulesetAttr{
		Handled_access_fs: writeRights | deniedRights,
		Scoped:            unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET,
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return ruleset{}, os.NewSyscallError("landlock_create_ruleset", errno)
	}
	return ruleset{os.NewFile(fd, "ruleset")}, nil
}

func (r ruleset) grantAll(l layout.Layout, temp string) error {
	errs := []error{r.grant(temp, writeRights)}
	for name, rights := range specialFiles {
		_ = r.grant(name, rights) // A container may lack some, and a command then does without.
	}
	for _, place := range l.Places {
		switch place.Access {
		case layout.Write:
			errs = append(errs, r.grant(place.Path, writeRights))
		case layout.Read:
			errs = append(errs, r.grantReading(place.Path, l))
		}
	}
	return errors.Join(errs...)
}

// grantReading grants a path, or if something in it is hidden, all the rest of what it holds.
func (r ruleset) grantReading(name string, l layout.Layout) error {
	if !l.HidesIn(name) {
		return r.grant(name, readRights)
	}
	entries, err := os.ReadDir(name)
	if err != nil {
		return err
	}
	for _, e := range entries {
		inner := path.Join(name, e.Name())
		ownPlace := slices.ContainsFunc(l.Places, func(p layout.Place) bool { return p.Path == inner })
		if ownPlace || e.Type()&fs.ModeSymlink != 0 {
			continue
		}
		err := r.grantReading(inner, l)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (r ruleset) grant(name string, rights uint64) error {
	f, err := openPlace(name)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // it only names a path
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if !info.IsDir() {
		rights &= fileRights
	}
	attr := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(f.Fd())}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, r.file.Fd(), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&attr)), 0, 0, 0)
	if errno != 0 {
		return &fs.PathError{Op: "grant", Path: name, Err: errno}
	}
	return nil
}
