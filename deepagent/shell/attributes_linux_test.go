package shell_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deepgraph-go/deepgraph/deepagent/shell"
)

// changeDirectly changes a file by each system call that no common program uses, and prints those that work.
func changeDirectly(name string) {
	fd, _ := unix.Open(name, unix.O_RDONLY, 0)
	old := []unix.Timeval{{Sec: 1}, {Sec: 1}}
	const noDump = 0x40
	for call, err := range map[string]error{
		"fchmod":    unix.Fchmod(fd, 0o777),
		"fchmodat2": unix.Fchmodat(unix.AT_FDCWD, name, 0o777, unix.AT_SYMLINK_NOFOLLOW),
		"/proc":     unix.Chmod(fmt.Sprint("/proc/self/fd/", fd), 0o777),
		"fchown":    unix.Fchown(fd, -1, -1),
		"fchownat":  unix.Fchownat(fd, "", -1, -1, unix.AT_EMPTY_PATH),
		"futimesat": unix.Futimesat(unix.AT_FDCWD, name, old),
		"setxattr":  unix.Setxattr(name, "user.note", []byte("x"), 0),
		"fsetxattr": unix.Fsetxattr(fd, "user.note", []byte("x"), 0),
		"ioctl":     unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, noDump),
	} {
		if err == nil {
			fmt.Println(call)
		}
	}
}

// createSetUID tries each way to make a set-user-ID file other than chmod.
func createSetUID() {
	const mode = unix.S_ISUID | 0o755
	_, _ = unix.Open("opened", unix.O_CREAT|unix.O_WRONLY, mode)
	_, _ = unix.Openat2(unix.AT_FDCWD, "opened2", &unix.OpenHow{Flags: unix.O_CREAT | unix.O_WRONLY, Mode: mode})
	_ = unix.Mknod("node", unix.S_IFREG|mode, 0)
	fd, _ := unix.Open("plain", unix.O_CREAT|unix.O_WRONLY, 0o755)
	_ = unix.Fchmod(fd, mode)
}

// attributes returns the mode and the time of everything under root, except the directory skip.
func attributes(t *testing.T, root, skip string) string {
	t.Helper()
	var all []string
	must(t, filepath.WalkDir(root, func(name string, _ fs.DirEntry, _ error) error {
		if name == skip {
			return fs.SkipDir
		}
		info, err := os.Lstat(name)
		if err == nil {
			all = append(all, fmt.Sprint(name, " ", info.Mode(), " ", info.ModTime()))
		}
		return err
	}))
	return strings.Join(all, "\n")
}

func TestACommandChangesNoAttributeOfWhatItCannotWrite(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	eachMechanism(t, func(t *testing.T, by shell.Mechanism) {
		root := tree(t, "home/key", "tools/lint", "work/kept", "work/out/link -> ../../home/key", "work/outer")
		b := openBox(t, shell.Confined{By: by, Read: []string{root + "/tools", self}}, root+"/work", "allow write /out/**", "deny write /**")
		before := attributes(t, root, root+"/work/out")
		for _, name := range []string{root + "/home/key", "../home/.", "../tools/lint", ".", "kept", "outer", "out/link", "out/../kept"} {
			b.cannot("chmod 777 "+name, "touch -d 2001-01-01 "+name, "chgrp $(id -g) "+name)
			output, _ := b.run(self + " change " + name)
			equal(t, "the calls that changed "+name, output, "")
		}
		equal(t, "the attributes", attributes(t, root, root+"/work/out"), before)
	})
}

func TestACommandChangesTheAttributesOfWhatItCanWrite(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	eachMechanism(t, func(t *testing.T, by shell.Mechanism) {
		dir := tree(t, "a", "d/b", "d/link -> b", "direct")
		b := openBox(t, shell.Confined{By: by, Read: []string{self}}, dir)
		b.can(
			"cd d && chmod 750 link && touch -d @1000 b && touch -h -d @2000 link && chgrp -R $(id -g) .",
			`cp -a d "$TMPDIR" && tar -C "$TMPDIR" -cf d.tar d && mkdir copy && tar -C copy -xpf d.tar`,
			"install -m 700 a installed && sed -i s/a/b/ a && touch a",
			"for n in 1 2 3 4 5 6 7 8; do chmod 600 "+dir+"/a & done; wait",
		)
		b.cannot("chmod 600 missing", "chown 4321 a")
		for name, want := range map[string]fs.FileMode{"a": 0o600, "installed": 0o700, "copy/d/b": 0o750} {
			info, err := os.Stat(filepath.Join(dir, name))
			must(t, err)
			equal(t, name+"'s mode", info.Mode(), want)
		}
		for name, want := range map[string]int64{"copy/d/b": 1000, "copy/d/link": 2000} {
			info, err := os.Lstat(filepath.Join(dir, name))
			must(t, err)
			equal(t, name+"'s time", info.ModTime(), time.Unix(want, 0))
		}
		output, _ := b.run(self + " change direct")
		contains(t, output, "fchmod\n", "/proc\n", "fchown\n", "fchownat\n")
	})
}

func TestACommandLeavesNoSetUserIDProgram(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	eachMechanism(t, func(t *testing.T, by shell.Mechanism) {
		dir := tree(t, "a")
		b := openBox(t, shell.Confined{By: by, Read: []string{self}}, dir)
		b.cannot("chmod 4755 a")
		b.can(self+" setuid && test -x plain", "mkdir shared && chmod g+s shared")
		output, _ := b.run("find . -perm -4000")
		equal(t, "such programs", output, "")
	})
}
