//go:build unix

package files_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/model"
)

func TestAPipeDoesNotBlock(t *testing.T) {
	s := onDisk(t, tree{"/a\nb": "x"})
	must(t, unix.Mkfifo(s.dir+"/pipe", 0o600))
	s.run(t, nil, step{read("/pipe"), "!not a regular file"}, step{write("/pipe", "x"), "!not a regular file"},
		step{grep("x"), `"/a\nb"` + "\n[Skipped: cannot search /pipe: it is a device, pipe or socket, not a regular file.]"})
}

func TestDiskKeepsTheOwner(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can give a file away")
	}
	s := onDisk(t, tree{"/a": "a"})
	must(t, os.Chown(s.dir+"/a", 1234, 5678))
	s.run(t, nil, step{edit("/a", "a", "b"), "Edited /a."})
	info, err := os.Stat(s.dir + "/a")
	must(t, err)
	stat := info.Sys().(*syscall.Stat_t)
	if stat.Uid != 1234 || stat.Gid != 5678 {
		t.Errorf("the owner is %d:%d", stat.Uid, stat.Gid)
	}
}

// The test runs itself in other processes, each of which prints the results of
// its edits.
func TestProcessesLoseNoEdit(t *testing.T) {
	const variable, edits = "DEEPGRAPH_TEST_EDIT_IN", 40
	if dir := os.Getenv(variable); dir != "" {
		calls := slices.Repeat([]model.Call{edit("/a", "END", "line\nEND")}, edits)
		for _, r := range results(store{Backend: files.Disk(dir)}.play(t, nil, inTurn(calls...)...)) {
			fmt.Println(r.Text())
		}
		return
	}

	s := onDisk(t, tree{"/a": "END"})
	var outputs [3]strings.Builder
	var commands []*exec.Cmd
	for i := range outputs {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), variable+"="+s.dir)
		cmd.Stdout = &outputs[i]
		must(t, cmd.Start())
		commands = append(commands, cmd)
	}
	made := 0
	for i, cmd := range commands {
		must(t, cmd.Wait())
		made += strings.Count(outputs[i].String(), "Edited /a.")
	}
	if made < edits {
		t.Errorf("only %d edits were made", made)
	}
	s.holds(t, nil, tree{"/a": strings.Repeat("line\n", made) + "END"})
}
