package confine

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deepgraph-go/deepgraph/deepagent/shell/internal/layout"
	"github.com/deepgraph-go/deepgraph/deepagent/shell/internal/process"
)

// A Job is a command, and all that it may reach.
type Job struct {
	Command string
	Dir     string
	Env     []string // Env adds to the few defaults, such as PATH, or replaces them.
	Layout  layout.Layout
	Network bool
	Output  io.Writer
}

const shellPath = "/bin/sh"

// systemPaths are what programs need in order to run. Of /etc only some is listed, since
// the rest has keys and passwords, which root could read even without its capabilities.
var systemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store",
	"/etc/ld.so.*", "/etc/ld-musl-*", "/etc/alternatives", "/etc/os-release", "/etc/debian_version",
	"/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/localtime", "/etc/timezone", "/etc/locale.alias",
	"/etc/hosts", "/etc/host.conf", "/etc/resolv.conf", "/etc/gai.conf", "/etc/protocols", "/etc/services",
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates/extracted",
	"/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/tls/openssl.cnf", "/etc/crypto-policies",
	"/etc/mime.types", "/etc/magic", "/etc/fonts", "/etc/terminfo", "/etc/java*", "/etc/python3*", "/etc/perl",
}

// System returns the paths of this machine that every command may read.
func System() []string {
	var found []string
	for _, pattern := range systemPaths {
		matches, _ := filepath.Glob(pattern) // The patterns are valid.
		found = append(found, matches...)
	}
	return found
}

// environment returns all of a command's, given its name for the temporary directory.
func (j Job) environment(temp string) []string {
	var dirs []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH") + ":/usr/local/bin:/usr/bin:/bin") {
		if filepath.IsAbs(dir) && j.Layout.At(dir) != layout.None && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	defaults := []string{"PATH=" + strings.Join(dirs, ":"), "HOME=" + temp, "TMPDIR=" + temp, "LANG=C.UTF-8"}
	// Git gives up if its system file exists and cannot be read, as under Landlock.
	defaults = append(defaults, "GIT_CONFIG_NOSYSTEM=1")
	defaults = slices.DeleteFunc(defaults, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.ContainsFunc(j.Env, func(own string) bool { return strings.HasPrefix(own, name+"=") })
	})
	return append(defaults, j.Env...)
}

// A launch collects what one command is started with.
type launch struct {
	temp  string
	files []*os.File
}

func newLaunch() (*launch, error) {
	temp, err := os.MkdirTemp("", "deepgraph-shell-")
	if err != nil {
		return nil, err
	}
	l := &launch{temp: temp}
	resolved, err := filepath.EvalSymlinks(temp)
	if err != nil {
		l.close()
		return nil, err
	}
	l.temp = resolved
	return l, nil
}

func (l *launch) close() {
	for _, f := range l.files {
		_ = f.Close()
	}
	_ = os.Remove(l.temp) // The supervisor has done so, if it started.
}

// pass gives the program a file, and returns its descriptor there.
func (l *launch) pass(f *os.File) int {
	l.files = append(l.files, f)
	return 2 + len(l.files)
}

// passData gives the program a file in memory, and returns its descriptor there.
func (l *launch) passData(data []byte) (int, error) {
	fd, err := unix.MemfdCreate("deepgraph-shell", unix.MFD_CLOEXEC)
	if err != nil {
		return 0, err
	}
	f := os.NewFile(uintptr(fd), "memory")
	passed := l.pass(f)
	_, err = f.WriteAt(data, 0)
	return passed, err
}

func (l *launch) run(ctx context.Context, j Job, s process.Spec) (int, error) {
	s.Stdout = j.Output
	s.Stderr = j.Output
	s.Files = l.files
	s.Temp = l.temp
	return process.Run(ctx, s)
}

// openPlace opens a path that has no links in it. If another command has put one there since the
// layout was made, following it could give this command any file of the host.
func openPlace(name string) (*os.File, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

// try runs a command that does nothing, and returns why that fails if it does.
func try(ctx context.Context, run func(context.Context, Job) (int, error), network bool) error {
	system, err := layout.Plan(layout.Request{Read: System()})
	if err != nil {
		return err
	}
	var output strings.Builder
	code, err := run(ctx, Job{Command: "exit 7", Dir: "/", Layout: system, Network: network, Output: &output})
	if err != nil || code == 7 {
		return err
	}
	message, _, _ := strings.Cut(strings.TrimSpace(output.String()), "\n")
	if message == "" {
		message = "it ran nothing, and did not say why"
	}
	return errors.New(message)
}
