package confine

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/shell/internal/layout"
	"github.com/deepgraph-go/deepgraph/deepagent/shell/internal/process"
)

// Bubblewrap is the path of the program bwrap, which gives a command a file system, processes
// and a network of its own.
type Bubblewrap string

// Try returns why it cannot run commands here, if it cannot.
func (b Bubblewrap) Try(ctx context.Context, network bool) error { return try(ctx, b.Run, network) }

// Run returns a job's exit code.
func (b Bubblewrap) Run(ctx context.Context, j Job) (int, error) {
	l, err := newLaunch()
	if err != nil {
		return 0, err
	}
	defer l.close()
	args, err := l.bubblewrapArgs(j)
	if err != nil {
		return 0, err
	}
	// Anyone can read a process's arguments, and these have the values of its variables.
	fd, err := l.passData([]byte(strings.Join(args, "\x00") + "\x00"))
	if err != nil {
		return 0, err
	}
	return l.run(ctx, j, process.Spec{Path: string(b), Args: []string{"bwrap", "--args", strconv.Itoa(fd), shellPath, "-c", "--", j.Command}})
}

func (l *launch) bubblewrapArgs(j Job) ([]string, error) {
	filter, err := seccompFilter(limits{internet: true, ipc: true, otherProcesses: true, attributes: true}) // Its namespaces and mounts see to these.
	if err != nil {
		return nil, err
	}
	filterFD, err := l.passData(encodeFilter(filter))
	if err != nil {
		return nil, err
	}
	args := []string{
		"--unshare-all", "--unshare-user", "--die-with-parent", "--new-session",
		"--cap-drop", "ALL", // Without this, a command that root starts keeps its capabilities.
		"--seccomp", strconv.Itoa(filterFD),
		"--proc", "/proc", "--dev", "/dev", "--chdir", j.Dir,
	}
	if j.Network {
		args = append(args, "--share-net")
	}
	for _, variable := range j.environment("/tmp") {
		name, value, _ := strings.Cut(variable, "=")
		args = append(args, "--setenv", name, value)
	}
	temp, err := l.bind("--bind-fd", l.temp, "/tmp")
	if err != nil {
		return nil, err
	}
	mounts, err := l.mounts(j.Layout)
	return slices.Concat(args, temp, mounts), err
}

// mounts returns the arguments that build a layout on an empty root.
func (l *launch) mounts(lay layout.Layout) ([]string, error) {
	var args []string
	sealed := []string{"--remount-ro", "/"} // These come last, since mounts need directories to be made.
	for _, place := range lay.Places {
		var mount []string
		var err error
		switch {
		case place.Access == layout.Write:
			mount, err = l.bind("--bind-fd", place.Path, place.Path)
		case place.Access == layout.Read:
			mount, err = l.bind("--ro-bind-fd", place.Path, place.Path)
		case !place.Dir:
			mount = []string{"--ro-bind", os.DevNull, place.Path} // Such a mount allows no devices, so opening it fails.
		default:
			mount = []string{"--perms", "0111", "--tmpfs", place.Path}
			sealed = append(sealed, "--remount-ro", place.Path)
		}
		if err != nil {
			return nil, fmt.Errorf("nothing ran, since a file changed as the command was being confined: %w", err)
		}
		args = append(args, mount...)
	}
	for _, name := range slices.Sorted(maps.Keys(lay.Links)) {
		args = append(args, "--symlink", lay.Links[name], name)
	}
	return append(args, sealed...), nil
}

func (l *launch) bind(option, source, target string) ([]string, error) {
	f, err := openPlace(source)
	if err != nil {
		return nil, err
	}
	return []string{option, strconv.Itoa(l.pass(f)), target}, nil
}
